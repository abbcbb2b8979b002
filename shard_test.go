package gormflake_test

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

const shards = 16

func shardedLayout(t testing.TB) snowflake.Layout {
	t.Helper()
	layout, err := snowflake.ParseLayout("epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4")
	require.NoError(t, err)
	return layout
}

// Sale and Coupon are sharded by a buyer, and a sale's lines and voucher by the sale.
type Sale struct {
	ID      ID `gorm:"snowflakeShard:BuyerID"`
	BuyerID ID
	Buyer   *Buyer
	Code    *string `gorm:"size:40;unique"`
	Name    string
	Lines   []SaleLine
	Voucher *Voucher
	Coupons []Coupon `gorm:"many2many:sale_coupons"`

	hook func(*Sale, *gorm.DB)
}

func (s *Sale) BeforeCreate(tx *gorm.DB) error {
	if s.hook != nil {
		s.hook(s, tx)
	}
	return nil
}

type Buyer struct {
	ID    ID
	Name  string
	Sales []Sale
}

type SaleLine struct {
	ID     int64 `gorm:"snowflakeShard:sale_id;autoIncrement:false"`
	SaleID ID
	Name   string
}

type Voucher struct {
	ID     ID `gorm:"snowflakeShard:SaleID"`
	SaleID *ID
}

type Coupon struct {
	ID      ID `gorm:"snowflakeShard:BuyerID"`
	BuyerID int32
}

// saleKeys has the shard key of each table.
var saleKeys = map[string]string{
	"sales": "buyer_id", "sale_lines": "sale_id", "vouchers": "sale_id", "coupons": "buyer_id",
}

func startSales(t *testing.T, raw *testdb.DB) app {
	t.Helper()
	db := start(t, raw, gormflake.WithLayout(shardedLayout(t)))
	db.DisableForeignKeyConstraintWhenMigrating = true
	return db
}

func eachSales(t *testing.T, test func(t *testing.T, db app)) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := startSales(t, raw)
		require.NoError(t, db.AutoMigrate(&Buyer{}, &Sale{}, &SaleLine{}, &Voucher{}, &Coupon{}))
		test(t, db)
	})
}

// requireOnShards checks that every stored snowflake ends in the bits of the key beside it.
func (a app) requireOnShards(t *testing.T) {
	t.Helper()
	for table, key := range saleKeys {
		const wrong = "%s WHERE id > %d AND (COALESCE(%s, 0) <= 0 OR id %% 16 <> %[3]s %% 16)"
		require.Zero(t, a.count(t, fmt.Sprintf(wrong, table, int64(lowestSnowflake), key)), table)
	}
}

func salesOf(buyers ...ID) (sales []Sale) {
	for _, buyer := range buyers {
		sales = append(sales, Sale{BuyerID: buyer})
	}
	return sales
}

func idsOfSales(sales ...Sale) (ids []any) {
	for _, s := range sales {
		ids = append(ids, s.ID)
	}
	return ids
}

