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
	_, pool := q.(interface{ Stats() sql.DBStats })
	quoted := k.engine.Quote(strings.SplitN(name, ".", 2)...)
	return tablestate.Table{
		Table:         catalog.Table{DB: q, Engine: k.engine, Name: name, SQL: quoted},
		InTransaction: !pool, Generator: k.generator,
	}
}

// open refuses a table that cannot take keys, each time until it can.
func (k *Keys) open(ctx context.Context, q Querier, name string) (*table, error) {
	if known, ok := k.tables.Load(name); ok {
		return known.(*table), nil
	}
	on := k.on(q, name)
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

func (t *table) insert(ctx context.Context, on tablestate.Table, row Row) (int64, error) {
	var columns string
	var values []any
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if strings.EqualFold(name, t.key) {
			return 0, fmt.Errorf("the row has the key, %s: leave it out, and use the one that Insert returns", name)
		}
		columns, values = columns+on.Engine.Quote(name)+", ", append(values, row[name])
	}
	start := "INSERT INTO " + on.SQL + " (" + columns + on.Engine.Quote(t.key) + ") VALUES ("
	marks := strings.Repeat("?, ", len(values))
	if t.watch.Due() {
		if err := t.watch.Read(ctx, on, t.key); err != nil {
			return 0, err
		}
	}
	if t.watch.Dormant() {
		if !t.counted {
			return 0, errors.New("it is prepared, and has no auto-increment to give keys until the switch: " +
				"run `gormflake migrate switch --dsn DSN " + on.Name + "` first")
		}
		id, err := t.leaveKey(ctx, on, start+on.Engine.Bind(marks)+on.Engine.NextKey()+")", values)
		if err == nil || !t.watch.MetFence(ctx, on, t.key, err) {
			return id, err
		}
	}
	id := make([]int64, 1)
	if err := t.watch.Fill(ctx, id); err != nil {
		return 0, err
	}
	_, err := on.DB.ExecContext(ctx, start+on.Engine.Bind(marks+"?)"), append(values, id[0])...)
	return id[0], err
}

// leaveKey runs an INSERT that leaves the key to the database, and returns that key.
func (t *table) leaveKey(ctx context.Context, on tablestate.Table, insert string, values []any) (id int64, err error) {
	report := t.watch.Begin()
	if on.Engine.UsesSequences() {
		err = on.DB.QueryRowContext(ctx, insert+" RETURNING "+on.Engine.Quote(t.key), values...).Scan(&id)
	} else {
		var result sql.Result
		if result, err = on.DB.ExecContext(ctx, insert, values...); err == nil {
			id, err = result.LastInsertId()
		}
	}
	switch {
	case err == nil:
		t.watch.End(report, []int64{id}, 0)
	case tablestate.MayHaveStored(err, on.InTransaction):
		t.watch.End(report, nil, 1)
	default:
		t.watch.End(report, nil, 0)
	}
	return id, err
}
