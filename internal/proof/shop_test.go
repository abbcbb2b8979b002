//go:build unix

package proof

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/testdb"
)

// Every table of the shop has these columns, so that one record describes all.
type record struct {
	table        string
	id           int64
	owner, above int64 // references; 0 is NULL
	amount       int64
}

type key struct {
	table string
	id    int64
}

var shopTables = []string{"customers", "orders", "items", "notes"}

func createShop(t *testing.T, db *testdb.DB) {
	serial, audit := "INT AUTO_INCREMENT", []string{
		"CREATE TRIGGER order_made AFTER INSERT ON orders FOR EACH ROW INSERT INTO audit VALUES (NEW.amount)",
		"CREATE TRIGGER order_changed BEFORE UPDATE ON orders FOR EACH ROW IF NEW.amount <> OLD.amount THEN INSERT INTO audit VALUES (NEW.amount); END IF",
	}
	if !db.Engine.MySQLFamily() {
		serial, audit = "SERIAL", []string{
			"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.amount); RETURN NEW; END'",
			"CREATE TRIGGER order_made AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION note()",
			"CREATE TRIGGER order_changed BEFORE UPDATE ON orders FOR EACH ROW WHEN (NEW.amount <> OLD.amount) EXECUTE FUNCTION note()",
		}
	}
	for table, keys := range []string{
		"",
		", CONSTRAINT order_customer FOREIGN KEY (owner) REFERENCES customers (id) ON DELETE CASCADE" +
			", CONSTRAINT order_above FOREIGN KEY (above) REFERENCES orders (id) ON DELETE SET NULL",
		", CONSTRAINT item_order FOREIGN KEY (owner) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE",
		", CONSTRAINT note_order FOREIGN KEY (owner) REFERENCES orders (id) ON DELETE SET NULL ON UPDATE CASCADE",
	} {
		name := shopTables[table]
		db.Run(t, fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY, owner INT, above INT, amount BIGINT NOT NULL%s)", name, serial, keys),
			fmt.Sprintf("CREATE INDEX %s_owner ON %[1]s (owner)", name))
	}
	db.Run(t, append([]string{"CREATE TABLE audit (amount BIGINT NOT NULL)"}, audit...)...)
}

// ledger is what one clerk believes that its rows are. It plays the foreign
// keys' actions itself, and returns the SQL that should have the same effect.
type ledger struct {
	rows    map[key]record
	audited []int64
}

func (l ledger) clone() ledger { return ledger{maps.Clone(l.rows), slices.Clip(l.audited)} }

func (l *ledger) insert(records ...record) string {
	var values []string
	for _, r := range records {
		l.put(r)
		values = append(values, fmt.Sprintf("(%d, %s, %s, %d)", r.id, nullable(r.owner), nullable(r.above), r.amount))
	}
	return fmt.Sprintf("INSERT INTO %s (id, owner, above, amount) VALUES %s", records[0].table, strings.Join(values, ", "))
}

func (l *ledger) update(r record) string {
	l.put(r)
	return fmt.Sprintf("UPDATE %s SET owner = %s, above = %s, amount = %d WHERE id = %d", r.table, nullable(r.owner), nullable(r.above), r.amount, r.id)
}

func (l *ledger) put(r record) {
	if l.rows[key{r.table, r.id}] = r; r.table == "orders" {
		l.audited = append(l.audited, r.amount)
	}
}

// owns reports whether child's owner is r.
func owns(r, child record) bool {
	return child.owner == r.id && (r.table == "customers" && child.table == "orders" || r.table == "orders" && (child.table == "items" || child.table == "notes"))
}

func (l *ledger) remove(r record) string {
	delete(l.rows, key{r.table, r.id})
	for k, other := range l.rows {
		switch {
		case owns(r, other) && other.table != "notes":
			l.remove(other)
			continue
		case owns(r, other):
			other.owner = 0
		case r.table == "orders" && other.above == r.id:
			other.above = 0
		default:
			continue
		}
		l.rows[k] = other
	}
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", r.table, r.id)
}

