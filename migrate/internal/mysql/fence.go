package mysql

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// The fence is an exhausted counter: no snowflake can drag it, and it fails every insert that gives no key.
// MariaDB needs a trigger beside it in two cases. On a signed column the only value that survives a restart
// is 2^63, at which INSERT IGNORE stores nothing and reports success. And the counter of a partitioned
// table wraps round to 0 at the first insert that it refuses.

// fence is what the catalog shows of the parts of a table's fence.
type fence struct {
	next   uint64 // the counter
	innoDB bool
	// trigger is its name, which a RENAME TABLE does not change. It runs with the privileges of definer.
	trigger, definer string
}

const pastSigned = math.MaxInt64 + 1

func isUnsigned(key *schema.Column) bool { return strings.Contains(key.Type, "unsigned") }

// markFences sets Table.Fenced.
func (r *reader) markFences(ctx context.Context) error {
	for _, t := range r.Tables {
		for _, c := range t.Columns {
			if next := r.fences[t.Name].next; c.Counter != nil && next >= pastSigned {
				t.Fenced = t.Fenced || next == math.MaxUint64 || !isUnsigned(c)
			}
		}
	}
	var name, definer string
	query := `SELECT event_object_table, trigger_name, COALESCE(definer, '') FROM information_schema.triggers
		WHERE trigger_schema = ` + r.in
	return r.eachRow(ctx, query, []any{&name, &definer}, func(t *schema.Table) {
		if f := r.fences[t.Name]; strings.HasPrefix(name, ddl.FenceTrigger) {
			f.trigger, f.definer = name, definer
			t.Fenced, r.fences[t.Name] = true, f
		}
	})
}

// exhausted returns the value at which a key's counter is closed for good.
func (e *Engine) exhausted(key *schema.Column) uint64 {
	if e.OnMariaDB() && !isUnsigned(key) {
		return pastSigned
	}
	return math.MaxUint64
}

// runBetweenTransactions makes a step change a counter or its fence without failing a transaction. The
// statements are those of the step that need locks, and before and after are its settings.
func (e *Engine) runBetweenTransactions(ctx context.Context, step *engine.Step, key *schema.Column, insist bool,
	before, statements, after []string) error {
	table := step.Tables[0]
	// The ALTER locks the table's children too.
	toParent := func(fk *schema.ForeignKey) bool { return fk.Parent != table }
	step.Tables = e.catalog.WithEnds(step.Tables, slices.DeleteFunc(e.catalog.ForeignKeysAt(table), toParent))
	if !e.SeesTransactions(ctx) {
		step.Warning = hazard.Unprivileged.On("",
			"This user cannot see open transactions, so one that writes a table just as its counter "+
				"changes can get a deadlock error. To prevent that takes MySQL 8.0.26 or later, "+
				"with performance_schema on and SELECT granted on it.")
	}
	missing, err := e.lacks(ctx, step.Tables, "LOCK TABLES", "SELECT")
	change := lock.Change{
		Tables: step.Tables, Key: key.Name, Statements: statements, MayLock: len(missing) == 0, Insist: insist,
	}
	step.Run = func(ctx context.Context) error {
		if err := engine.Exec(ctx, e.Conn, before...); err != nil {
			return err
		}
		if err := e.ExecBetweenTransactions(ctx, change); err != nil {
			return err
		}
		return engine.Exec(ctx, e.Conn, after...)
	}
	return err
}
