package gormflake_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

var (
	byCode    = []clause.Column{{Name: "code"}}
	doNothing = clause.OnConflict{DoNothing: true}
)

// upserts returns the kinds of upsert on the column code.
func upserts(engine dialect.Engine, table string) map[string]clause.Expression {
	kinds := map[string]clause.Expression{
		"nothing":    doNothing,
		"nothing on": clause.OnConflict{Columns: byCode, DoNothing: true},
		"update":     clause.OnConflict{Columns: byCode, DoUpdates: clause.AssignmentColumns([]string{"note"})},
		"update all": clause.OnConflict{Columns: byCode, UpdateAll: true},
	}
	if engine.MySQLFamily() {
		kinds["ignore"] = clause.Insert{Modifier: "IGNORE"}
		return kinds
	}
	kinds["update some"] = clause.OnConflict{
		Columns: byCode, DoUpdates: clause.AssignmentColumns([]string{"note"}),
		Where: clause.Where{Exprs: []clause.Expression{gorm.Expr(table + ".code LIKE '%3'")}},
	}
	if engine == dialect.SQLite {
		kinds["ignore"] = clause.Insert{Modifier: "OR IGNORE"}
	}
	return kinds
}

func TestUpsertsEndWithTheStoredIDs(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		kinds := upserts(db.raw.Engine, "orders")
		kinds["update id"] = clause.OnConflict{Columns: byCode,
			DoUpdates: clause.AssignmentColumns([]string{"id", "note"})}
		for name, upsert := range kinds {
			t.Run(name, func(t *testing.T) {
				orders := newOrders(name+"/", 6)
				stored := []Order{{Code: orders[0].Code}, {Code: orders[3].Code}, {Code: orders[4].Code}}
				require.NoError(t, db.Create(stored).Error)
				orders[2].ID, _ = db.plugin.Next(t.Context())
				if name != "update id" { // which asks for a preset ID to replace the stored one
					orders[4].ID, _ = db.plugin.Next(t.Context())
				}
				require.NoError(t, db.Clauses(upsert).Create(&orders).Error)
				db.requireStored(t, orders...)
				db.requireStored(t, stored...)

				single := Order{Code: stored[0].Code, Items: []Item{{Name: name}}}
				require.NoError(t, db.Clauses(upsert).Create(&single).Error)
				db.requireStored(t, single, stored[0])

				for _, session := range []*gorm.DB{db.Model(&Order{}), db.Table("orders")} {
					if session.Statement.Model == nil && name != "update" && name != "ignore" {
						continue // GORM needs a model for the others
					}
					rows := []map[string]any{{"code": stored[1].Code, "note": "n"},
						{"code": name + session.Statement.Table, "note": "n"}}
					require.NoError(t, session.Clauses(upsert).Create(&rows).Error)
					require.Len(t, rows, 2)
					for _, row := range rows {
						db.requireRow(t, row["id"], "orders WHERE code = ?", row["code"])
					}
				}
				db.requireStored(t, stored...)
			})
		}
	}, &Order{}, &Item{})
}

// Defaulted has the ID type of one side of a comparison with and without the plugin.
type Defaulted[K ~int64] struct {
	ID    K
	Code  string `gorm:"size:40;unique"`
	Note  string
	Seven int `gorm:"default:(3+4)"`
}

func upsertDefaulted[K ~int64](t *testing.T, db *gorm.DB, table, name string,
	upsert clause.Expression) (affected int64, rows []Defaulted[K]) {
	t.Helper()
	for i := range 5 {
		rows = append(rows, Defaulted[K]{Code: fmt.Sprint(name, "/", i), Note: "new"})
	}
	require.NoError(t,
		db.Table(table).Create([]Defaulted[K]{{Code: rows[0].Code, Seven: 8}, {Code: rows[3].Code, Seven: 8}}).Error)
	result := db.Table(table).Clauses(upsert).Create(&rows)
	require.NoError(t, result.Error)
	return result.RowsAffected, rows
}