// rekey returns "" for a row that a foreign key holds in place.
func (l *ledger) rekey(r record, id int64) string {
	for _, other := range l.rows {
		if r.table == "customers" || r.table == "orders" && other.above == r.id {
			return ""
		}
	}
	for k, other := range l.rows {
		if owns(r, other) {
			other.owner = id
			l.rows[k] = other
		}
	}
	statement := fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", r.table, id, r.id)
	delete(l.rows, key{r.table, r.id})
	r.id = id
	l.rows[key{r.table, id}] = r
	return statement
}

func nullable(id int64) string {
	if id == 0 {
		return "NULL"
	}
	return strconv.FormatInt(id, 10)
}

const (
	clerks = 3
	slots  = 1200 // IDs for each clerk in each table
)

// clerk makes up changes to rows of its own. Its IDs interleave with the other
// clerks', and lie on both sides of wherever a copy has got to.
type clerk struct {
	ledger
	number int64
	random *rand.Rand
	amount int64 // every write has its own, so the audit shows how often a trigger fired
}

// pick returns a random ID of the table that is taken or free, or 0 if it finds none.
func (c *clerk) pick(table string, taken bool) int64 {
	limit := int64(slots)
	if table == "customers" {
		limit /= 6
	}
	for range 200 {
		id := 1 + c.number + clerks*c.random.Int64N(limit)
		if _, found := c.rows[key{table, id}]; found == taken {
			return id
		}
	}
	return 0
}

func (c *clerk) invent(table string, id int64) record {
	c.amount += clerks
	r := record{table: table, id: id, amount: c.amount + c.number}
	switch table {
	case "orders":
		if r.owner = c.pick("customers", true); c.random.IntN(3) == 0 {
			r.above = c.pick("orders", true)
		}
	case "items", "notes":
		r.owner = c.pick("orders", true)
	}
	return r
}

// stock fills half of the clerk's IDs.
func (c *clerk) stock(t *testing.T, db *testdb.DB) {
	for _, table := range shopTables {
		for range 6 {
			var records []record
			for i := int64(0); i < slots/12 && (table != "customers" || i < slots/72); i++ {
				r := c.invent(table, c.pick(table, false))
				records, c.rows[key{table, r.id}] = append(records, r), r
			}
			db.Run(t, c.insert(records...))
		}
	}
}

// change returns a statement, or "" if the dice found nothing to do.
func (c *clerk) change() string {
	table := shopTables[[]int{0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3}[c.random.IntN(13)]]
	free := c.pick(table, false)
	existing, found := c.rows[key{table, c.pick(table, true)}]
	switch dice := c.random.IntN(10); {
	case free == 0:
		return c.remove(existing)
	case dice < 4 || !found:
		return c.insert(c.invent(table, free))
	case dice < 7:
		return c.update(c.invent(table, existing.id))
	case dice < 8:
		return c.rekey(existing, free)
	default:
		return c.remove(existing)
	}
}

func readShop(t *testing.T, db *testdb.DB) ledger {
	l := ledger{rows: map[key]record{}}
	for _, table := range append([]string{"audit"}, shopTables...) {
		columns := "id, COALESCE(owner, 0), COALESCE(above, 0)"
		if table == "audit" {
			columns = "0, 0, 0"
		}
		rows, err := db.Query("SELECT " + columns + ", amount FROM " + table)
		require.NoError(t, err)
		for r := (record{table: table}); rows.Next(); {
			require.NoError(t, rows.Scan(&r.id, &r.owner, &r.above, &r.amount))
			if table == "audit" {
				l.audited = append(l.audited, r.amount)
			} else {
				l.rows[key{table, r.id}] = r
			}
		}
		require.NoError(t, rows.Err())
	}
	return l
}
