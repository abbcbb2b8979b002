package gormflake_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
)

const roundedID = float64(847239416899156196)

func TestAnIDThatMayHaveBeenRoundedIsRefused(t *testing.T) {
	type row = map[string]any
	type single float32
	each(t, func(t *testing.T, db app) {
		order := Order{Code: "kept", Items: []Item{{Name: "kept"}}}
		require.NoError(t, db.Create(&order).Error)
		fresh, item := start(t, db.raw), &Item{ID: order.Items[0].ID}
		writes := map[string]func(v any) *gorm.DB{
			"column":      func(v any) *gorm.DB { return db.Model(&Order{}).Create(row{"id": v}) },
			"field":       func(v any) *gorm.DB { return db.Model(&Order{}).Create(&row{"ID": v}) },
			"slice":       func(v any) *gorm.DB { return db.Table("orders").Create([]row{{"code": "a"}, {"id": v}}) },
			"fresh":       func(v any) *gorm.DB { return fresh.Table("orders").Create(row{"id": v}) },
			"upsert":      func(v any) *gorm.DB { return db.Table("orders").Clauses(doNothing).Create(row{"id": v}) },
			"reference":   func(v any) *gorm.DB { return db.Model(&Item{}).Create(row{"OrderID": v}) },
			"bare":        func(v any) *gorm.DB { return fresh.Table("items").Create(row{"order_id": v}) },
			"Updates":     func(v any) *gorm.DB { return db.Model(item).Updates(row{"order_id": v}) },
			"Update":      func(v any) *gorm.DB { return fresh.Table("items").Where("1 = 1").Update("order_id", v) },
			"Delete":      func(v any) *gorm.DB { return db.Where(row{"id": []any{v}}).Delete(&Item{}) },
			"Not":         func(v any) *gorm.DB { return db.Not(row{"id": v}).Delete(&Item{}) },
			"list":        func(v any) *gorm.DB { return db.Where("id", []any{1, v}).Delete(&Item{}) },
			"bare Where":  func(v any) *gorm.DB { return fresh.Table("items").Where("id", v).Update("name", "x") },
			"bare Delete": func(v any) *gorm.DB { return fresh.Table("items").Where("id", v).Delete(nil) },
			"inline":      func(v any) *gorm.DB { return db.FirstOrCreate(&Order{}, row{"id": v, "code": "new"}) },
			"DoUpdates": func(v any) *gorm.DB {
				return db.Clauses(clause.OnConflict{
					Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.Assignments(row{"order_id": v}),
				}).Create(&Item{Name: "kept", OrderID: order.ID})
			},
		}
		for _, v := range []any{
			roundedID, ptr.To(roundedID), float64(1 << 53), float32(1 << 24), single(1 << 30), 1.5, math.NaN(),
			"1.6673E+17", " 1,6673e+17\n", "8.4723E+14", "847239416899156200.0", ptr.To("1.6673E+17"),
			json.Number("1.6673e17"), sql.NullFloat64{Float64: roundedID, Valid: true},
			&sql.NullString{String: "1.6673E+17", Valid: true}, sql.Null[float32]{V: 1 << 30, Valid: true},
		} {
			for name, write := range writes {
				require.ErrorContains(t, write(v).Error, "may have been rounded", "%s %#v", name, v)
			}
		}
		for _, session := range []*gorm.DB{db.Attrs(row{"id": roundedID}), db.Assign("id", roundedID)} {
			require.ErrorContains(t, session.FirstOrCreate(&Order{}, row{"code": "new"}).Error, "may have been rounded")
		}
		require.ErrorContains(t, writes["column"]([]byte("1.6673E+17")).Error, "may have been rounded")
		require.ErrorContains(t, db.Table("orders").Create(row{"id": "84723x"}).Error, "is not an ID")
		require.Equal(t, []int{1, 1}, []int{db.count(t, "orders"), db.count(t, "items")})
		db.requireStored(t, order)

		for want, v := range map[int64]any{
			7: 7.0, 8: float32(8), 1<<53 - 1: float64(1<<53 - 1), 1<<53 + 1: "9007199254740993", 9: json.Number("9"),
		} {
			require.NoError(t, db.Model(&Order{}).Clauses(doNothing).Create(row{"id": v, "note": "1.6673E+17"}).Error)
			require.Equal(t, 1, db.count(t, "orders WHERE id = ?", want))
		}
		require.NoError(t, fresh.Table("orders").Create(row{"id": 10, "note": "1.6673E+17"}).Error)
	}, &Order{}, &Item{})
}

func TestADormantTableRefusesARoundedID(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		createLegacy(t, raw, "int")
		db := start(t, raw)
		runMigration(t, raw, migrate.Request{Action: migrate.Prepare})
		for _, session := range []*gorm.DB{db.Table("shops"), db.Model(&Shop{})} {
			require.ErrorContains(t, session.Create(map[string]any{"id": roundedID}).Error, "may have been rounded")
		}
		require.ErrorContains(t, db.Table("shops").Create(map[string]any{"id": float64(1 << 52)}).Error, "not yet switched")
		require.NoError(t, db.Table("shops").Create(map[string]any{"id": 70.0}).Error)
		require.Equal(t, 1, db.count(t, "shops WHERE id >= 70"))
	})
}
