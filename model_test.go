package gormflake_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

// Untouched stands for a model that cannot be edited.
type Untouched struct {
	gorm.Model
	Name string
}

func TestModelsThatOptIn(t *testing.T) {
	t.Parallel()
	type (
		Base     struct{ ID ID }
		Embedded struct{ Base }
		Behind   struct{ *Base }
		Standard struct{ gormflake.Model }
		Pointer  struct{ ID *ID }
		Signed   struct {
			ID int64 `gorm:"snowflake"`
		}
		Unsigned struct {
			ID uint64 `gorm:"primaryKey;autoIncrement:false;SnowFlake:True"`
		}
		Word struct {
			ID *uint `gorm:"snowflake"`
		}
		Renamed struct {
			Key ID `gorm:"primaryKey;column:id"`
		}
		Composite struct {
			Tenant ID `gorm:"primaryKey"`
			Serial ID `gorm:"primaryKey;column:id;snowflake"`
		}
		Beside struct {
			Name   string `gorm:"primaryKey;size:10"`
			Public int    `gorm:"snowflake;column:id"`
		}
	)
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := start(t, raw, gormflake.WithModels(&Untouched{}))
		var (
			embedded  Embedded
			behind    Behind
			standard  Standard
			pointer   Pointer
			signed    Signed
			unsigned  Unsigned
			word      Word
			renamed   Renamed
			composite Composite
			untouched Untouched
			beside    = Beside{Name: "n"}
		)
		models := []any{&embedded, &behind, &standard, &pointer, &signed, &unsigned, &word, &renamed, &composite,
			&untouched, &beside}
		require.NoError(t, db.AutoMigrate(models...))
		for _, model := range models {
			require.NoError(t, db.Create(model).Error, "%T", model)
		}
		for table, id := range map[string]any{
			"embeddeds": embedded.ID, "behinds": behind.ID, "standards": standard.ID, "pointers": *pointer.ID,
			"signeds": signed.ID, "unsigneds": unsigned.ID, "words": *word.ID, "renameds": renamed.Key,
			"composites": composite.Serial, "untoucheds": untouched.ID, "besides": beside.Public,
		} {
			db.requireRow(t, id, table)
		}
		require.Zero(t, composite.Tenant)
		require.Empty(t, db.ddl(t, models...))
		require.Empty(t, db.log.about(""))

		zero := ID(0)
		sharing := []Pointer{{ID: &zero}, {ID: &zero}}
		require.NoError(t, db.Create(sharing).Error)
		require.Less(t, *sharing[0].ID, *sharing[1].ID)
	})
}

// Plain fields are written by their addresses, so each must find its own and no neighbour's.
func TestFillingTouchesOnlyTheFilledFields(t *testing.T) {
	t.Parallel()
	type (
		Inner struct {
			Flag bool
			ID   ID
		}
		Far struct {
			Code uint64 `gorm:"snowflake"`
		}
		Row struct {
			Before int64
			Inner
			After int64
			*Far
		}
	)
	db := start(t, testdb.New(t, dialect.SQLite)).Session(&gorm.Session{DryRun: true})
	for name, argument := range map[string]func(*[2]Row) []any{
		"structs":  func(rows *[2]Row) []any { return []any{&rows[0], &rows[1]} },
		"array":    func(rows *[2]Row) []any { return []any{rows} },
		"slice":    func(rows *[2]Row) []any { return []any{rows[:]} },
		"pointers": func(rows *[2]Row) []any { return []any{&[]*Row{&rows[0], &rows[1]}} },
	} {
		rows := [2]Row{{Inner: Inner{ID: 7}}, {}}
		for _, value := range argument(&rows) {
			require.NoError(t, db.Create(value).Error, name)
		}
		require.Greater(t, rows[1].ID, ID(1<<53), name)
		require.Greater(t, rows[1].Code, rows[0].Code, name)
		require.Equal(t, [2]Row{{Inner: Inner{ID: 7}, Far: rows[0].Far},
			{Inner: Inner{ID: rows[1].ID}, Far: rows[1].Far}}, rows, name)
	}
}

