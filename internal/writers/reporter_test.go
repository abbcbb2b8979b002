package writers

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

// An answer that left the insert out would make its row look like a stranger's.
func TestEveryTryToAnswerWaitsForAStuckInsert(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	require.NoError(t, Create(t.Context(), db.DB))
	b, err := openBoard(t.Context(), db.DB, false)
	require.NoError(t, err)
	defer b.close()
	generator, err := snowflake.New(t.Context(), lease.NewMemory())
	require.NoError(t, err)
	defer generator.Close()
	r := NewReporter(db.DB, generator)
	defer r.Close()

	stuck := r.Begin()
	require.ErrorIs(t, r.answer(t.Context(), b, 1), context.DeadlineExceeded)
	require.ErrorIs(t, r.answer(t.Context(), b, 1), context.DeadlineExceeded)
	stuck.End("orders", []int64{7}, 0)
	require.NoError(t, r.answer(t.Context(), b, 1))
}
