package compat

import (
	"errors"
	"testing"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
	ent "github.com/gormflake/gormflake/compat/entshop"
	"github.com/gormflake/gormflake/compat/entshop/order"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate"
)

func (s shop) entClient() *ent.Client {
	name := map[dialect.Engine]string{
		dialect.SQLite: "sqlite3", dialect.Postgres: "postgres", dialect.MySQL: "mysql", dialect.MariaDB: "mysql",
	}[s.Engine]
	client := ent.NewClient(ent.Driver(entsql.OpenDB(name, s.DB.DB)))
	client.Order.UseKeys(s.keys)
	return client
}

func TestEntInsertsAcrossTheSwitch(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, s shop) {
		client, ctx := s.entClient(), t.Context()
		insert := func(orders *ent.OrderClient) (int64, error) {
			saved, err := orders.Create().Save(ctx) // the item is the schema's default
			if err != nil {
				return 0, err
			}
			return int64(saved.ID), nil
		}
		s.requireSwitch(t, writer{
			alone: func() (int64, error) { return insert(client.Order) },
			inTransaction: func(commit bool) (int64, error) {
				tx, err := client.Tx(ctx)
				require.NoError(t, err)
				id, err := insert(tx.Order)
				return id, errors.Join(err, end(tx, commit))
			},
		})
	})
}

func TestEntBulksAreStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, s shop) {
		client, ctx := s.entClient(), t.Context()
		var ids []gormflake.SnowflakeID
		insertTwo := func() error {
			saved, err := client.Order.CreateBulk(client.Order.Create(), client.Order.Create()).Save(ctx)
			for _, o := range saved {
				ids = append(ids, o.ID)
			}
			return err
		}
		require.NoError(t, insertTwo())
		s.switchOver(t)
		err := insertTwo()
		if err != nil { // it met the fence
			require.ErrorContains(t, err, "inconsistent id values")
			require.NoError(t, insertTwo())
		}
		s.migrate(t, migrate.Request{Action: migrate.Finish})
		require.NoError(t, insertTwo())
		require.Equal(t, []gormflake.SnowflakeID{1, 2}, ids[:2])
		require.Greater(t, int64(ids[2]), int64(1<<53))
		require.Equal(t, ids, client.Order.Query().Order(order.ByID()).IDsX(ctx))
	})
}