func TestFieldsThatAreLeftAlone(t *testing.T) {
	t.Parallel()
	type Row struct {
		ID       ID `gorm:"snowflake:false"`
		Ref      ID
		ReadOnly ID `gorm:"->;snowflake"`
		Ignored  ID `gorm:"-;snowflake"`
		Omitted  ID `gorm:"snowflake"`
		OrderID  ID `gorm:"snowflake"`
		Order    *Order
	}
	db := start(t, testdb.New(t, dialect.SQLite), gormflake.WithModels(&Row{}))
	var row Row
	require.NoError(t, db.Session(&gorm.Session{DryRun: true}).Omit("Omitted").Create(&row).Error)
	require.Zero(t, row)
}

func TestBelongsToWrittenBackwardsStillFillsTheKey(t *testing.T) {
	t.Parallel()
	type (
		User struct{ ID ID }
		Post struct {
			ID     ID
			Writer ID
			User   *User `gorm:"foreignKey:ID;references:Writer"`
		}
	)
	db := start(t, testdb.New(t, dialect.SQLite), gormflake.WithModels(&Post{}))
	var user User
	require.NoError(t, db.Session(&gorm.Session{DryRun: true}).Create(&user).Error)
	require.NotZero(t, user.ID)
}

type Hooked struct {
	ID   ID
	Late ID                `gorm:"snowflakeAfterHooks"`
	Hook func(row *Hooked) `gorm:"-"`
}

func (h *Hooked) BeforeCreate(*gorm.DB) error {
	h.Hook(h)
	return nil
}

func TestTheModelsOwnHooks(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		var seen Hooked
		rows := []Hooked{
			{Hook: func(h *Hooked) { seen = *h }},
			{Hook: func(h *Hooked) { h.ID, h.Late = 5, 6 }},
			{ID: 9, Hook: func(h *Hooked) { h.ID = 0 }},
		}
		require.NoError(t, db.Create(rows).Error)
		require.Equal(t, []ID{rows[0].ID, 0}, []ID{seen.ID, seen.Late})
		require.Equal(t, 1, db.count(t, "hookeds WHERE id = 5 AND late = 6"))
		for _, row := range []Hooked{rows[0], rows[2]} {
			db.requireRow(t, row.ID, "hookeds WHERE late = ? AND late > id", row.Late)
		}

		clash := Hooked{Hook: func(h *Hooked) { h.ID = 5 }}
		require.Error(t, db.Create(&clash).Error)
		require.Equal(t, []ID{5, 0}, []ID{clash.ID, clash.Late})
	}, &Hooked{})
}

func TestWrongModelsNameTheFieldAndTheFix(t *testing.T) {
	t.Parallel()
	type (
		Narrow struct {
			ID int32 `gorm:"snowflake"`
		}
		Text struct {
			ID string `gorm:"snowflake"`
		}
		Misspelt struct {
			ID ID `gorm:"snowflake:flase"`
		}
		Empty struct {
			ID ID `gorm:"snowflake:"`
		}
		WrongKey struct {
			ID ID `gorm:"snowflakeAfterHook"`
		}
		WrongLate struct {
			ID ID `gorm:"snowflakeAfterHooks:yes"`
		}
	)
	raw := testdb.New(t, dialect.SQLite)
	invoices := gormflake.WithSource("invoices", &counter{})
	db := start(t, raw, invoices)
	for want, model := range map[string]any{
		"Narrow.ID: the type int32 cannot hold an ID: make it gormflake.SnowflakeID":               &Narrow{},
		"Text.ID: the type string cannot hold an ID":                                               &Text{},
		`Misspelt.ID: the tag names the source "flase", and the plugin has ["invoices"]: register`: &Misspelt{},
		`Empty.ID: the tag "snowflake:" has no value`:                                              &Empty{},
		`WrongKey.ID: the tag "snowflakeafterhook" is unknown`:                                     &WrongKey{},
		`WrongLate.ID: snowflakeAfterHooks cannot be "yes"`:                                        &WrongLate{},
	} {
		require.ErrorContains(t, db.Create(model).Error, want)
		require.ErrorContains(t,
			openGORM(t, raw.Engine, raw.DB).Use(gormflake.New(invoices, gormflake.WithModels(model))), want)
	}
}

