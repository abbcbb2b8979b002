package gormflake_test

import (
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

type Author struct {
	ID       ID
	Name     string
	AgencyID *ID
	Agency   *Agency
	Profile  Profile `gorm:"foreignKey:ID"`
	Passport *Passport
	MentorID *ID
	Pupils   []Author  `gorm:"foreignKey:MentorID"`
	Friends  []*Author `gorm:"many2many:friendships"`
	Topics   []*Topic  `gorm:"many2many:author_topics"`
	Clubs    []Club    `gorm:"many2many:seats"`
	Photos   []Photo   `gorm:"polymorphic:Owner"`
}

type Agency struct {
	ID   ID
	Name string `gorm:"size:40;unique"`
}

// Profile shares its owner's key.
type Profile struct {
	ID  ID
	Bio string
}

type Passport struct {
	ID       ID
	AuthorID ID
}

// Topic's tag is inherited by its join table.
type Topic struct {
	ID   int64  `gorm:"snowflake;autoIncrement:false"`
	Name string `gorm:"size:40;unique"`
}

type Club struct {
	ID   ID
	Name string
}

// Seat is a join model with a key of its own.
type Seat struct {
	ID       ID
	AuthorID ID `gorm:"uniqueIndex:one_seat"`
	ClubID   ID `gorm:"uniqueIndex:one_seat"`
}

type Photo struct {
	ID        ID
	OwnerID   ID
	OwnerType string
}

// requireLoads checks that the database gives back what author holds.
func requireLoads(t *testing.T, db app, author *Author) {
	t.Helper()
	var loaded Author
	query := db.Preload("Agency").Preload("Profile").Preload("Passport")
	for _, name := range []string{"Pupils", "Friends", "Topics", "Clubs", "Photos"} {
		query = query.Preload(name, func(db *gorm.DB) *gorm.DB { return db.Order("id") })
	}
	require.NoError(t, query.First(&loaded, author.ID).Error)
	require.Greater(t, author.ID, ID(lowestSnowflake))
	require.Equal(t, []any{author.AgencyID, author.Agency, author.Profile, author.Passport},
		[]any{loaded.AgencyID, loaded.Agency, loaded.Profile, loaded.Passport})
	require.ElementsMatch(t, author.Pupils, loaded.Pupils)
	require.ElementsMatch(t, author.Friends, loaded.Friends)
	require.ElementsMatch(t, author.Topics, loaded.Topics)
	require.ElementsMatch(t, author.Clubs, loaded.Clubs)
	require.ElementsMatch(t, author.Photos, loaded.Photos)
}

func TestAssociations(t *testing.T) {
	each(t, func(t *testing.T, db app) {
		models := []any{&Agency{}, &Author{}, &Profile{}, &Passport{}, &Topic{}, &Club{}, &Photo{}}
		require.NoError(t, errors.Join(db.SetupJoinTable(&Author{}, "Clubs", &Seat{}), db.AutoMigrate(models...)))
		require.Empty(t, db.ddl(t, models...))
		ann := &Author{
			Name: "ann", Agency: &Agency{Name: "north"}, Profile: Profile{Bio: "bio"}, Passport: &Passport{},
			Pupils: []Author{{Name: "pupil"}}, Friends: []*Author{{Name: "friend"}},
			Topics: []*Topic{{Name: "go"}, {Name: "sql"}},
			Clubs:  []Club{{Name: "chess"}}, Photos: []Photo{{}, {}},
		}

		t.Run("of every kind", func(t *testing.T) {
			require.NoError(t, db.Create(ann).Error)
			requireLoads(t, db, ann)
			require.Equal(t, ann.ID, ann.Profile.ID)
			for _, table := range []string{"agencies", "authors", "passports", "topics", "clubs", "seats", "photos"} {
				require.Zero(t, db.count(t, table+" WHERE id < ?", lowestSnowflake), table)
			}
			require.NoError(t, db.Save(ann).Error)
			requireLoads(t, db, ann)
			require.Equal(t, 1, db.count(t, "seats"))
		})

		t.Run("that are stored already", func(t *testing.T) {
			bob := &Author{Agency: &Agency{Name: "north"}, Topics: []*Topic{{Name: "zig"}, {Name: "go"}, ann.Topics[1]}}
			require.NoError(t, db.Create(bob).Error)
			requireLoads(t, db, bob)
			require.Equal(t, ann.Agency.ID, *bob.AgencyID)
			require.Equal(t, ann.Topics[0], bob.Topics[1])
		})

		t.Run("shared by a batch", func(t *testing.T) {
			for name, session := range map[string]gorm.Session{"default": {}, "full": {FullSaveAssociations: true}} {
				agency, topic := &Agency{Name: name}, &Topic{Name: name}
				authors := []*Author{{Agency: agency, Topics: []*Topic{topic}},
					{Agency: agency, Topics: []*Topic{topic}}}
				require.NoError(t, db.Session(&session).Create(authors).Error)
				requireLoads(t, db, authors[0])
				requireLoads(t, db, authors[1])
			}
		})

		t.Run("in Association mode", func(t *testing.T) {
			eve := &Author{Name: "eve"}
			require.NoError(t, db.Create(eve).Error)
			photo, topic, agency := Photo{}, Topic{Name: "go"}, Agency{Name: "south"}
			require.NoError(t, errors.Join(
				db.Model(eve).Association("Photos").Append(&photo),
				db.Model(eve).Association("Topics").Append(&topic, &Topic{Name: "c"}),
				db.Model(eve).Association("Clubs").Replace([]Club{{Name: "golf"}}),
				db.Model(eve).Association("Agency").Append(&agency),
				db.Model(eve).Association("Passport").Replace(&Passport{}),
			))
			requireLoads(t, db, eve)
			require.Equal(t, []any{eve.Photos[0], *ann.Topics[0], *eve.Agency}, []any{photo, topic, agency})
		})

		t.Run("whose keys are never filled", func(t *testing.T) {
			dry := db.Session(&gorm.Session{DryRun: true})
			profile, passport := Profile{}, Passport{}
			require.NoError(t, errors.Join(dry.Create(&profile).Error, dry.Create(&passport).Error))
			require.Zero(t, profile.ID)
			require.Zero(t, passport.AuthorID)
		})
	})
}

// Reference is a child whose foreign key has the type T.
type Reference[T any] struct {
	ID      ID
	OwnerID T
}

type Owner[K ~int64, T any] struct {
	ID    K             `gorm:"snowflake"`
	Child *Reference[T] `gorm:"foreignKey:OwnerID"`
}

// copiedKey returns an owner's ID, and what its child's foreign key became.
func copiedKey[K ~int64, T any](t *testing.T, db app) (key K, foreignKey T, err error) {
	dry := db.Session(&gorm.Session{DryRun: true})
	require.NoError(t, dry.Create(&Owner[K, T]{}).Error, "without the child, nothing is copied")
	owner := Owner[K, T]{Child: &Reference[T]{}}
	err = dry.Create(&owner).Error
	require.Equal(t, err, dry.Save(&Owner[K, T]{ID: 1, Child: &Reference[T]{}}).Error)
	return owner.ID, owner.Child.OwnerID, err
}

func requireCopied[K ~int64, T any](t *testing.T, db app, format string) {
	t.Helper()
	key, foreignKey, err := copiedKey[K, T](t, db)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf(format, key), fmt.Sprint(foreignKey))
}

