package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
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
	step := engine.Step{Tables: []schema.Name{table.Name}, Locks: "reads and writes of " + table.Name.String() + ", for a moment"}
	var clauses []string
	if auto := change.Counter != nil; auto != (key.Counter != nil) {
		clause, err := e.modify(ctx, key, change.Type, auto)
		if err != nil {
			return step, err
		}
		clauses = append(clauses, clause)
	}
	switch guard := quote(guardName(table.Name.Table)); {
	case change.Guard && !table.Guarded:
		var taken bool // then the primary key refuses a second 0
		err := e.s.Retry(ctx, step.Tables, func() error {
			return e.s.Conn.QueryRowContext(ctx, fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s WHERE %s = 0)", e.Quote(table.Name), quote(key.Name))).Scan(&taken)
		})
		if err != nil {
			return step, err
		}
		if !taken {
			clauses = append(clauses, fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <> 0)", guard, quote(key.Name)))
		}
	case !change.Guard && table.Guarded:
		clauses = append(clauses, "DROP CONSTRAINT "+guard)
	}
	redefined := len(clauses) > 0
	if change.Next != 0 {
		clauses = append(clauses, fmt.Sprintf("AUTO_INCREMENT = %d", change.Next))
	}
	step.SQL = e.alter(table.Name, clauses...)
	if !redefined && len(step.SQL) > 0 {
		step.Run = e.gently(step.SQL[0], table.Name)
	}
	if redefined {
		// With its checks on, the server refuses to touch a column that a foreign key refers to.
		checks := "SET SESSION foreign_key_checks = %d"
		if e.s.Dialect == dialect.MariaDB && change.Counter == nil {
			checks += ", check_constraint_checks = %[1]d" // spares the copy
		} else {
			step.Locks = "writes of " + table.Name.String() + ", while the server copies it"
		}
		step.SQL = []string{fmt.Sprintf(checks, 0), step.SQL[0], fmt.Sprintf(checks, 1)}
	}
	return step, nil
}
