package main

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
)

const legacySchema = `
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, writer TEXT NOT NULL);
CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT,
	order_id INTEGER NOT NULL REFERENCES orders (id), product TEXT NOT NULL);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
	INSERT INTO orders (writer) SELECT 'years of sales' FROM n;
INSERT INTO items (order_id, product) SELECT id, 'tea no. ' || (id % 97) FROM orders;`

// openShop creates the legacy database.
func openShop(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite3", path+"?_foreign_keys=1&_journal_mode=WAL&_busy_timeout=30000&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(legacySchema, oldOrders); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// orders sums up those of one writer, with their items.
type orders struct{ count, lowest, highest, checksum int64 }

var kinds = map[string]string{
	"years of sales": "auto-increment", "new code": "snowflakes", "old code": "the legacy band",
}

// printOrders prints and returns each writer's orders.
func printOrders(out io.Writer, db *sql.DB) (map[string]orders, error) {
	rows, err := db.Query(`SELECT o.writer, COUNT(DISTINCT o.id), MIN(o.id), MAX(o.id),
			SUM(o.id % 1000003 * i.id % 1000003 * length(i.product))
		FROM orders o JOIN items i ON i.order_id = o.id GROUP BY o.writer ORDER BY MIN(o.id)`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := map[string]orders{}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  written by\torders\tlowest ID\thighest ID\tkind of ID")
	for rows.Next() {
		var writer string
		var o orders
		if err := rows.Scan(&writer, &o.count, &o.lowest, &o.highest, &o.checksum); err != nil {
			return nil, err
		}
		all[writer] = o
		fmt.Fprintf(table, "  %s\t%d\t%d\t%d\t%s\n", writer, o.count, o.lowest, o.highest, kinds[writer])
	}
	fmt.Fprintln(table)
	return all, errors.Join(rows.Err(), table.Flush())
}

// check prints what must hold afterwards, and fails if it does not.
func check(out io.Writer, db *sql.DB, before, after map[string]orders) error {
	var orphans int
	if err := db.QueryRow("SELECT COUNT(*) FROM pragma_foreign_key_check").Scan(&orphans); err != nil {
		return err
	}
	old, legacy, snowflakes := after["years of sales"], after["old code"], after["new code"]
	for _, c := range []struct {
		claim string
		holds bool
	}{
		{"every old order keeps its ID and its items", old == before["years of sales"]},
		{"every snowflake is above the old maximum", snowflakes.lowest > old.highest},
		{"no insert failed, and no ID collided", legacy.count == eachInserts && snowflakes.count == eachInserts},
		{"every item belongs to an order", orphans == 0},
	} {
		if !c.holds {
			return errors.New("it is not true that " + c.claim)
		}
		fmt.Fprintln(out, "ok  "+c.claim)
	}
	_, err := fmt.Fprintln(out,
		"\nOld code now counts in the legacy band, above all snowflakes, so the two never meet.\n"+
			"When it is retired, `gormflake migrate finish` turns auto-increment off. See docs/migration.md.")
	return err
}