// salePaths are the ways to create sales. Each returns the IDs that its rows hold afterwards.
var salePaths = map[string]func(db *gorm.DB) ([]any, error){
	"one": func(db *gorm.DB) ([]any, error) {
		s := Sale{BuyerID: 21}
		err := db.Create(&s).Error
		return idsOfSales(s), err
	},
	"batches": func(db *gorm.DB) ([]any, error) {
		sales := salesOf(15, 16, 3, 1<<60+9, 3)
		err := db.CreateInBatches(sales, 2).Error
		return idsOfSales(sales...), err
	},
	"save": func(db *gorm.DB) ([]any, error) {
		s, more := Sale{BuyerID: 7}, salesOf(8, 9)
		err := db.Save(&s).Error
		if err == nil {
			err = db.Save(&more).Error
		}
		return idsOfSales(append(more, s)...), err
	},
	"first or create": func(db *gorm.DB) ([]any, error) {
		var s Sale
		err := db.Where("name = 'nobody'").Attrs(Sale{BuyerID: 13}).FirstOrCreate(&s).Error
		return idsOfSales(s), err
	},
	"upsert": func(db *gorm.DB) ([]any, error) {
		sales := salesOf(5, 6)
		err := db.Clauses(doNothing).Create(&sales).Error
		return idsOfSales(sales...), err
	},
	"select": func(db *gorm.DB) ([]any, error) {
		sales := salesOf(11, 12)
		err := db.Select("BuyerID").Create(&sales[0]).Error
		if err == nil {
			err = db.Omit("Name").Create(&sales[1]).Error
		}
		return idsOfSales(sales...), err
	},
	"maps": func(db *gorm.DB) ([]any, error) {
		rows := []map[string]any{{"BuyerID": uint8(3)}, {"buyer_id": ptr.To(int64(4))}, {"buyer_id": 30.0}}
		err := db.Model(&Sale{}).Create(rows).Error
		return []any{rows[0]["id"], rows[1]["id"], rows[2]["id"]}, err
	},
	"table": func(db *gorm.DB) ([]any, error) {
		row := map[string]any{"buyer_id": "29"}
		err := db.Table("sales").Create(row).Error
		return []any{row["id"]}, err
	},
	"hooks": func(db *gorm.DB) ([]any, error) {
		sales := salesOf(0, 1, 0, 3)
		sales[0].hook = func(s *Sale, _ *gorm.DB) { s.BuyerID = 10 }
		sales[1].hook = func(s *Sale, _ *gorm.DB) { s.BuyerID += shards }
		sales[2].hook = func(_ *Sale, tx *gorm.DB) { tx.Statement.SetColumn("BuyerID", 12) }
		err := db.Create(&sales).Error
		return idsOfSales(sales...), err
	},
	"parents and children": func(db *gorm.DB) ([]any, error) {
		shared := &Buyer{}
		sales := []Sale{{Buyer: &Buyer{}}, {BuyerID: 1, Buyer: shared}, {BuyerID: 2, Buyer: shared}, {BuyerID: 6}}
		for i := range sales {
			sales[i].Lines, sales[i].Voucher = make([]SaleLine, 2), &Voucher{}
			sales[i].Coupons = []Coupon{{BuyerID: 7}, {BuyerID: 8}}
		}
		err := db.Create(&sales).Error
		return idsOfSales(sales...), err
	},
	"from the buyer": func(db *gorm.DB) ([]any, error) {
		buyer, later := Buyer{Sales: []Sale{{Lines: make([]SaleLine, 2)}, {}}}, Sale{}
		err := db.Create(&buyer).Error
		if err == nil {
			err = db.Model(&buyer).Association("Sales").Append(&later)
		}
		if err == nil {
			err = db.Model(&later).Association("Coupons").Append(&Coupon{BuyerID: 9})
		}
		return idsOfSales(buyer.Sales...), err
	},
}

func requireSalePath(t *testing.T, a app, db *gorm.DB, name string, snowflakes bool) {
	t.Helper()
	before := a.count(t, "sales")
	ids, err := salePaths[name](db)
	require.NoError(t, err, name)
	require.Equal(t, before+len(ids), a.count(t, "sales"), name)
	for _, id := range ids {
		require.Equal(t, snowflakes, a.raw.Int(t, "SELECT id FROM sales WHERE id = ?", id) > lowestSnowflake, name)
	}
}

func TestEveryCreatePathFollowsTheShardKey(t *testing.T) {
	eachSales(t, func(t *testing.T, db app) {
		for name := range salePaths {
			requireSalePath(t, db, db.DB, name, true)
			requireSalePath(t, db, db.Session(&gorm.Session{SkipDefaultTransaction: true}), name, true)
		}
		db.requireOnShards(t)
		require.Equal(t, 20, db.count(t, "sale_lines WHERE sale_id IN (SELECT id FROM sales) AND id > ?",
			int64(lowestSnowflake)))
		require.Equal(t, 8, db.count(t, "vouchers"))
		require.Equal(t, 18, db.count(t, "sale_coupons JOIN coupons ON coupon_id = id"))

		var seen ID
		sales := salesOf(9, 2, 5)
		sales[1].hook = func(s *Sale, _ *gorm.DB) { seen = s.ID }
		require.NoError(t, db.Create(&sales).Error)
		require.IsIncreasing(t, []ID{sales[0].ID, seen, sales[2].ID})
		require.Equal(t, seen, sales[1].ID)
		require.True(t, db.plugin.CarriesShard(seen))
		require.False(t, db.plugin.CarriesShard(18))
	})
}