func TestUpsertsCountAndReturnDefaultsAsWithoutThePlugin(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		plain := openGORM(t, db.raw.Engine, db.raw.DB)
		require.NoError(t, plain.Table("plain").AutoMigrate(&Defaulted[int64]{}))
		require.NoError(t, db.Table("filled").AutoMigrate(&Defaulted[ID]{}))
		for name, upsert := range upserts(db.raw.Engine, "filled") {
			want, plainRows := upsertDefaulted[int64](t, plain, "plain", name, upserts(db.raw.Engine, "plain")[name])
			affected, rows := upsertDefaulted[ID](t, db.DB, "filled", name, upsert)
			require.Equal(t, want, affected, name)
			// GORM alone hands the same defaults out by position, to the wrong rows.
			var wantDefaults, defaults []int
			for i, row := range rows {
				wantDefaults, defaults = append(wantDefaults, plainRows[i].Seven), append(defaults, row.Seven)
				db.requireRow(t, row.ID, "filled WHERE code = ? AND (seven = ? OR 0 = ?)", row.Code, row.Seven,
					row.Seven)
			}
			require.ElementsMatch(t, wantDefaults, defaults, name)
		}
	})
}

// Invoice has a second filled field, and no RETURNING.
type Invoice struct {
	ID     int64  `gorm:"primaryKey;autoIncrement:false;snowflake"`
	Number uint64 `gorm:"snowflake;uniqueIndex"`
	Code   string `gorm:"size:40;uniqueIndex"`
	Note   string
}

// Receipt keeps an auto-increment key.
type Receipt struct {
	ID     uint
	Number ID     `gorm:"snowflake;index"`
	Code   string `gorm:"size:40;uniqueIndex"`
	Note   string
}

// Entry has a composite key.
type Entry struct {
	Tenant int    `gorm:"primaryKey;autoIncrement:false"`
	ID     ID     `gorm:"primaryKey"`
	Code   string `gorm:"size:40;uniqueIndex"`
	Note   string
}

func TestUpsertsOfOtherModels(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		for name := range upserts(db.raw.Engine, "") {
			old, fresh := name+"/3", name+"/4"
			upsert := func(table string, rows any) {
				require.NoError(t, db.Clauses(upserts(db.raw.Engine, table)[name]).Create(rows).Error, name)
			}
			invoice, receipt, entry := Invoice{Code: old}, Receipt{Code: old}, Entry{Tenant: 1, Code: old}
			for _, row := range []any{&invoice, &receipt, &entry} {
				require.NoError(t, db.Create(row).Error)
			}

			invoices := []Invoice{{Code: old}, {Code: fresh}}
			upsert("invoices", invoices)
			require.Equal(t, invoice, invoices[0], name)
			receipts := []Receipt{{Code: old}, {Code: fresh}}
			upsert("receipts", receipts)
			require.Equal(t, receipt.Number, receipts[0].Number, name)
			entries := []Entry{{Tenant: 1, Code: old}, {Tenant: 1, Code: fresh}}
			upsert("entries", entries)
			require.Equal(t, entry, entries[0], name)
			for i := range 2 {
				db.requireRow(t, invoices[i].ID, "invoices WHERE code = ? AND number = ?", invoices[i].Code,
					invoices[i].Number)
				db.requireRow(t, entries[i].ID, "entries WHERE code = ?", entries[i].Code)
				require.Equal(t, 1,
					db.count(t, "receipts WHERE code = ? AND number = ?", receipts[i].Code, receipts[i].Number), name)
			}

			// Save updates every column: an empty number keeps the stored one, and a given one replaces it.
			number := invoices[1].Number + 1<<30
			invoices[0].Number, invoices[1].Number = 0, number
			require.NoError(t, db.Save(invoices).Error)
			require.Equal(t, invoice, invoices[0])
			db.requireRow(t, invoice.ID, "invoices WHERE number = ?", invoice.Number)
			db.requireRow(t, invoices[1].ID, "invoices WHERE number = ?", number)
		}
	}, &Invoice{}, &Receipt{}, &Entry{})
}

type Member struct {
	ID     ID
	Email  string  `gorm:"size:40"`
	Phone  *string `gorm:"size:40"`
	Day    time.Time
	Gone   bool
	Tenant int `gorm:"->;default:1"`
}

