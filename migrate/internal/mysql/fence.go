package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// The fence is an exhausted counter: no snowflake can drag it, and it fails every insert that gives no key.
// MariaDB needs a trigger beside it in two cases. On a signed column the only value that survives a restart
// is 2^63, at which INSERT IGNORE stores nothing and reports success. And the counter of a partitioned
// table wraps round to 0 at the first insert that it refuses.

// fence is what the catalog shows of the parts of a table's fence.
type fence struct {
	next    uint64 // the counter
	innoDB  bool
	trigger string // its name, which a RENAME TABLE does not change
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
	var name string
	query := "SELECT event_object_table, trigger_name FROM information_schema.triggers WHERE trigger_schema = " + r.in
	return r.eachRow(ctx, query, []any{&name}, func(t *schema.Table) {
		if f := r.fences[t.Name]; strings.HasPrefix(name, ddl.FenceTrigger) {
			f.trigger = name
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

func (e *Engine) fenceNeedsTrigger(key *schema.Column) bool {
	return e.OnMariaDB() && (!isUnsigned(key) || key.Table.Partitioned)
}

// createFenceTrigger returns the statement for a trigger that fails an insert without a key, even one with IGNORE.
func createFenceTrigger(key *schema.Column) string {
	table := key.Table.Name
	name := fmt.Sprintf("%s%.6x", ddl.FenceTrigger, sha256.Sum256([]byte(table.Table)))
	message := dialect.FenceMessage + " for " + key.String() + ", which takes only snowflakes now"
	// A CASE or an IF would need a semicolon inside, and so a DELIMITER in a script.
	return fmt.Sprintf("CREATE TRIGGER %s BEFORE INSERT ON %s FOR EACH ROW IF COALESCE(NEW.%s, 0) = 0 THEN "+
		"SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = %s; END IF",
		dialect.MySQL.Quote(table.Schema, name), ddl.QuoteTable(table), ddl.Quote(key.Name), ddl.Literal(message))
}

// checkMayCreateTrigger returns the reason why the user cannot give the table a trigger that works, or "".
func (e *Engine) whyNoTrigger(ctx context.Context, table schema.Name) (string, error) {
	missing, err := e.lacksOwn(ctx, []schema.Name{table}, "TRIGGER", "SELECT")
	if err != nil || len(missing) > 0 {
		return "this user lacks " + engine.List(missing), err
	}
	var restricted bool
	err = e.Conn.QueryRowContext(ctx, "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").Scan(&restricted)
	if restricted && !e.HasGlobal("SUPER") {
		return "with the binary log on, that takes SUPER or log_bin_trust_function_creators = 1", err
	}
	return "", err
}

// runBriefly returns a Step.Run for statements that each take a moment, once they have their locks.
func (e *Engine) runBriefly(table schema.Name, statements []string) func(context.Context) error {
	return func(ctx context.Context) error {
		return e.WithMonitor(ctx, func() (err error) {
			for _, statement := range statements {
				if err == nil {
					err = cmp.Or(err, e.ExecDDL(ctx, statement, table))
				}
			}
			return err
		})
	}
}