func TestARowWithoutAShardKeyIsRefused(t *testing.T) {
	eachSales(t, func(t *testing.T, db app) {
		mixed, emptied := salesOf(1, 2, 0), Sale{BuyerID: 1, hook: func(s *Sale, _ *gorm.DB) { s.BuyerID = 0 }}
		family := Sale{Buyer: &Buyer{}, Coupons: []Coupon{{}}}
		asMap := func(value any) *gorm.DB { return db.Model(&Sale{}).Create(map[string]any{"buyer_id": value}) }
		for _, refusal := range []struct {
			result *gorm.DB
			text   string
		}{
			{db.Create(&Sale{}), "Sale.ID: the shard key BuyerID is empty"},
			{db.Create(&Sale{BuyerID: -16}), "is negative (-16)"},
			{db.Create(&mixed), "is empty in row #2"},
			{db.CreateInBatches(mixed, 2), "is empty"},
			{db.Create(&emptied), "is empty"},
			{db.Create(&family), "Coupon.ID: the shard key BuyerID is empty"},
			{db.Create(&Voucher{}), "SaleID is empty"},
			{db.Omit("Buyer").Create(&Sale{Buyer: &Buyer{}}), "is empty"},
			{db.Select("Name").Create(&Sale{BuyerID: 1}), "left out by Select or Omit"},
			{db.Omit("buyer_id").Create(&Sale{BuyerID: 1}), "left out by Select or Omit"},
			{db.Table("sales").Create(map[string]any{"name": "a"}), "is empty"},
			{db.Model(&Sale{}).Create([]map[string]any{{"buyer_id": 1, "BuyerID": 2}}), "twice"},
			{asMap(nil), "is empty"},
			{asMap(sql.NullInt64{Int64: 4}), "is empty"},
			{asMap("tea"), "no exact integer"},
			{asMap(gorm.Expr("1 + 1")), "no exact integer"},
		} {
			require.ErrorContains(t, refusal.result.Error, refusal.text)
		}
		require.Zero(t, db.count(t, "sales")+db.count(t, "buyers")+db.count(t, "vouchers"))
		require.Equal(t, []any{ID(0), ID(0), ID(0), ID(0)}, idsOfSales(mixed[0], mixed[1], emptied, family))
	})
}

func TestAPresetIDMustNotLeadToAnotherShard(t *testing.T) {
	eachSales(t, func(t *testing.T, db app) {
		id, err := db.plugin.NextFor(t.Context(), 3)
		require.NoError(t, err)
		require.ErrorContains(t, db.Create(&Sale{ID: id, BuyerID: 4}).Error, "carries shard 3, and its shard key")
		require.ErrorContains(t, db.Save(&Sale{ID: id, BuyerID: 4, Lines: make([]SaleLine, 1)}).Error, "NextFor")
		require.ErrorContains(t, db.Save(&Sale{ID: id, Lines: make([]SaleLine, 1)}).Error, "is empty")
		require.ErrorContains(t, db.Create(&Sale{ID: id}).Error, "is empty")
		require.ErrorContains(t, db.Omit("BuyerID").Create(&Sale{ID: id, BuyerID: 3}).Error, "left out")
		require.Zero(t, db.count(t, "sales")+db.count(t, "sale_lines"))

		band, _ := shardedLayout(t).Band()
		moved := []Sale{{ID: id, BuyerID: 19}, {ID: 7, BuyerID: 4}, {ID: 8}, {ID: ID(band + 1), BuyerID: 4}}
		require.NoError(t, db.Create(&moved).Error)
		require.Equal(t, 4, db.count(t, "sales WHERE id IN (?, 7, 8, ?)", id, band+1))

		// Another writer has stored a snowflake of the wrong shard. The row can still be saved and linked.
		stray := Coupon{ID: id + 1, BuyerID: 9}
		require.NoError(t, db.Exec("INSERT INTO coupons (id, buyer_id) VALUES (?, 9)", stray.ID).Error)
		require.NoError(t, db.Save(&stray).Error)
		require.NoError(t, db.Save([]Coupon{stray}).Error)
		require.NoError(t, db.Model(&moved[0]).Association("Coupons").Append(&Coupon{ID: stray.ID}))
		require.Equal(t, 1, db.count(t, "sale_coupons JOIN coupons ON coupon_id = id AND buyer_id = 9"))
	})
}

