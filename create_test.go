package gormflake_test

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func newOrders(prefix string, n int) []Order {
	orders := make([]Order, n)
	for i := range orders {
		code := fmt.Sprint(prefix, i)
		orders[i] = Order{Code: code, Items: []Item{{Name: code + "a"}, {Name: code + "b"}}}
	}
	return orders
}

func oneByOne(write func(*gorm.DB, *Order) error) func(*gorm.DB, []Order) error {
	return func(db *gorm.DB, orders []Order) error {
		for i := range orders {
			if err := write(db, &orders[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

func inSession(session gorm.Session) func(*gorm.DB, []Order) error {
	return func(db *gorm.DB, orders []Order) error { return db.Session(&session).Create(&orders).Error }
}

// writePaths each store five orders.
var writePaths = map[string]func(db *gorm.DB, orders []Order) error{
	"struct":     oneByOne(func(db *gorm.DB, o *Order) error { return db.Create(o).Error }),
	"double ptr": oneByOne(func(db *gorm.DB, o *Order) error { return db.Create(&o).Error }),
	"Save":       oneByOne(func(db *gorm.DB, o *Order) error { return db.Save(o).Error }),
	"FirstOrCreate": oneByOne(func(db *gorm.DB, o *Order) error {
		return db.FirstOrCreate(o, Order{Code: o.Code}).Error
	}),
	"generics": oneByOne(func(db *gorm.DB, o *Order) error {
		return gorm.G[Order](db).Create(db.Statement.Context, o)
	}),
	"slice":     func(db *gorm.DB, o []Order) error { return db.Create(o).Error },
	"slice ptr": func(db *gorm.DB, o []Order) error { return db.Create(&o).Error },
	"ptr slice": func(db *gorm.DB, o []Order) error {
		return db.Create([]*Order{&o[0], &o[1], &o[2], &o[3], &o[4]}).Error
	},
	"array":      func(db *gorm.DB, o []Order) error { return db.Create((*[5]Order)(o)).Error },
	"Save slice": func(db *gorm.DB, o []Order) error { return db.Save(&o).Error },
	"batches":    func(db *gorm.DB, o []Order) error { return db.CreateInBatches(o, 2).Error },
	"generic batch": func(db *gorm.DB, o []Order) error {
		return gorm.G[Order](db).CreateInBatches(db.Statement.Context, &o, 2)
	},
	"Select": func(db *gorm.DB, o []Order) error {
		return db.Select("Code", "Items", "Items.Name", "Items.OrderID").Create(&o).Error
	},
	"Omit":       func(db *gorm.DB, o []Order) error { return db.Omit("Note").Create(&o).Error },
	"Table":      func(db *gorm.DB, o []Order) error { return db.Table("orders").Create(&o).Error },
	"Returning":  func(db *gorm.DB, o []Order) error { return db.Clauses(clause.Returning{}).Create(&o).Error },
	"batch size": inSession(gorm.Session{CreateBatchSize: 2}),
	"SkipHooks":  inSession(gorm.Session{SkipHooks: true}),
	"prepared":   inSession(gorm.Session{PrepareStmt: true}),
	"no tx":      inSession(gorm.Session{SkipDefaultTransaction: true}),
	"full save":  inSession(gorm.Session{FullSaveAssociations: true}),
	"nested tx": func(db *gorm.DB, o []Order) error {
		return db.Transaction(func(tx *gorm.DB) error {
			return tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&o).Error })
		})
	},
}

func TestEveryWritePathStoresTheIDsThatTheStructsHold(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		for _, name := range slices.Sorted(maps.Keys(writePaths)) {
			t.Run(name, func(t *testing.T) {
				orders := newOrders(name, 5)
				preset, err := db.plugin.Next(t.Context())
				require.NoError(t, err)
				mixed := name != "Save" && name != "FirstOrCreate" // for which an ID means a stored row
				if mixed {
					orders[2].ID = preset
				}
				require.NoError(t, writePaths[name](db.DB, orders))
				db.requireStored(t, orders...)
				if mixed {
					require.Equal(t, preset, orders[2].ID)
				}
				require.IsIncreasing(t, []ID{preset, orders[0].ID, orders[1].ID, orders[3].ID, orders[4].ID})
			})
		}
		require.Empty(t, db.log.about(""))
	}, &Order{}, &Item{})
}

