//go:build !race

// The race detector makes sync.Pool drop entries at random, which changes the counts.

package gormflake_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestModelsThatDidNotOptInAllocateNothingMore(t *testing.T) {
	raw := testdb.New(t, dialect.SQLite)
	without := openGORM(t, raw.Engine, raw.DB)
	with := start(t, raw, gormflake.WithGenerator(memoryGenerator(t)), gormflake.WithSource("unused", &counter{}))
	for name, write := range map[string]func(*gorm.DB) *gorm.DB{
		"struct": func(db *gorm.DB) *gorm.DB { return db.Create(&Untouched{}) },
		"slice":  func(db *gorm.DB) *gorm.DB { return db.Create(make([]Untouched, 3)) },
		"association": func(db *gorm.DB) *gorm.DB {
			return db.Session(&gorm.Session{SkipHooks: true}).Create(&PlainRefused{})
		},
		"map":    func(db *gorm.DB) *gorm.DB { return db.Model(&Untouched{}).Create(map[string]any{"name": "a"}) },
		"table":  func(db *gorm.DB) *gorm.DB { return db.Table("untoucheds").Create(map[string]any{"name": "a"}) },
		"update": func(db *gorm.DB) *gorm.DB { return db.Save(&Untouched{Model: gorm.Model{ID: 1}}) },
	} {
		allocations := func(db *gorm.DB) float64 {
			db = db.Session(&gorm.Session{DryRun: true, SkipDefaultTransaction: true})
			return testing.AllocsPerRun(200, func() { require.NoError(t, write(db).Error) })
		}
		require.Equal(t, allocations(without), allocations(with.DB), name)
	}
}

// nowhere accepts every statement at once.
type nowhere struct{ gorm.ConnPool }

func (nowhere) ExecContext(context.Context, string, ...any) (sql.Result, error) {
	return driver.RowsAffected(1), nil
}

// BenchmarkCreate shows the plugin's own cost, with no database in the way.
// The module bench/ measures whole inserts.
func BenchmarkCreate(b *testing.B) {
	type Preset struct {
		ID   int64 `gorm:"autoIncrement:false"`
		Name string
	}
	type Filled struct {
		ID   ID
		Name string
	}
	raw := testdb.New(b, dialect.SQLite)
	for _, size := range []int{1, 1000} {
		b.Run(fmt.Sprint("preset/", size), func(b *testing.B) {
			benchmarkCreate(b, openGORM(b, raw.Engine, raw.DB), size, Preset{ID: 1 << 60})
		})
		b.Run(fmt.Sprint("filled/", size), func(b *testing.B) { benchmarkCreate(b, start(b, raw).DB, size, Filled{}) })
	}
}

func benchmarkCreate[T any](b *testing.B, db *gorm.DB, size int, row T) {
	rows := slices.Repeat([]T{row}, size)
	require.NoError(b, errors.Join(db.AutoMigrate(&row), db.Clauses(doNothing).Create(rows[:1]).Error))
	db = db.Session(&gorm.Session{SkipDefaultTransaction: true, Context: b.Context()})
	db.Statement.ConnPool = nowhere{}
	b.ReportAllocs()
	for b.Loop() {
		for i := range rows {
			rows[i] = row
		}
		if err := db.Create(rows).Error; err != nil {
			b.Fatal(err)
		}
	}
}