func TestAStoredRowCannotChangeItsShard(t *testing.T) {
	eachSales(t, func(t *testing.T, db app) {
		sale, old := Sale{BuyerID: 3, Code: ptr.To("a"), Name: "first"}, Sale{ID: 5, BuyerID: 3}
		require.NoError(t, db.Create([]*Sale{&sale, &old}).Error)
		byCode := func(set clause.Set) clause.OnConflict {
			return clause.OnConflict{Columns: []clause.Column{{Name: "code"}}, DoUpdates: set}
		}
		with := func(buyer ID) *Sale { return &Sale{ID: sale.ID, BuyerID: buyer, Code: sale.Code} }
		again := func(buyer ID) *Sale { return &Sale{BuyerID: buyer, Code: sale.Code, Name: "second"} }
		for name, change := range map[string]func(db *gorm.DB, buyer ID) error{
			"save": func(db *gorm.DB, b ID) error { return db.Save(with(b)).Error },
			"slice": func(db *gorm.DB, b ID) error {
				return db.Save([]*Sale{with(b)}).Error
			},
			"field": func(db *gorm.DB, b ID) error { return db.Model(&Sale{ID: sale.ID}).Update("BuyerID", b).Error },
			"where": func(db *gorm.DB, b ID) error {
				return db.Where("code = ?", "b").Or("code = ?", "a").Updates(Sale{BuyerID: b}).Error
			},
			"table": func(db *gorm.DB, b ID) error {
				return db.Table("sales").Where("id > 0").UpdateColumn("buyer_id", b).Error
			},
			"alias": func(db *gorm.DB, b ID) error {
				return db.Table("sales AS s").Where("s.code = 'a'").Update("buyer_id", b).Error
			},
			"expression": func(db *gorm.DB, b ID) error {
				return db.Model(&Sale{}).Where(sale.ID).Update("buyer_id", gorm.Expr("0 * buyer_id + ?", b)).Error
			},
			"append": func(db *gorm.DB, b ID) error {
				return db.Model(&Buyer{ID: b}).Association("Sales").Append(&Sale{ID: sale.ID})
			},
			"parent": func(db *gorm.DB, b ID) error {
				return db.Model(&Sale{ID: sale.ID}).Association("Buyer").Append(&Buyer{ID: b})
			},
			"upsert": func(db *gorm.DB, b ID) error {
				return db.Clauses(byCode(clause.AssignmentColumns([]string{"buyer_id", "name"}))).Create(again(b)).Error
			},
			"constant": func(db *gorm.DB, b ID) error {
				return db.Clauses(byCode(clause.Assignments(map[string]any{"buyer_id": b}))).Create(again(3)).Error
			},
		} {
			for _, skip := range []bool{false, true} {
				session := db.Session(&gorm.Session{SkipDefaultTransaction: skip})
				require.NoError(t, db.Exec("UPDATE sales SET buyer_id = 3, name = 'first'").Error)
				require.ErrorContains(t, change(session, 4), "the new BuyerID is of another shard", name)
				require.Equal(t, 2, db.count(t, "sales WHERE buyer_id = 3 AND name = 'first'"), name)
				require.NoError(t, change(session, 3+shards), name)
				require.Equal(t, 1, db.count(t, "sales WHERE id = ? AND buyer_id = ?", sale.ID, 3+shards), name)
			}
		}

		require.ErrorContains(t, db.Model(&Sale{ID: sale.ID}).Update("BuyerID", -3).Error, "is of another shard")
		met := again(4) // the stored row keeps its buyer
		require.NoError(t, db.Clauses(doNothing).Create(met).Error)
		require.Equal(t, sale.ID, met.ID)
		require.NoError(t, db.Model(&Sale{}).Where("id < 10").Update("buyer_id", 4).Error)
		require.NoError(t, db.Model(&sale).Select("Name").Updates(Sale{BuyerID: 4, Name: "b"}).Error)
		db.requireOnShards(t)
		for _, row := range []*Sale{{ID: sale.ID, BuyerID: 3}, {ID: old.ID, BuyerID: 9}} {
			require.Len(t, db.statements(t, func(db *gorm.DB) error { return db.Save(row).Error }), 1)
		}
	})
}