func TestMapsHoldTheirStoredIDs(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		type row = map[string]any
		shapes := map[string]func(db *gorm.DB, rows []row) error{
			"map": func(db *gorm.DB, r []row) error {
				return errors.Join(db.Create(r[0]).Error, db.Create(&r[1]).Error, db.Create(r[2]).Error,
					db.Create(r[3]).Error)
			},
			"slice":   func(db *gorm.DB, r []row) error { return db.Create(r).Error },
			"batches": func(db *gorm.DB, r []row) error { return db.CreateInBatches(r, 3).Error },
			"Select":  func(db *gorm.DB, r []row) error { return db.Select("code").Create(r).Error },
			"pointer": func(db *gorm.DB, r []row) error {
				result := db.Create(&r)
				require.Len(t, r, 4)
				require.EqualValues(t, 4, result.RowsAffected)
				return result.Error
			},
		}
		preset := int64(lowestSnowflake)
		for way, session := range map[string]*gorm.DB{"Model": db.Model(&Order{}), "Table": db.Table("orders")} {
			for shape, create := range shapes {
				preset++
				name := way + " " + shape
				rows := []row{{"code": name + "0"}, {"code": name + "1", "id": preset}, {"code": name + "2", "id": 0},
					{"code": name + "3", "id": nil}}
				require.NoError(t, create(session.Session(&gorm.Session{}), rows), name)
				require.Equal(t, preset, rows[1]["id"])
				for _, r := range rows {
					db.requireRow(t, r["id"], "orders WHERE code = ?", r["code"])
					if way == "Table" && db.raw.Engine != dialect.Postgres {
						require.Equal(t, r["id"], r["@id"])
					}
				}
			}
		}

		byField := row{"ID": ID(0), "Code": "field"}
		require.NoError(t, db.Model(&Order{}).Create(byField).Error)
		require.Len(t, byField, 2)
		db.requireRow(t, byField["ID"], "orders WHERE code = 'field'")

		failed := row{"code": "field"}
		require.Error(t, db.Table("orders").Create(failed).Error)
		require.Equal(t, row{"code": "field"}, failed)
	}, &Order{})
}

func TestArgumentsThatCannotBeFilledAreErrors(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		type Other struct{ Code string }
		order := &Order{Code: "a"}
		require.ErrorIs(t, db.Create(Order{}).Error, gorm.ErrInvalidValue)
		require.ErrorIs(t, db.Create([1]Order{}).Error, gorm.ErrInvalidValue)
		require.ErrorIs(t, db.Create([]*Order{order, nil}).Error, gorm.ErrInvalidData)
		require.ErrorIs(t, db.Create([]Order{}).Error, gorm.ErrEmptySlice)
		require.ErrorIs(t, db.Create((*Order)(nil)).Error, gorm.ErrInvalidValue)
		require.ErrorIs(t, db.Model(&Order{}).Create([]map[string]any{{}, nil}).Error, gorm.ErrInvalidData)
		require.ErrorIs(t, db.Model(&Order{}).Create(&Other{}).Error, gorm.ErrInvalidData)
		require.ErrorContains(t, db.Omit("ID").Create(order).Error,
			"Order.ID: this key is filled, so Omit cannot leave it out")
		require.Zero(t, order.ID)
		require.Zero(t, db.count(t, "orders"))
	}, &Order{})
}

func TestAStatementCanBeUsedAgain(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		query := db.Model(&Order{}).Select("Code").Clauses(clause.OnConflict{DoNothing: true})
		for _, code := range []string{"a", "b", "a"} {
			order := Order{Code: code}
			require.NoError(t, query.Create(&order).Error)
			db.requireStored(t, order)
			require.Equal(t, []string{"Code"}, query.Statement.Selects)
			require.Same(t, &order, query.Statement.Dest)
		}
	}, &Order{})
}

func TestOnlyTheFirstPlainInsertPaysForQueries(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		dry := Order{Code: "dry"}
		require.Empty(t, db.statements(t, func(db *gorm.DB) error {
			result := db.Session(&gorm.Session{DryRun: true}).Clauses(clause.OnConflict{DoNothing: true}).Create(&dry)
			require.NotZero(t, dry.ID)
			require.Contains(t, result.Statement.Vars, dry.ID)
			return result.Error
		}))
		create := func(value any) []string {
			return db.statements(t, func(db *gorm.DB) error { return db.Model(&Order{}).Create(value).Error })
		}
		require.Greater(t, len(create(&Order{Code: "first"})), 1)
		require.Len(t, create(&Order{Code: "a"}), 1)
		require.Regexp(t, `^\[INSERT INTO .orders. \(.id.,.code.,.note.\) VALUES [(),?$\d]+\]$`,
			create([]Order{{Code: "b"}, {Code: "c"}}))
		require.Len(t, create(map[string]any{"code": "d"}), 1)
	}, &Order{})
}

