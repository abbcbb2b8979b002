package online

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
)

// Under LOCK TABLES, MariaDB opens the log once for each trigger that names it. It then takes those that the
// statement does not need for being in use, and fails the write with error 1442. So where the user may create
// a procedure, the triggers answer that error by calling one. It writes a side log, which only it names, and
// which the server therefore opens once. The replay moves those entries to the log.
//
// The procedure cannot serve for all writes. A statement that gives way to DDL while it opens its
// tables starts again without those of its triggers' routines, and then fails with error 1146.

var procedurePrivileges = []string{"CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"}

func (l *layout) procedure() string { return l.Prefix + "write" }
func (l *layout) sideLog() string   { return l.Prefix + "side_log" }

// logs returns the tables that the triggers write.
func (w *widening) logs() []string {
	if w.hasSideLog {
		return []string{w.log(), w.sideLog()}
	}
	return []string{w.log()}
}

// inLogs returns SQL for the rows of a query on each of the logs. The query has a place for the table.
func (w *widening) inLogs(query string) string {
	return ddl.Join(w.logs(), " UNION ALL ", func(log string) string { return fmt.Sprintf("("+query+")", quote(log)) })
}

// moveSideLog moves as many entries to the log as one batch takes. It needs a transaction.
func (w *widening) moveSideLog(ctx context.Context) error {
	if !w.hasSideLog {
		return nil
	}
	side := quote(w.sideLog())
	ids, err := engine.Strings(ctx, w.Conn, fmt.Sprint("SELECT id FROM ", side, " ORDER BY id LIMIT ", replayBatch))
	if err != nil || len(ids) == 0 {
		return err
	}
	if _, err := w.write(ctx, "INSERT INTO "+quote(w.log())+" SELECT *"+fromEntries(side, ids)); err != nil {
		return err
	}
	_, err = w.write(ctx, "DELETE "+side+fromEntries(side, ids))
	return err
}

func (s Server) usesProcedure(ctx context.Context) (bool, error) {
	if !s.OnMariaDB() {
		return false, nil
	}
	return s.HasWithoutRoles(ctx, procedurePrivileges...)
}

// createProcedure also brings back one that was lost since an earlier run, or finds the side log of that run.
func (w *widening) createProcedure(ctx context.Context) error {
	if !w.callsProcedure {
		own, err := w.ownObjects(ctx)
		w.hasSideLog = slices.Contains(own.tables, w.sideLog())
		return err
	}
	create := "CREATE TABLE IF NOT EXISTS " + quote(w.sideLog()) + " LIKE " + quote(w.log())
	if err := w.ExecRetrying(ctx, nil, create); err != nil {
		return err
	}
	w.hasSideLog = true
	exists, err := w.hasProcedure(ctx)
	if err != nil || exists {
		return err
	}
	return w.ExecRetrying(ctx, nil, "CREATE PROCEDURE "+quote(w.procedure())+" (s INT, e VARBINARY(6400)) "+
		"MODIFIES SQL DATA INSERT INTO "+quote(w.sideLog())+" VALUES (UUID_SHORT(), s, e)")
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