func TestAnIDThatAHookHasSeenIsNeverReplaced(t *testing.T) {
	eachSales(t, func(t *testing.T, db app) {
		copying := func(s Sale, change func(*Sale)) *Sale {
			s.hook = func(s *Sale, _ *gorm.DB) {
				s.Name = fmt.Sprint(s.ID)
				change(s)
			}
			return &s
		}
		keep := func(*Sale) {}
		for _, change := range []func(*Sale){
			func(s *Sale) { s.BuyerID = 4 },
			func(s *Sale) { s.Buyer = &Buyer{ID: 4} },
		} {
			sale := copying(Sale{BuyerID: 3}, change)
			require.ErrorContains(t, db.Create(sale).Error, "snowflakeAfterHooks")
			require.Zero(t, sale.ID)
		}
		require.Zero(t, db.count(t, "sales")+db.count(t, "buyers"))

		for _, sale := range []*Sale{
			copying(Sale{BuyerID: 3}, func(s *Sale) { s.BuyerID += shards }),
			copying(Sale{BuyerID: 3, Buyer: &Buyer{ID: 4}}, keep),
			copying(Sale{Buyer: &Buyer{ID: 5}}, keep),
		} {
			require.NoError(t, db.Create(sale).Error)
			require.Equal(t, fmt.Sprint(sale.ID), sale.Name)
		}
		unsaved := copying(Sale{BuyerID: 3, Buyer: &Buyer{ID: 4}}, keep)
		require.NoError(t, db.Omit("Buyer").Create(unsaved).Error)
		require.Equal(t, fmt.Sprint(unsaved.ID), unsaved.Name)

		waiting := copying(Sale{BuyerID: 3, Buyer: &Buyer{}}, keep)
		require.NoError(t, db.Create(waiting).Error)
		require.Equal(t, "0", waiting.Name)

		late := LateCoupon{BuyerID: 3}
		require.NoError(t, db.Table("coupons").Create(&late).Error)
		require.EqualValues(t, 4, late.ID%shards)
		db.requireOnShards(t)
	})
}

// LateCoupon has a hook that moves it to another shard.
type LateCoupon struct {
	ID      ID `gorm:"snowflakeShard:BuyerID;snowflakeAfterHooks"`
	BuyerID int32
}

func (c *LateCoupon) BeforeCreate(*gorm.DB) error {
	c.BuyerID++
	return nil
}

func TestMapsWithoutAModelCannotGetAnIDOfAnyShard(t *testing.T) {
	eachSales(t, func(t *testing.T, known app) {
		fresh := startSales(t, known.raw)
		row := map[string]any{"buyer_id": 1}
		require.ErrorContains(t, fresh.Table("coupons").Create(row).Error, "WithModels")
		require.Equal(t, map[string]any{"buyer_id": 1}, row)
		require.Zero(t, known.count(t, "coupons"))

		require.NoError(t, known.Table("coupons").Create(row).Error)
		require.NoError(t, fresh.Table("coupons").Create(map[string]any{"id": 7, "buyer_id": 1}).Error)
		require.NoError(t, fresh.Table("buyers").Create(map[string]any{"name": "no integer"}).Error)
		require.Equal(t, 1, known.count(t, "buyers WHERE id > ?", int64(lowestSnowflake)))
		require.NoError(t, fresh.Model(&Coupon{}).Create(map[string]any{"buyer_id": 2}).Error)
		require.NoError(t, fresh.Table("coupons").Create(map[string]any{"buyer_id": 3}).Error)
		require.Equal(t, 4, known.count(t, "coupons"))
		known.requireOnShards(t)
	})
}

type keyed[Key any] struct {
	ID      ID `gorm:"snowflakeShard:OwnerID"`
	OwnerID Key
}

type Owned struct{ OwnerID int }

// shardedOnPaper returns a database that fills IDs and stores nothing.
func shardedOnPaper(t *testing.T, layout snowflake.Layout, options ...gormflake.Option) *gorm.DB {
	t.Helper()
	db := start(t, testdb.New(t, dialect.SQLite), append(options, gormflake.WithLayout(layout))...)
	return db.Table("rows").Session(&gorm.Session{DryRun: true})
}

