package segment

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/failover"
)

const (
	maxTagLength = 128
	// Leaf's rule: a range should last from one to two periods.
	period  = 15 * time.Minute
	maxSize = 1_000_000
)

// tag is a row of the table. Its max_id is the first ID that nobody owns.
// One goroutine at a time reserves from it.
type tag struct {
	pool                *dialect.Pool
	schema, table, name string

	floor      int64 // the highest value of the WithAbove columns
	last       span
	reserved   int
	reservedAt time.Time
}

func openTag(ctx context.Context, db *sql.DB, name string, c *config) (*tag, error) {
	switch {
	case db == nil:
		return nil, errors.New("the *sql.DB is nil")
	case c.table == "":
		return nil, errors.New("the table's name is empty: give one, or leave WithTable out")
	case c.step != nil && (*c.step < 1 || *c.step > math.MaxInt32):
		return nil, fmt.Errorf("the step is %d, and must be from 1 to %d", *c.step, math.MaxInt32)
	case name == "" || utf8.RuneCountInString(name) > maxTagLength ||
		!utf8.ValidString(name) || strings.Contains(name, "\x00"):
		return nil, fmt.Errorf("%w: a tag is text of 1 to %d characters", ErrUnknownTag, maxTagLength)
	}
	pool, err := dialect.NewPool(ctx, db)
	if err != nil {
		return nil, err
	}
	t := &tag{pool: pool, table: c.table, name: name}
	if t.schema, err = pool.Locate(ctx, t.table, false); err != nil {
		return nil, err
	}
	if err := t.checkReachable(ctx); err != nil {
		return nil, err
	}
	for _, above := range c.above {
		if err := t.raiseFloor(ctx, above[0], above[1]); err != nil {
			return nil, err
		}
	}
	if c.step != nil {
		return t, t.create(ctx, *c.step)
	}
	if found, err := t.pool.HasTable(ctx, t.schema, t.table); found || err != nil {
		return t, err
	}
	return nil, fmt.Errorf("%w %q: there is no table %s; create it, or use segment.WithCreate",
		ErrUnknownTag, name, t.table)
}

// checkReachable refuses an in-memory SQLite database on a pool that can open a second, empty one.
func (t *tag) checkReachable(ctx context.Context) error {
	if !t.blocksWriters() {
		return nil
	}
	var file string
	if err := t.pool.QueryRow(ctx, dialect.SQLiteFileQuery, nil, &file); err != nil {
		return fmt.Errorf("cannot query the database: %w", err)
	}
	if file == "" {
		return errors.New("a second connection to an in-memory SQLite database would find it empty: " +
			"call SetMaxOpenConns(1) first")
	}
	return nil
}

// statement puts the table's name between two pieces of SQL.
func (t *tag) statement(before, after string) string {
	return before + " " + t.pool.Engine.Quote(t.schema, t.table) + " " + t.pool.Engine.Bind(after)
}

func (t *tag) row(awaited func() bool) dialect.Rows {
	engine := t.pool.Engine
	return dialect.Rows{
		Table: engine.Quote(t.schema, t.table), Clause: "WHERE biz_tag = " + engine.Literal(t.name), Awaited: awaited,
	}
}

func (t *tag) raiseFloor(ctx context.Context, table, column string) error {
	quote := t.pool.Engine.Quote
	var highest any
	// Unqualified, SQLite would take an unknown column for a string.
	query := "SELECT MAX(" + quote("t", column) + ") FROM " + quote(strings.Split(table, ".")...) + " t"
	if err := t.pool.QueryRow(ctx, query, nil, &highest); err != nil {
		return fmt.Errorf("cannot read the highest %s of %s: %w", column, table, err)
	}
	switch n := highest.(type) {
	case nil:
	case int64:
		t.floor = max(t.floor, n)
	case uint64:
		t.floor = max(t.floor, int64(min(n, math.MaxInt64)))
	default: // as text, 99 is above 100
		return fmt.Errorf("%s of %s is not an integer column: "+
			"leave WithAbove out, and set the tag's max_id above its values", column, table)
	}
	return nil
}

