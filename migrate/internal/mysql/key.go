package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// guardName is unique in a database, as MySQL demands, and short enough for any table.
func guardName(table string) string {
	return fmt.Sprintf("gormflake_key_required_%.6x", sha256.Sum256([]byte(table)))
}

// PlanKey implements engine.Engine. Without auto-increment, a session that is not
// strict stores 0 for a missing key, so the guard is a CHECK against that.
func (e *Engine) PlanKey(ctx context.Context, change engine.KeyChange) (engine.Step, error) {
	key, table := change.Column, change.Column.Table
	name := table.Name
	step := engine.Step{Tables: []schema.Name{name}, Locks: "reads and writes of " + name.String() + ", for a moment"}
	var clauses []string
	if auto := change.Counter != nil; auto != (key.Counter != nil) {
		clause, err := e.definitions.Modify(ctx, key, change.Type, auto)
		if err != nil {
			return step, err
		}
		clauses = append(clauses, clause)
	}
	switch guard := ddl.Quote(guardName(name.Table)); {
	case change.Guard && !table.Guarded:
		var hasZero bool // then the primary key refuses a second 0
		query := fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE %s = 0)", e.Quote(name), ddl.Quote(key.Name))
		err := e.Retry(ctx, step.Tables, func() error { return e.Conn.QueryRowContext(ctx, query).Scan(&hasZero) })
		if err != nil {
			return step, err
		}
		if !hasZero {
			clauses = append(clauses, fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <> 0)", guard, ddl.Quote(key.Name)))
		}
	case !change.Guard && table.Guarded:
		clauses = append(clauses, "DROP CONSTRAINT "+guard)
	}
	redefined := len(clauses) > 0
	if change.Next != 0 {
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", change.Next))
	}
	alter := ddl.AlterTable(name, clauses...)
	step.SQL = alter
	switch {
	case redefined:
		// With foreign key checks on, the server refuses to touch a column that a foreign key refers to.
		// With CHECK constraints off as well, MariaDB removes a counter without a copy.
		inPlace := e.OnMariaDB() && change.Counter == nil
		if !inPlace {
			step.Locks = "writes of " + name.String() + ", while the server copies it"
		}
		checksOff, checksOn := setChecks(inPlace)
		step.SQL = []string{checksOff, alter[0], checksOn}
	case len(alter) > 0 && name.Schema == "":
		step.Run = func(ctx context.Context) error {
			return e.WithMonitor(ctx, func() error { return e.ExecDDL(ctx, alter[0], name) })
		}
	}
	return step, nil
}