func TestShardKeysOfEveryTypeAndSpelling(t *testing.T) {
	t.Parallel()
	source, err := snowflake.New(t.Context(), lease.NewMemory(), snowflake.WithLayout(shardedLayout(t)))
	require.NoError(t, err)
	defer source.Close()
	db := shardedOnPaper(t, shardedLayout(t), gormflake.WithSource("other", source))
	type Spaced struct {
		ID int64 `gorm:"primaryKey; SnowflakeShard: ownerId "`
		Owned
	}
	type Column struct {
		ID    uint64 `gorm:"snowflakeshard:BY_OWNER_ID"`
		Owned `gorm:"embeddedPrefix:by_"`
	}
	type Path struct {
		ID    *ID    `gorm:"snowflakeShard:Payer.OwnerID;snowflakeAfterHooks"`
		Payer *Owned `gorm:"embedded;embeddedPrefix:payer_"`
		Payee Owned  `gorm:"embedded;embeddedPrefix:payee_"`
	}
	type Based struct {
		gormflake.Model `gorm:"snowflakeShard:OwnerID"`
		OwnerID         uint
	}
	type Sourced struct {
		ID ID `gorm:"snowflake:other;snowflakeShard:OwnerID"`
		Owned
	}
	type Chained struct {
		Token int64 `gorm:"snowflakeShard:ID"`
		ID    ID    `gorm:"snowflakeShard:OwnerID"`
		Owned
	}
	for _, row := range []any{
		&keyed[int8]{OwnerID: 27}, &keyed[uint16]{OwnerID: 27}, &keyed[*int32]{OwnerID: ptr.To[int32](27)},
		&keyed[uint64]{OwnerID: math.MaxUint64 - 4}, &keyed[*ID]{OwnerID: ptr.To[ID](27)},
		&keyed[sql.NullInt64]{OwnerID: sql.NullInt64{Int64: 27, Valid: true}},
		&keyed[*sql.NullInt16]{OwnerID: &sql.NullInt16{Int16: 27, Valid: true}},
		&keyed[sql.Null[uint32]]{OwnerID: sql.Null[uint32]{V: 27, Valid: true}},
		&Spaced{Owned: Owned{27}}, &Column{Owned: Owned{27}}, &Path{Payer: &Owned{27}, Payee: Owned{1}},
		&Based{OwnerID: 27}, &Sourced{Owned: Owned{27}}, &Chained{Owned: Owned{27}},
	} {
		stmt := db.Create(row).Statement
		require.NoError(t, stmt.Error, "%T", row)
		for _, name := range []string{"ID", "Token"} {
			if f := stmt.Schema.LookUpField(name); f != nil {
				id := reflect.Indirect(f.ReflectValueOf(t.Context(), stmt.ReflectValue)).Convert(reflect.TypeFor[ID]())
				require.EqualValues(t, 27%shards, id.Int()%shards, "%T", row)
				require.Greater(t, id.Int(), int64(lowestSnowflake), "%T", row)
			}
		}
	}
	require.ErrorContains(t, db.Create(&Path{}).Error, "OwnerID is empty")
	require.ErrorContains(t, db.Create(&keyed[*sql.NullInt16]{}).Error, "OwnerID is empty")
}

func TestAShardTagThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	plain := sourceFunc(func(context.Context, []int64) error { return nil })
	db := shardedOnPaper(t, shardedLayout(t), gormflake.WithSource("plain", plain))
	type Unknown struct {
		ID ID `gorm:"snowflakeShard:Customer"`
		Owned
	}
	type Bare struct {
		ID      ID
		OwnerID int64 `gorm:"snowflakeShard"`
	}
	type Itself struct {
		ID ID `gorm:"snowflakeShard:ID"`
	}
	type Comma struct {
		ID ID `gorm:"primaryKey,snowflakeShard:OwnerID"`
	}
	type Sourced struct {
		ID ID `gorm:"snowflake:plain;snowflakeShard:OwnerID"`
		Owned
	}
	type ReadOnly struct {
		ID      ID  `gorm:"snowflakeShard:OwnerID"`
		OwnerID int `gorm:"->"`
	}
	type Backwards struct {
		ID      ID
		BuyerID ID `gorm:"snowflakeShard:ID"`
		Buyer   Buyer
	}
	for row, text := range map[any]string{
		&Unknown{}: `"Customer" is no field of Unknown`, &Bare{}: "names no field", &Itself{}: "before itself",
		&Comma{}: "semicolon", &Sourced{}: "no FillFor method", &ReadOnly{}: "not a column that Create writes",
		&Backwards{}: "a field that is not filled", &keyed[string]{}: "is a string", &keyed[float64]{}: "is a float64",
		&keyed[sql.NullString]{}: "is a sql.NullString",
	} {
		require.ErrorContains(t, db.Create(row).Error, text)
	}

	unsharded := shardedOnPaper(t, snowflake.Default())
	require.ErrorIs(t, unsharded.Create(&Coupon{BuyerID: 1}).Error, snowflake.ErrNoShardBits)
	require.ErrorIs(t, unsharded.Create(&Coupon{ID: 1, BuyerID: 1}).Error, snowflake.ErrNoShardBits)
	raw := testdb.New(t, dialect.SQLite)
	err := openGORM(t, raw.Engine, raw.DB).Use(gormflake.New(gormflake.WithModels(&Coupon{})))
	require.ErrorContains(t, err, "Coupon.ID: the tag snowflakeShard cannot work")
}
