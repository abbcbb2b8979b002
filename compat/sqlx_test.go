package compat

import (
	"errors"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/sqlid"
)

func TestSqlxInsertsAcrossTheSwitch(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, s shop) {
		db, ctx := sqlx.NewDb(s.DB.DB, s.Driver), t.Context()
		s.requireSwitch(t, writer{
			alone: func() (int64, error) { return s.keys.Insert(ctx, db, "orders", sqlid.Row{"item": "green tea"}) },
			inTransaction: func(commit bool) (int64, error) {
				tx := db.MustBeginTx(ctx, nil)
				id, err := s.keys.Insert(ctx, tx, "orders", sqlid.Row{"item": "green tea"})
				return id, errors.Join(err, end(tx, commit))
			},
		})

		var ids, found []gormflake.SnowflakeID
		require.NoError(t, db.SelectContext(ctx, &ids, "SELECT id FROM orders ORDER BY id"))
		query, args, err := sqlx.In("SELECT id FROM orders WHERE id IN (?) ORDER BY id", ids[1:4])
		require.NoError(t, err)
		require.NoError(t, db.SelectContext(ctx, &found, db.Rebind(query), args...))
		require.Equal(t, ids[1:4], found)
	})
}
