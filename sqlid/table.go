package sqlid

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/tablestate"
)

// table is a table that has passed its check.
type table struct {
	key     string
	counted bool // the database can give a key
	watch   *tablestate.Watch
}

// on returns a table on the caller's connection. Anything but a pool may be in a transaction.
func (k *Keys) on(q Querier, name string) tablestate.Table {
	db := unwrapBun(q)
	_, pool := db.(interface{ Stats() sql.DBStats })
	quoted := k.engine.Quote(strings.SplitN(name, ".", 2)...)
	return tablestate.Table{
		Table:         catalog.Table{DB: db, Engine: k.engine, Name: name, SQL: quoted},
		InTransaction: !pool, Generator: k.generator,
	}
}

// open refuses a table that cannot take keys, each time until it can.
func (k *Keys) open(ctx context.Context, on tablestate.Table) (*table, error) {
	name := on.Name
	if known, ok := k.tables.Load(name); ok {
		return known.(*table), nil
	}
	on = k.database.Place(ctx, on)
	key, found, err := on.KeyColumn(ctx)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, errors.New("there is no such table: check its name, and the DSN's database")
	case key.Name == "":
		return nil, errors.New("its primary key is not one integer column: " +
			"write the INSERT yourself, with an ID from the generator's Next")
	}
	t := &table{key.Name, key.HasCounter, k.database.Watch(on, "")}
	if err := t.watch.Read(ctx, on, t.key); err != nil {
		return nil, err
	}
	if !t.watch.WasPrepared() {
		state, err := on.Check(ctx, []tablestate.Column{{Name: t.key, Label: name + "." + t.key, SoleKey: true}})
		if err == nil {
			err = t.watch.Settle(ctx, on, t.key)
		}
		if err != nil {
			return nil, err
		}
		if state.Warning != "" {
			slog.WarnContext(ctx, "gormflake: "+state.Warning, "table", name)
		}
	}
	k.tables.Store(name, t)
	return t, nil
}

// errNoKey is the outcome of an InsertFunc that returned neither a key nor an error.
var errNoKey = fmt.Errorf("the insert returned no key: either it stored no row, "+
	"or its model does not mark the key as auto-increment (%w)", sql.ErrNoRows)

// statement is an insert of one row.
type statement struct {
	run   InsertFunc
	plain bool // it is known to be no upsert
}

// insert runs a statement as the table's stage demands, and again if it meets the fence.
// shardKey is 0 for a row that has none.
func (t *table) insert(ctx context.Context, on tablestate.Table, shardKey int64, insert statement) (int64, error) {
	stored, err := t.insertAtStage(ctx, on, shardKey, insert)
	if err == nil && stored == 0 {
		err = errNoKey
	}
	if err != nil {
		return 0, cannotInsert(on.Name, err)
	}
	return stored, nil
}

func (t *table) insertAtStage(ctx context.Context, on tablestate.Table, shardKey int64, insert statement) (
	int64, error,
) {
	if t.watch.Due() {
		if err := t.watch.Read(ctx, on, t.key); err != nil {
			return 0, err
		}
	}
	if shardKey != 0 && t.watch.Dormant() && t.watch.SwitchesSilently() {
		if err := t.watch.HoldStage(ctx, on); err != nil {
			return 0, err
		}
	}
	if t.watch.Dormant() && t.watch.Dragged() {
		if err := t.watch.CheckCounter(ctx, on, t.key); err != nil {
			return 0, err
		}
	}
	if t.watch.Dormant() {
		if !t.counted {
			return 0, errors.New("it is prepared, and has no auto-increment to give keys until the switch: " +
				"run `gormflake migrate switch --dsn DSN " + on.Name + "` first")
		}
		// A row that has a key is never inserted again, whatever failed after it. No key and
		// no error is how MariaDB's INSERT IGNORE meets the fence.
		stored, err := t.leaveKey(on, insert.run)
		if err == nil {
			err = t.watch.RefuseRerouted(ctx, on, t.key)
		}
		if err == nil && t.watch.AmongSnowflakes(stored) {
			err = t.watch.RefuseDragged(ctx, on, t.key, stored, insert.plain)
		}
		if stored != 0 || !t.watch.MetFence(ctx, on, t.key, err) {
			return stored, err
		}
	}
	id := make([]int64, 1)
	filled, err := t.watch.FillFromSequence(ctx, on, id)
	switch {
	case filled || err != nil:
	case shardKey == 0:
		err = t.watch.Fill(ctx, id)
	default:
		err = t.watch.FillFor(ctx, id, []int64{shardKey})
	}
	if err != nil {
		return 0, err
	}
	return insert.run(id[0])
}

// leaveKey leaves the key to the database, and notes it as this process's, even if insert panics.
func (t *table) leaveKey(on tablestate.Table, insert InsertFunc) (stored int64, err error) {
	report := t.watch.Begin()
	defer func() {
		switch {
		case stored != 0:
			t.watch.End(report, []int64{stored}, 0)
		case err != nil && tablestate.MayHaveStored(err, on.InTransaction):
			t.watch.End(report, nil, 1)
		default:
			t.watch.End(report, nil, 0)
		}
	}()
	return insert(0)
}

// rowInsert writes the INSERT for a Row.
func (t *table) rowInsert(ctx context.Context, on tablestate.Table, row Row) (InsertFunc, error) {
	var columns string
	var values []any
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if strings.EqualFold(name, t.key) {
			return nil, fmt.Errorf("the row has the key, %s: leave it out, and use the one that Insert returns", name)
		}
		columns, values = columns+on.Engine.Quote(name)+", ", append(values, row[name])
	}
	key, marks := on.Engine.Quote(t.key), strings.Repeat("?, ", len(values))
	start := "INSERT INTO " + on.SQL + " (" + columns + key + ") VALUES ("
	return func(id int64) (int64, error) {
		if id != 0 {
			_, err := on.DB.ExecContext(ctx, start+on.Engine.Bind(marks+"?)"), append(values, id)...)
			return id, err
		}
		keyless := start + on.Engine.Bind(marks) + on.Engine.NextKey() + ")"
		if on.Engine.UsesSequences() {
			err := dialect.ScanRow(ctx, on.DB, &id, keyless+" RETURNING "+key, values...)
			return id, err
		}
		result, err := on.DB.ExecContext(ctx, keyless, values...)
		if err != nil {
			return 0, err
		}
		return result.LastInsertId()
	}, nil
}