func requireRefused[K ~int64, T any](t *testing.T, db app) {
	t.Helper()
	_, _, err := copiedKey[K, T](t, db)
	require.ErrorContains(t, err, ".OwnerID: GORM cannot copy ")
}

func TestAForeignKeyHoldsTheWholeIDOrIsRefused(t *testing.T) {
	t.Parallel()
	db := start(t, testdb.New(t, dialect.SQLite))
	requireCopied[ID, uint64](t, db, "%d")
	requireCopied[ID, sql.NullInt64](t, db, "{%d true}")
	requireCopied[int64, ID](t, db, "%d")
	requireCopied[int64, string](t, db, "%d")
	requireRefused[ID, string](t, db)
	requireRefused[int64, *string](t, db)
	requireRefused[ID, *int32](t, db)
	requireRefused[int64, float64](t, db)
}

func TestModelsAreFirstMetConcurrently(t *testing.T) {
	t.Parallel()
	raw, gen := testdb.New(t, dialect.SQLite), memoryGenerator(t)
	for range 20 {
		db := start(t, raw,
			gormflake.WithGenerator(gen)).Session(&gorm.Session{DryRun: true, SkipDefaultTransaction: true})
		var group sync.WaitGroup
		for _, row := range []any{&Sign{}, &Sign{}, &Shop{}, &Brand{}, &PlainRefused{}, &Order{}} {
			group.Go(func() { assert.NoError(t, db.Session(&gorm.Session{SkipHooks: true}).Create(row).Error) })
		}
		group.Go(func() { assert.NoError(t, db.Table("shops").Create(map[string]any{"x": 1}).Error) })
		group.Wait()
	}
}
