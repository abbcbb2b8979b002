package compat

import (
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/compat/models"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func TestSQLMockSeesOnlyGORMsStatements(t *testing.T) {
	gen, err := snowflake.New(t.Context(), lease.NewMemory())
	require.NoError(t, err)
	defer gen.Close()
	for _, engine := range []string{"mysql", "postgres"} {
		t.Run(engine, func(t *testing.T) {
			pool, mock, err := sqlmock.New()
			require.NoError(t, err)
			defer pool.Close()
			var dialector gorm.Dialector
			mock.ExpectBegin()
			if engine == "mysql" {
				dialector = mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true})
				mock.ExpectExec("INSERT INTO .orders.").WithArgs("a", sqlmock.AnyArg()).
					WillReturnResult(sqlmock.NewResult(1, 1))
			} else {
				dialector = postgres.New(postgres.Config{Conn: pool})
				mock.ExpectQuery("INSERT INTO .orders.").WithArgs("a", sqlmock.AnyArg()).
					WillReturnRows(sqlmock.NewRows([]string{"id"}))
			}
			mock.ExpectExec("INSERT INTO .items.").WillReturnResult(sqlmock.NewResult(1, 2))
			mock.ExpectCommit()

			db := open(t, dialector)
			require.NoError(t, db.Use(newPlugin(t, gormflake.WithGenerator(gen))))
			order := models.Order{Code: "a", Items: make([]models.Item, 2)}
			require.NoError(t, db.Create(&order).Error)
			require.NoError(t, mock.ExpectationsWereMet())
			require.IsIncreasing(t, []int64{1 << 53, int64(order.ID), order.Items[0].ID, order.Items[1].ID})
		})
	}
}
