package online

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// againstRebuild names a setting with which OPTIMIZE TABLE does not rebuild, and where it is on, or returns nothing.
// The source's own counts, since the replicas that cannot be seen are likely to share it.
func (s Server) againstRebuild(ctx context.Context) (string, error) {
	const query = `SHOW GLOBAL VARIABLES
		WHERE variable_name IN ('innodb_defragment', 'innodb_optimize_fulltext_only') AND value = 'ON'`
	var logged bool
	if err := s.Conn.QueryRowContext(ctx, "SELECT @@log_bin").Scan(&logged); err != nil || !logged {
		return "", err
	}
	var setting string
	targets := []any{&setting, new(string)}
	if err := engine.Query(ctx, s.Conn, query, targets, func() {}); err != nil {
		return "", err
	}
	if setting != "" {
		return setting + " is on", nil
	}
	var unanswered error
	for _, name := range slices.Sorted(maps.Keys(s.Controls.ReplicaDBs)) {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := engine.Query(brief, s.Controls.ReplicaDBs[name], query, targets, func() {})
		cancel()
		if setting != "" {
			return setting + " is on at the replica " + name, nil
		}
		if err != nil {
			unanswered = fmt.Errorf("%w %s: %w", errUnanswered, name, err)
		}
	}
	return "", unanswered
}

var errUnanswered = errors.New("cannot read the settings of the replica")

// rebuildOnReplicas puts a rebuild into the binary log that this server does not carry out. A connection under
// LOCK TABLES cannot open a table that it has not locked, and OPTIMIZE TABLE is logged even if it has failed so.
// It comes last before the RENAME, so that few tries which back off cost the replicas a rebuild.
func (w *widening) rebuildOnReplicas(ctx context.Context) error {
	if !w.snapshots.logged || !w.snapshots.leftToReplicas() {
		return nil
	}
	statements := []string{"SET SESSION foreign_key_checks = 0", "LOCK TABLES " + quote(journal.Table) + " READ"}
	for _, t := range w.snapshots.unmarked {
		statements = append(statements, "OPTIMIZE TABLE "+quote(t.Shadow))
	}
	var err error
	for _, statement := range statements {
		if err == nil {
			_, err = w.Monitor().ExecContext(ctx, statement)
		}
	}
	_, unlockErr := w.Monitor().ExecContext(ctx, "UNLOCK TABLES")
	return errors.Join(err, unlockErr)
}