func TestUpsertsFindTheRowAsTheIndexDoes(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		day := time.Date(2024, 5, 1, 12, 0, 0, 123456000, time.UTC)
		phone := "1"
		for _, c := range []struct {
			index    string
			engines  string
			met, new Member
		}{
			{"(email, day)", "sqlite mysql mariadb postgres", Member{Email: "ann", Day: day},
				Member{Email: "ann", Day: day.Add(time.Hour)}},
			{"(phone)", "sqlite mysql mariadb postgres", Member{Phone: &phone, Day: day}, Member{Day: day}},
			{"(tenant, email)", "sqlite mysql mariadb postgres", Member{Email: "ann", Day: day},
				Member{Email: "bob", Day: day}},
			{"(email)", "mysql mariadb", Member{Email: "ANN", Day: day}, Member{Email: "bob", Day: day}},
			{"(email(2))", "mysql mariadb", Member{Email: "anton", Day: day}, Member{Email: "bob", Day: day}},
			{"(email COLLATE NOCASE)", "sqlite", Member{Email: "ANN"}, Member{Email: "bob"}},
			{"((replace(email, '?', '')) DESC)", "sqlite mysql postgres", Member{Email: "ann?", Day: day},
				Member{Email: "bob", Day: day}},
			{"(email) WHERE NOT gone", "sqlite postgres", Member{Email: "ann"}, Member{Email: "ann", Gone: true}},
		} {
			if !strings.Contains(c.engines, string(db.raw.Engine)) {
				continue
			}
			t.Run(c.index, func(t *testing.T) {
				db.raw.Run(t, "DROP TABLE IF EXISTS members")
				require.NoError(t, db.Migrator().CreateTable(&Member{}))
				db.raw.Run(t, "DELETE FROM members", "CREATE UNIQUE INDEX unknown_to_the_model ON members "+c.index)
				stored := Member{Email: "ann", Phone: &phone, Day: day}
				require.NoError(t, db.Create(&stored).Error)
				rows := []*Member{&c.new, &c.met}
				require.NoError(t, db.Clauses(doNothing).Create(rows).Error)
				require.Equal(t, stored.ID, c.met.ID)
				db.requireRow(t, c.new.ID, "members WHERE id <> ?", stored.ID)
			})
		}
	})
}

// A generated column is how MySQL keeps soft-deleted rows out of a unique index.
func TestUpsertsPassOverRowsThatANullKeepsOutOfTheIndex(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		db.raw.Run(t, "CREATE TABLE orders (id bigint PRIMARY KEY, code varchar(40), note varchar(40), "+
			"live int GENERATED ALWAYS AS (CASE WHEN note = '' THEN 1 END) STORED, UNIQUE (code, live))")
		deleted, live, again := Order{Code: "a", Note: "deleted"}, Order{Code: "a"}, Order{Code: "a"}
		require.NoError(t,
			errors.Join(db.Create([]*Order{&deleted, &live}).Error, db.Clauses(doNothing).Create(&again).Error))
		require.Equal(t, live.ID, again.ID)
	})
}

func TestUpsertsFindRoundedValuesAndCollidingNulls(t *testing.T) {
	type Reading struct {
		ID     ID
		At     time.Time
		Amount float64
		Unit   *string
	}
	each(t, func(t *testing.T, db app) {
		columns := "at datetime, amount decimal(8, 2), unit varchar(9), UNIQUE (at, amount)"
		if db.raw.Engine == dialect.Postgres {
			columns = "at timestamptz(0), amount decimal(8, 2), unit varchar(9), " +
				"UNIQUE NULLS NOT DISTINCT (at, amount, unit)"
		}
		db.raw.Run(t, "CREATE TABLE readings (id bigint PRIMARY KEY, "+columns+")")
		first := Reading{At: time.Date(2024, 5, 1, 12, 0, 0, 123456000, time.UTC), Amount: 1.2345}
		again := first
		require.NoError(t, errors.Join(db.Create(&first).Error, db.Clauses(doNothing).Create(&again).Error))
		require.Equal(t, first.ID, again.ID)
	})
}

