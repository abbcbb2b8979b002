package dialect_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestKindOf(t *testing.T) {
	assert.Empty(t, dialect.KindOf(nil))
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		db.Run(t, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		for statement, want := range map[string]dialect.ErrorKind{
			"INSERT INTO t VALUES (1)": dialect.DuplicateKey,
			"SELECT 1 FROM absent":     dialect.MissingTable,
			"SELECT FROM WHERE":        "",
		} {
			_, err := db.ExecContext(t.Context(), statement)
			require.Error(t, err)
			assert.Equal(t, want, dialect.KindOf(err), statement)
			wrapped := errors.Join(errors.New("first"), fmt.Errorf("second: %w", err))
			assert.Equal(t, want, dialect.KindOf(wrapped), statement)
			if db.Engine != dialect.SQLite {
				misleading := fmt.Errorf("Error 1213, database is locked: %w", err)
				assert.Equal(t, want, dialect.KindOf(misleading), "the code counts, not the text")
			}
			if db.Engine != dialect.Postgres {
				assert.Equal(t, want, dialect.KindOf(errors.New(err.Error())), "only the text is left")
			}
		}
	})
}