func TestAKeyThatNoPluginFillsIsAnError(t *testing.T) {
	t.Parallel()
	type OptedOut struct {
		ID ID `gorm:"snowflake:false"`
	}
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		db := openGORM(t, raw.Engine, raw.DB)
		require.NoError(t, db.AutoMigrate(&Order{}, &OptedOut{}))
		for _, rows := range []any{&Order{}, []Order{{ID: 1}, {}}, map[string]any{"code": "a"}} {
			require.ErrorContains(t, db.Model(&Order{}).Create(rows).Error,
				"Order.ID: nothing fills this SnowflakeID: call db.Use(gormflake.New())")
		}
		require.Zero(t, raw.Int(t, "SELECT COUNT(*) FROM orders"))
		require.NoError(t, db.Create(&Order{ID: 1}).Error)
		require.NoError(t, db.Session(&gorm.Session{DryRun: true}).Create(&OptedOut{}).Error)
	})
}

type Bill struct {
	ID     ID
	Number int64 `gorm:"snowflake:bills"`
}

func TestABatchDrawsFromItsSourceOnce(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		numbers := &counter{}
		db := start(t, raw, gormflake.WithSource("bills", numbers))
		require.NoError(t, db.AutoMigrate(&Bill{}))
		bills := []Bill{{}, {Number: 70}, {}, {}}
		require.NoError(t, db.Create(bills).Error)
		require.EqualValues(t, 1, numbers.calls.Load())
		for i, number := range []int64{1, 70, 2, 3} {
			require.Equal(t, number, bills[i].Number)
			db.requireRow(t, bills[i].ID, "bills WHERE number = ?", number)
		}
	})
}

func TestASourceMayUseTheOnlyConnection(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		pool := raw.Connect(t, "")
		pool.SetMaxOpenConns(1)
		db := startOn(t, raw, pool,
			gormflake.WithSource("bills", sourceFunc(func(ctx context.Context, ids []int64) error {
				return pool.QueryRowContext(ctx, "SELECT 42").Scan(&ids[0])
			})))
		var bill Bill
		require.NoError(t, errors.Join(db.AutoMigrate(&bill), db.WithContext(bounded(t)).Create(&bill).Error))
		db.requireRow(t, bill.ID, "bills WHERE number = 42")
	})
}

func TestASourceThatFailsStopsTheCreate(t *testing.T) {
	t.Parallel()
	raw := testdb.New(t, dialect.SQLite)
	for want, source := range map[string]sourceFunc{
		"Bill.Number: cannot draw an ID: refused": func(_ context.Context, ids []int64) error {
			ids[0] = 1
			return errRefused
		},
		`the source "bills" gave the ID 0`: func(_ context.Context, ids []int64) error {
			ids[0] = 1
			return nil
		},
	} {
		db := start(t, raw, gormflake.WithSource("bills", source))
		require.NoError(t, db.AutoMigrate(&Bill{}))
		bills := make([]Bill, 2)
		require.ErrorContains(t, db.Create(bills).Error, want)
		require.Equal(t, make([]Bill, 2), bills)
		require.Zero(t, db.count(t, "bills"))
	}
}

func TestModelsThatDidNotOptInRunTheSameSQL(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		run := func(db app) ([]string, []Untouched) {
			rows := []Untouched{{Name: "a"}, {Name: "b"}}
			require.NoError(t, errors.Join(db.Migrator().DropTable(&Untouched{}), db.AutoMigrate(&Untouched{})))
			sent := db.statements(t, func(db *gorm.DB) error {
				return errors.Join(db.Clauses(doNothing).Create(rows).Error, db.Omit("ID").Create(&Untouched{}).Error,
					db.Model(&Untouched{}).Create(map[string]any{"name": "c"}).Error, db.Save(&rows[0]).Error)
			})
			bare := db.statements(t, func(db *gorm.DB) error {
				return db.Table("untoucheds").Create(map[string]any{"name": "d"}).Error
			})
			return append(sent, bare[len(bare)-1]), rows // without a model, the table is looked at first
		}
		want, _ := run(app{DB: openGORM(t, db.raw.Engine, db.raw.DB)})
		got, rows := run(db)
		require.Equal(t, want, got)
		require.Equal(t, []uint{1, 2}, []uint{rows[0].ID, rows[1].ID})
	})
}
