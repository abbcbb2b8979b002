package sqlid

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormflake/gormflake/internal/tablestate"
	"github.com/gormflake/gormflake/snowflake"
)

// InsertFor is [Keys.Insert] for a row that belongs with shardKey, such as an order with its customer's ID.
// Once the table takes snowflakes, the row's key carries that shard, as from [snowflake.Generator.NextFor].
// It refuses a shardKey that is zero or negative, and a layout without shard bits.
func (k *Keys) InsertFor(ctx context.Context, q Querier, table string, shardKey int64, row Row) (int64, error) {
	t, on, err := k.openFor(ctx, q, table, shardKey)
	var tx *sql.Tx
	if err == nil && t.needsTransaction(ctx, on) {
		tx, err = begin(ctx, on.DB)
	}
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	if tx != nil {
		defer func() { _ = tx.Rollback() }()
		on = k.on(tx, table)
	}
	insert, err := t.rowInsert(ctx, on, row)
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	id, err := t.insert(ctx, on, shardKey, statement{run: insert, plain: true})
	if err != nil || tx == nil {
		return id, err
	}
	if err := tx.Commit(); err != nil {
		return 0, cannotInsert(table, err)
	}
	return id, nil
}

// InsertWithFor is [Keys.InsertWith] for a row that belongs with shardKey, as in [Keys.InsertFor].
// On PostgreSQL q must be a transaction for as long as the table is prepared.
func (k *Keys) InsertWithFor(ctx context.Context, q Querier, table string, shardKey int64, insert InsertFunc) (
	int64, error,
) {
	t, on, err := k.openFor(ctx, q, table, shardKey)
	if err == nil && t.needsTransaction(ctx, on) {
		err = errNoTransaction
	}
	if err != nil {
		return 0, cannotInsert(table, err)
	}
	return t.insert(ctx, on, shardKey, statement{run: insert})
}

var errNoTransaction = errors.New("it is prepared, and outside a transaction its switch could give " +
	"the row a key of another shard: insert in a transaction")

func (k *Keys) openFor(ctx context.Context, q Querier, name string, shardKey int64) (*table, tablestate.Table, error) {
	on := k.on(q, name)
	if layout := k.generator.Layout(); layout.ShardBits == 0 {
		return nil, on, fmt.Errorf("%w (it is %s): use Insert, or an ID space whose layout ends in shard=N",
			snowflake.ErrNoShardBits, layout)
	}
	if shardKey <= 0 {
		return nil, on, fmt.Errorf("the shard key is %d, so the row has no shard: pass a positive integer", shardKey)
	}
	t, err := k.open(ctx, on)
	if err == nil && t.watch.Due() {
		err = t.watch.Read(ctx, on, t.key)
	}
	return t, on, err
}

// needsTransaction reports whether an insert must hold off the table's switch, and has no transaction to do so in.
func (t *table) needsTransaction(ctx context.Context, on tablestate.Table) bool {
	return t.watch.Dormant() && t.watch.SwitchesSilently() && !on.MayBeInTransaction(ctx)
}

func begin(ctx context.Context, q Querier) (*sql.Tx, error) {
	db, ok := q.(interface {
		BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
	})
	if !ok {
		return nil, errNoTransaction
	}
	return db.BeginTx(ctx, nil)
}
