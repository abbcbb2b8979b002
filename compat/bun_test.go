package compat

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"github.com/uptrace/bun/schema"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/sqlid"
)

type bunOrder struct {
	bun.BaseModel `bun:"table:orders"`

	ID   gormflake.SnowflakeID `bun:",pk,autoincrement"`
	Item string
}

func (o *bunOrder) BeforeAppendModel(context.Context, bun.Query) error {
	o.Item = "green tea"
	return nil
}

// insertOrder is what an application writes.
func insertOrder(ctx context.Context, keys *sqlid.Keys, db bun.IDB, order *bunOrder) error {
	_, err := keys.InsertWith(ctx, db, "orders", func(id int64) (int64, error) {
		order.ID = gormflake.SnowflakeID(id)
		_, err := db.NewInsert().Model(order).Exec(ctx)
		return int64(order.ID), err
	})
	return err
}

func TestBunInsertsAcrossTheSwitch(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, s shop) {
		db, ctx := bun.NewDB(s.DB.DB, map[dialect.Engine]schema.Dialect{
			dialect.SQLite: sqlitedialect.New(), dialect.Postgres: pgdialect.New(),
			dialect.MySQL: mysqldialect.New(), dialect.MariaDB: mysqldialect.New(),
		}[s.Engine]), t.Context()
		insert := func(db bun.IDB) (int64, error) {
			var order bunOrder
			err := insertOrder(ctx, s.keys, db, &order)
			return int64(order.ID), err
		}
		s.requireSwitch(t, writer{
			alone: func() (int64, error) { return insert(db) },
			inTransaction: func(commit bool) (int64, error) {
				tx, err := db.BeginTx(ctx, nil)
				require.NoError(t, err)
				id, err := insert(tx)
				return id, errors.Join(err, end(tx, commit))
			},
		})

		conn, err := db.Conn(ctx)
		require.NoError(t, err)
		defer conn.Close()
		for _, q := range []sqlid.Querier{db, conn} {
			id, err := s.keys.Insert(ctx, q, "orders", sqlid.Row{"item": "what?"})
			require.NoError(t, err)
			found := bunOrder{ID: gormflake.SnowflakeID(id)}
			require.NoError(t, db.NewSelect().Model(&found).WherePK().Scan(ctx))
			require.Equal(t, "what?", found.Item)
		}
	})
}