func TestAFailedCreateEmptiesWhatItFilled(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		require.NoError(t, db.Create(&Order{Code: "taken"}).Error)
		for _, name := range []string{"slice", "ptr slice", "array", "batches", "generic batch", "batch size",
			"prepared", "no tx", "nested tx", "Returning"} {
			fresh := func() []Order {
				orders := newOrders(name, 5)
				orders[1].ID, orders[1].Items[0].OrderID, orders[1].Items[1].OrderID, orders[4].Code = 7, 7, 7, "taken"
				return orders
			}
			orders := fresh()
			require.Error(t, writePaths[name](db.DB, orders), name)
			require.Equal(t, fresh(), orders, name)
			require.Equal(t, 1, db.count(t, "orders"), name)
		}

		// Batches outside a transaction stay stored, and so do a caller's own.
		orders := []Order{{Code: "a"}, {Code: "taken"}}
		require.Error(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).CreateInBatches(orders, 1).Error)
		db.requireStored(t, orders[0])
		require.Zero(t, orders[1].ID)

		orders = []Order{{Code: "b"}, {Code: "taken"}}
		first, second := orders[:1], orders[1:]
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, errors.Join(tx.Create(&first).Error, tx.SavePoint("s").Error))
			require.Error(t, tx.Create(&second).Error)
			return tx.RollbackTo("s").Error
		}))
		db.requireStored(t, orders[0])
	}, &Order{}, &Item{})
}

func TestABatchWithNothingFilledUndoesTheEarlierOnes(t *testing.T) {
	type Plain struct {
		ID      uint
		OrderID *ID
		Order   *Order
	}
	each(t, func(t *testing.T, db app) {
		orders := []*Order{{Code: "a"}, nil}
		require.ErrorIs(t, db.CreateInBatches(orders, 1).Error, gorm.ErrInvalidData)
		require.Zero(t, orders[0].ID)

		require.NoError(t, db.AutoMigrate(&Plain{}))
		plain := []Plain{{ID: 1, Order: &Order{Code: "b"}}, {ID: 1}}
		require.Error(t, db.CreateInBatches(plain, 1).Error)
		require.Equal(t, Plain{ID: 1, Order: &Order{Code: "b"}}, plain[0])
		require.Zero(t, db.count(t, "orders"))
	}, &Order{})
}

func TestAFailedCommitEmptiesWhatWasFilled(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		raw.Run(t, "CREATE TABLE items (id bigint PRIMARY KEY, name text, order_id bigint REFERENCES items (id) "+
			"DEFERRABLE INITIALLY DEFERRED)")
		item := Item{OrderID: 1}
		require.ErrorContains(t, start(t, raw).Create(&item).Error, "constraint")
		require.Equal(t, Item{OrderID: 1}, item)
	}, dialect.SQLite, dialect.Postgres)
}

func TestFinishedBatchesAreNotKept(t *testing.T) {
	t.Parallel()
	db := start(t, testdb.New(t, dialect.SQLite))
	require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
	orders := newOrders("o", 4)
	require.NoError(t, db.CreateInBatches(orders, 2).Error)
	kept := weak.Make(&orders[0])
	require.Eventually(t, func() bool { runtime.GC(); return kept.Value() == nil }, time.Minute, 10*time.Millisecond)
}

var errRefused = errors.New("refused by a hook")

// Refused fails last, when its associations are saved.
type Refused struct {
	ID      ID
	OrderID *ID
	Order   *Order
	Lines   []RefusedLine
}

func (*Refused) AfterSave(*gorm.DB) error { return errRefused }

type RefusedLine struct {
	ID        ID
	RefusedID ID
}

// PlainRefused did not opt in.
type PlainRefused struct {
	ID      uint
	OrderID ID
	Order   Order
}

func (*PlainRefused) AfterSave(*gorm.DB) error { return errRefused }

func TestAFailureReachesTheAssociations(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		fresh := func() *Refused { return &Refused{Order: &newOrders("o", 1)[0], Lines: []RefusedLine{{}}} }
		row := fresh()
		require.ErrorIs(t, db.Create(row).Error, errRefused)
		require.Equal(t, fresh(), row)

		plain := PlainRefused{Order: Order{Code: "plain"}}
		require.ErrorIs(t, db.Create(&plain).Error, errRefused)
		require.Zero(t, plain.Order.ID)
		require.Zero(t, plain.OrderID)

		require.Error(t, db.Clauses(clause.Returning{}).Create(&[]PlainRefused{{ID: 1, Order: Order{Code: "a"}},
			{ID: 1, Order: Order{Code: "b"}}}).Error)

		require.ErrorIs(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(row).Error, errRefused)
		db.requireRow(t, row.ID, "refuseds")
		db.requireStored(t, *row.Order)

		row.Lines = append(row.Lines, RefusedLine{})
		require.ErrorIs(t, db.Save(row).Error, errRefused)
		db.requireRow(t, row.Lines[0].ID, "refused_lines")
		require.Zero(t, row.Lines[1].ID)
	}, &Order{}, &Item{}, &Refused{}, &RefusedLine{}, &PlainRefused{})
}