// create writes only what is missing, so that it needs no privilege otherwise.
func (t *tag) create(ctx context.Context, step int) error {
	insert := t.statement("INSERT INTO", "(biz_tag, max_id, step) VALUES (?, 1, ?)"+t.pool.Engine.KeepExisting("step"))
	storage := t.pool.Engine.Storage()
	table := dialect.NewTable{Schema: t.schema, Name: t.table,
		Definition: "(biz_tag varchar(128) NOT NULL DEFAULT '', max_id bigint NOT NULL DEFAULT 1, step int NOT NULL, " +
			"description varchar(256), update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP" +
			storage.OnUpdateNow + ", PRIMARY KEY (biz_tag))" + storage.TableOptions}
	found, err := t.pool.HasTable(ctx, t.schema, t.table)
	if !found && err == nil {
		err = t.pool.Engine.CheckCreate(ctx, t.pool.DB, table)
	}
	if !found && err == nil {
		_, err = t.pool.Write(ctx, table.Create(t.pool.Engine))
		// On PostgreSQL, IF NOT EXISTS fails when it loses a race.
		found, _ = t.pool.HasTable(ctx, t.schema, t.table)
	}
	if found {
		_, _, err = t.read(ctx, t.row(nil))
		if errors.Is(err, ErrUnknownTag) {
			_, err = t.pool.Write(ctx, insert, t.name, step)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot create the tag %q in %s: %w", t.name, t.table, err)
	}
	return nil
}

func (t *tag) read(ctx context.Context, row dialect.Rows) (maxID, step int64, err error) {
	var stored string
	query := t.statement("SELECT biz_tag, max_id, step FROM", "WHERE biz_tag = ?")
	err = t.pool.ReadRows(ctx, row, func(q dialect.Querier) error {
		return q.QueryRowContext(ctx, query, t.name).Scan(&stored, &maxID, &step)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, 0, failover.Refusef("%w %q: add its row to %s, with a max_id above every ID in use",
			ErrUnknownTag, t.name, t.table)
	case err != nil:
		return 0, 0, fmt.Errorf("cannot read the tag %q in %s: %w", t.name, t.table, err)
	case stored != t.name: // MySQL ignores case and accents, and Leaf does not
		return 0, 0, failover.Refusef("%w %q: %s spells it %q", ErrUnknownTag, t.name, t.table, stored)
	case step < 1:
		return 0, 0, failover.Refusef("the tag %q has the step %d: set it to 1 or more", t.name, step)
	}
	return maxID, step, nil
}

// reserve moves max_id by compare-and-swap. Unlike Leaf's transaction, with
// which it interleaves safely, that leaves no lock in a frozen process's hands.
func (t *tag) reserve(ctx context.Context, need int64, awaited func() bool) (span, error) {
	row := t.row(awaited)
	for {
		maxID, step, err := t.read(ctx, row)
		if err != nil {
			return span{}, err
		}
		if maxID < t.last.to {
			return span{}, failover.Refusef(
				"the max_id of the tag %q went back from %d to %d (a restore or a failover?), so IDs would repeat: "+
					"set it above every range that any process holds", t.name, t.last.to, maxID)
		}
		below := max(maxID-1, t.floor, 0)
		size := min(t.size(step, need), math.MaxInt64-1-below)
		if size < 1 {
			return span{}, failover.Refusef("the tag %q has used up the 64-bit integers", t.name)
		}
		got := span{below + 1, below + 1 + size}
		changed, err := t.pool.WriteRows(ctx, "UPDATE", row,
			"SET max_id = ?, update_time = CURRENT_TIMESTAMP WHERE biz_tag = ? AND max_id = ?", got.to, t.name, maxID)
		if err != nil {
			return span{}, fmt.Errorf("cannot update the tag %q in %s: %w", t.name, t.table, err)
		}
		if changed > 0 {
			t.last, t.reservedAt = got, time.Now()
			t.reserved++
			return got, nil
		}
	}
}

// size is how many IDs to reserve, if a caller is short of need.
func (t *tag) size(step, need int64) int64 {
	size := t.last.to - t.last.from
	switch age := time.Since(t.reservedAt); {
	case t.reserved < 2:
		size = step
	case age < period:
		size *= 2
	case age >= 2*period:
		size /= 2
	}
	return max(min(max(size, need), maxSize), step)
}
