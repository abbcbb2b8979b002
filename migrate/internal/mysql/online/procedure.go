package online

import (
	"context"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// Under LOCK TABLES, MariaDB opens the log once for each trigger that names it. It then takes those that the
// statement does not need for being in use, and fails the write with error 1442. So where the user may
// create one, all triggers write through one procedure, for which the server opens the log only once.

var procedurePrivileges = []string{"CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"}

func (l *layout) procedure() string { return l.Prefix + "write" }

func (s Server) usesProcedure(ctx context.Context) (bool, error) {
	if !s.OnMariaDB() {
		return false, nil
	}
	return s.HasWithoutRoles(ctx, procedurePrivileges...)
}

// createProcedure also brings back one that was lost since an earlier run.
func (w *widening) createProcedure(ctx context.Context) error {
	if !w.callsProcedure {
		return nil
	}
	exists, err := w.hasProcedure(ctx)
	if err != nil || exists {
		return err
	}
	return w.ExecRetrying(ctx, nil, "CREATE PROCEDURE "+quote(w.procedure())+" (s INT, e VARBINARY(6400)) "+
		"MODIFIES SQL DATA INSERT INTO "+quote(w.log())+" VALUES (UUID_SHORT(), s, e)")
}

func (w *widening) dropProcedure(ctx context.Context) error {
	exists, err := w.hasProcedure(ctx)
	if err != nil || !exists {
		return err
	}
	return w.ExecRetrying(ctx, nil, "DROP PROCEDURE IF EXISTS "+quote(w.procedure()))
}

func (w *widening) hasProcedure(ctx context.Context) (bool, error) {
	all, err := engine.Strings(ctx, w.Conn,
		"SELECT routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()")
	return slices.Contains(all, w.procedure()), err
}
