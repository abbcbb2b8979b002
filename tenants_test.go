package gormflake_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

func TestTablesOfOneNameFollowTheirOwnStages(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		toFirst, toSecond := "SET search_path = public", "SELECT set_config('search_path', 'tenant', false)"
		m := migrate.New(raw.DB)
		tables := []string{"tenant.bloggers"}
		if raw.Engine == dialect.Postgres {
			raw.Run(t, "CREATE SCHEMA tenant", "CREATE TABLE tenant.bloggers (id bigserial PRIMARY KEY, name text)")
		} else {
			other := testdb.New(t, raw.Engine)
			other.Run(t, "CREATE TABLE bloggers (LIKE "+raw.Name+".bloggers)")
			toFirst, toSecond, tables = "USE "+raw.Name, "use `"+other.Name+"`", []string{"bloggers"}
			m.Databases = append(m.Databases, migrate.Database{DB: other.DB})
		}
		require.NoError(t, m.Run(t.Context(), migrate.Request{Action: migrate.Prepare, Tables: tables}))
		switchTables(t, raw, "bloggers")

		db := startBlog(t, raw)
		create := func(move string) uint {
			var b Blogger
			require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
				if move != "" {
					require.NoError(t, tx.Exec(move).Error)
					defer tx.Exec(toFirst)
				}
				return tx.Create(&b).Error
			}))
			return b.ID
		}
		require.Greater(t, create(""), uint(lowestSnowflake))
		for range 2 {
			require.Less(t, create(toSecond), uint(lowestSnowflake), "that table is still prepared")
			require.Greater(t, create(toFirst), uint(lowestSnowflake))
		}
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}
