package gormflake_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

// otherPlugins are the ways in which a plugin gets to run before and after the INSERT.
var otherPlugins = map[string]func(db *gorm.DB, before, after func(*gorm.DB)) error{
	"next to it": func(db *gorm.DB, before, after func(*gorm.DB)) error {
		on := db.Callback().Create()
		return errors.Join(on.Before("gorm:create").Register("other:before", before),
			on.After("gorm:create").Before("gorm:save_after_associations").Register("other:after", after))
	},
	"at the ends": func(db *gorm.DB, before, after func(*gorm.DB)) error {
		on := db.Callback().Create()
		return errors.Join(on.Before("*").Register("other:before", before), on.After("*").Register("other:after", after))
	},
	"wrapping": func(db *gorm.DB, before, after func(*gorm.DB)) error {
		insert := db.Callback().Create().Get("gorm:create")
		return db.Callback().Create().Replace("gorm:create", func(db *gorm.DB) { before(db); insert(db); after(db) })
	},
	"replacing": func(db *gorm.DB, before, after func(*gorm.DB)) error {
		on := db.Callback().Create()
		return errors.Join(on.Replace("gorm:create", callbacks.Create(&callbacks.Config{CreateClauses: on.Clauses})),
			on.Before("gorm:create").Register("other:before", before),
			on.Before("gorm:save_after_associations").Register("other:after", after))
	},
}

// besideOthers opens the database once for each kind of other plugin and each order of registration.
// That plugin makes an upsert of every insert into orders, and checks what it sees.
func besideOthers(t *testing.T, raw *testdb.DB) map[string]app {
	apps := map[string]app{}
	for kind, register := range otherPlugins {
		for _, first := range []bool{true, false} {
			name := fmt.Sprint(kind, ", first: ", first)
			look := func(db *gorm.DB) {
				stmt := db.Statement
				parsed := gorm.Statement{DB: db}
				assert.NoError(t, parsed.Parse(stmt.Model))
				assert.Same(t, parsed.Schema, stmt.Schema, name)
				assert.True(t, reflect.DeepEqual(stmt.Model, stmt.Dest), name)
				assert.True(t, reflect.Indirect(reflect.ValueOf(stmt.Model)).Type() == stmt.ReflectValue.Type(), name)
			}
			before := func(db *gorm.DB) {
				look(db)
				if db.Statement.Table == "orders" {
					db.Statement.AddClause(clause.OnConflict{Columns: []clause.Column{{Name: "code"}}, UpdateAll: true})
				}
			}
			a := app{DB: openGORM(t, raw.Engine, raw.DB), raw: raw, plugin: gormflake.New()}
			t.Cleanup(func() { _ = a.plugin.Close() })
			if first {
				require.NoError(t, errors.Join(register(a.DB, before, look), a.Use(a.plugin)))
			} else {
				require.NoError(t, errors.Join(a.Use(a.plugin), register(a.DB, before, look)))
			}
			apps[name] = a
		}
	}
	return apps
}

func TestAnotherPluginMayMakeAnUpsertInAnyOrder(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.NoError(t, db.Create(&Order{Code: "stored"}).Error)
		for name, other := range besideOthers(t, db.raw) {
			one := Order{Code: "stored", Items: []Item{{Name: name}}}
			batch := []Order{{Code: name}, {Code: "stored", Items: []Item{{Name: name + " 2"}}}}
			item := Item{Name: name + " 3"}
			require.NoError(t, errors.Join(other.Create(&one).Error, other.Create(&batch).Error), name)
			item.OrderID = one.ID
			require.NoError(t, other.Create(&item).Error, name)
			one.Items = append(one.Items, item)
			db.requireStored(t, append(batch, one)...)
		}
	}, &Order{}, &Item{})
}

func TestAnotherPluginsUpsertSurvivesTheFence(t *testing.T) {
	type Order struct {
		ID   int64  `gorm:"snowflake"`
		Code string `gorm:"size:40;uniqueIndex"`
		Note string
	}
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		require.NoError(t, openGORM(t, raw.Engine, raw.DB).AutoMigrate(&Order{}))
		apps := besideOthers(t, raw)
		runMigration(t, raw, migrate.Request{Tables: []string{"orders"}, Action: migrate.Prepare})
		for name, db := range apps {
			order := Order{Code: "stored"}
			require.NoError(t, db.Create(&order).Error, name)
			require.EqualValues(t, 1, order.ID, name)
		}
		runMigration(t, raw, migrate.Request{Tables: []string{"orders"}, Action: migrate.Switch, Force: true})
		for name, db := range apps {
			batch := []Order{{Code: name}, {Code: "stored"}}
			require.NoError(t, db.Create(&batch).Error, name)
			db.requireRow(t, batch[0].ID, "orders WHERE code = ?", name)
			require.EqualValues(t, 1, batch[1].ID, name)
		}
	})
}