func TestAChildThatMeetsAStoredOneOnMySQL(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := start(t, raw)
		first := Order{Code: "a", Items: []Item{{Name: "x"}}}
		second := Order{Code: "b", Items: []Item{{Name: "y"}, {Name: "x"}}}
		require.NoError(t,
			errors.Join(db.AutoMigrate(&Order{}, &Item{}), db.Create(&first).Error, db.Create(&second).Error))
		db.requireStored(t, second)
		require.Equal(t, first.Items[0].ID, second.Items[1].ID)
	}, mysqlFamily...)
}

func TestAnUpsertOfManyRowsAndOfTwins(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		orders := make([]Order, 700)
		for i := range orders {
			orders[i].Code = fmt.Sprint(i % 150)
		}
		require.NoError(t, db.Session(&gorm.Session{PrepareStmt: true}).Clauses(doNothing).Create(orders).Error)
		db.requireStored(t, orders[:150]...)
		for i, order := range orders {
			require.Equal(t, orders[i%150].ID, order.ID)
		}
	}, &Order{})
}

func TestAnUpsertFindsARowNewerThanItsSnapshot(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := start(t, raw)
		require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
		order := newOrders("o", 1)[0]
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Find(&[]Order{}).Error)
			require.NoError(t, db.Create(&Order{Code: order.Code}).Error)
			return tx.Clauses(doNothing).Create(&order).Error
		}))
		db.requireStored(t, order)
	}, dialect.MySQL, dialect.MariaDB, dialect.Postgres)
}

func TestUpsertsWhereTheCountMisleads(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		for name, options := range map[string][]gormflake.Option{"leased": nil,
			"memory": {gormflake.WithGenerator(memoryGenerator(t))}} {
			db := startOn(t, raw, raw.Connect(t, "clientFoundRows=true"), options...)
			require.NoError(t, db.AutoMigrate(&Order{}))
			for range 2 {
				order := Order{Code: name}
				require.NoError(t, db.Clauses(doNothing).Create(&order).Error)
				db.requireStored(t, order)
			}
		}
	}, mysqlFamily...)
}

func TestARowThatWasDroppedHoldsNoID(t *testing.T) {
	t.Parallel()
	db := start(t, testdb.New(t, dialect.SQLite))
	require.NoError(t, db.AutoMigrate(&Order{}, &Item{}))
	db.raw.Run(t, "CREATE TRIGGER dropping BEFORE INSERT ON orders BEGIN SELECT RAISE(IGNORE); END")
	order := Order{Code: "a"}
	require.NoError(t, db.Clauses(doNothing).Create(&order).Error)
	require.Zero(t, order.ID)

	order.Items = []Item{{}}
	require.ErrorContains(t, db.Clauses(doNothing).Create(&order).Error, "its associations cannot be saved")
	require.Zero(t, db.count(t, "items"))
}

func TestAnUpsertReturnsWhatTheCallerAsksFor(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := start(t, raw)
		require.NoError(t, db.AutoMigrate(&Order{}))
		stored := Order{Code: "a", Note: "stored"}
		require.NoError(t, db.Create(&stored).Error)
		for i, returning := range []clause.Returning{{}, {Columns: []clause.Column{{Name: "note"}}}} {
			orders := []Order{{Code: fmt.Sprint(i)}, {Code: "a"}}
			upsert := clause.OnConflict{Columns: byCode, DoUpdates: clause.AssignmentColumns([]string{"code"})}
			require.NoError(t, db.Clauses(upsert, returning).Create(&orders).Error)
			require.Equal(t, stored, orders[1])
			db.requireStored(t, orders...)
		}
	}, dialect.SQLite, dialect.MariaDB, dialect.Postgres)
}

func TestARowThatIgnoreDropsGetsNoOtherRowsID(t *testing.T) {
	type Payment struct {
		ID     int64 `gorm:"snowflake"`
		Amount int   `gorm:"check:amount > 0"`
	}
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db, payments := start(t, raw), []Payment{{Amount: -1}, {Amount: 1}}
		require.NoError(t, db.AutoMigrate(&Payment{}))
		require.NoError(t, db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&payments).Error)
		db.requireRow(t, payments[1].ID, "payments")
		require.Zero(t, payments[0].ID)
	}, mysqlFamily...)
}
