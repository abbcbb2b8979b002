package gormflake_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// Post has every kind of association, and counts the calls of its hooks.
type Post struct {
	ID        ID
	Name      string
	Code      *string `gorm:"unique"`
	Token     int64   `gorm:"snowflake"`
	BloggerID *ID
	Blogger   *Blogger
	Remarks   []Remark
	Labels    []Label `gorm:"many2many:post_labels"`

	before, after int
}

func (p *Post) BeforeCreate(*gorm.DB) error { p.before++; return nil }
func (p *Post) AfterCreate(*gorm.DB) error  { p.after++; return nil }

// Blogger is filled through WithModels.
type Blogger struct {
	ID   uint
	Name string
}

type Remark struct {
	ID     int64 `gorm:"primaryKey;autoIncrement:false;snowflake"`
	PostID ID
	Name   string
}

type Label struct {
	ID   ID
	Name string `gorm:"unique"`
}

var blogTables = []string{"posts", "bloggers", "remarks", "labels"}

// blog runs test on each engine, with the tables of Post at the stage prepared.
func blog(t *testing.T, test func(t *testing.T, raw *testdb.DB), engines ...dialect.Engine) {
	t.Helper()
	t.Parallel()
	testdb.Each(t, func(t *testing.T, raw *testdb.DB) {
		t.Parallel()
		key := map[dialect.Engine]string{
			dialect.SQLite: "integer PRIMARY KEY AUTOINCREMENT", dialect.Postgres: "bigserial PRIMARY KEY",
			dialect.MySQL: "bigint AUTO_INCREMENT PRIMARY KEY", dialect.MariaDB: "bigint AUTO_INCREMENT PRIMARY KEY",
		}[raw.Engine]
		labelKey := key
		switch raw.Engine {
		case dialect.Postgres:
			labelKey = "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
		case dialect.SQLite:
			raw.Run(t, "PRAGMA journal_mode = WAL")
		case dialect.MySQL, dialect.MariaDB:
		}
		raw.Run(t, "CREATE TABLE bloggers (id "+key+", name varchar(40))",
			"CREATE TABLE posts (id "+key+", name varchar(40), code varchar(40) UNIQUE, token bigint, "+
				"blogger_id bigint)",
			"CREATE TABLE remarks (id "+key+", name varchar(40), post_id bigint)",
			"CREATE TABLE labels (id "+labelKey+", name varchar(40) UNIQUE)",
			"CREATE TABLE post_labels (post_id bigint, label_id bigint, PRIMARY KEY (post_id, label_id))")
		layout := snowflake.Default()
		migrateBlog(t, raw, migrate.Request{Action: migrate.Prepare, Tables: blogTables, Layout: &layout})
		test(t, raw)
	}, engines...)
}

func switchTables(t *testing.T, raw *testdb.DB, tables ...string) {
	t.Helper()
	migrateBlog(t, raw, migrate.Request{Action: migrate.Switch, Tables: tables, Force: true})
}

func startBlog(t *testing.T, raw *testdb.DB) app {
	t.Helper()
	return start(t, raw, gormflake.WithModels(&Blogger{}))
}

// held is the key that a struct or map holds, and the table and name of its row.
type held struct {
	id          any
	table, name string
}

func heldBy(posts ...Post) (all []held) {
	for _, p := range posts {
		all = append(all, held{p.ID, "posts", p.Name})
	}
	return all
}

func heldByMaps(rows ...map[string]any) (all []held) {
	for _, row := range rows {
		all = append(all, held{row["id"], "posts", row["name"].(string)})
	}
	return all
}

// createPaths each create rows whose names start with n, and return the number that RowsAffected should have.
var createPaths = map[string]func(db *gorm.DB, n string) (*gorm.DB, int, []held){
	"one": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := Post{Name: n}
		db = db.Create(&p)
		if p.before != 1 || p.after != 1 || p.Token < lowestSnowflake {
			_ = db.AddError(fmt.Errorf("the hooks or the token are wrong in %+v", p))
		}
		return db, 1, heldBy(p)
	},
	"batch": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := []Post{{Name: n + "1"}, {Name: n + "2"}, {Name: n + "3"}}
		db = db.Create(&p)
		return db, 3, heldBy(p...)
	},
	"batches": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := []Post{{Name: n + "1"}, {Name: n + "2"}, {Name: n + "3"}}
		db = db.CreateInBatches(&p, 2)
		return db, 3, heldBy(p...)
	},
	"map": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		row := map[string]any{"name": n, "id": 0}
		db = db.Model(&Post{}).Create(row)
		return db, 1, heldByMaps(row)
	},
	"maps": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		rows := []map[string]any{{"name": n + "1"}, {"name": n + "2"}}
		db = db.Table("posts").Create(&rows)
		return db, 2, heldByMaps(rows...)
	},
	"save": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := []Post{{Name: n + "1"}, {Name: n + "2"}}
		db = db.Save(&p)
		return db, 2, heldBy(p...)
	},
	"first or create": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		var p Post
		db = db.FirstOrCreate(&p, Post{Name: n})
		return db, 1, heldBy(p)
	},
	"select": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := Post{Name: n}
		db = db.Select("Name").Create(&p)
		return db, 1, heldBy(p)
	},
	"omit": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := Post{ID: 1, Name: n}
		db = db.Omit("ID").Create(&p)
		return db, 1, heldBy(p)
	},
	"no auto-increment": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		r := []Remark{{Name: n + "1"}, {Name: n + "2"}}
		db = db.Create(&r)
		return db, 2, []held{{r[0].ID, "remarks", r[0].Name}, {r[1].ID, "remarks", r[1].Name}}
	},
	"do nothing": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := []Post{{Name: n + "1"}, {Name: "first", Code: ptr.To("first")}, {Name: n + "2", Code: &n}, {Name: n + "3"}}
		db = db.Clauses(clause.OnConflict{DoNothing: true}).Create(&p)
		return db, -1, heldBy(p...)
	},
	"ignore": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := []Post{{Name: "first", Code: ptr.To("first")}, {Name: n}}
		modifier := map[string]string{"mysql": "IGNORE", "sqlite": "OR IGNORE"}[db.Name()]
		if modifier == "" {
			db = db.Clauses(clause.OnConflict{DoNothing: true})
		}
		db = db.Clauses(clause.Insert{Modifier: modifier}).Create(&p)
		return db, 1, heldBy(p...)
	},
	"associations": func(db *gorm.DB, n string) (*gorm.DB, int, []held) {
		p := Post{Name: n, Blogger: &Blogger{Name: n}, Remarks: []Remark{{Name: n + "1"}, {Name: n + "2"}}}
		p.Labels = []Label{{Name: "first"}, {Name: n}}
		db = db.Create(&p)
		var stored Post
		_ = db.AddError(db.Session(&gorm.Session{NewDB: true}).Preload(clause.Associations).Take(&stored, p.ID).Error)
		if stored.Blogger == nil || len(stored.Remarks) != 2 || len(stored.Labels) != 2 {
			_ = db.AddError(fmt.Errorf("associations are missing from %+v", stored))
		}
		return db, 1, append(heldBy(p), held{p.Blogger.ID, "bloggers", n}, held{p.Remarks[1].ID, "remarks", n + "2"},
			held{p.Labels[0].ID, "labels", "first"}, held{p.Labels[1].ID, "labels", n})
	},
}

func createFirstRows(t *testing.T, raw *testdb.DB) {
	t.Helper()
	raw.Run(t, "INSERT INTO posts (name, code) VALUES ('first', 'first')", "INSERT INTO labels (name) VALUES ('first')")
}

// requirePath runs a create path, and checks that the new rows have snowflakes in just the given tables.
func requirePath(t *testing.T, raw *testdb.DB, db *gorm.DB, path, prefix string, switched map[string]bool) {
	t.Helper()
	result, affected, rows := createPaths[path](db, prefix+path)
	require.NoError(t, result.Error, path)
	if affected >= 0 {
		require.EqualValues(t, affected, result.RowsAffected, path)
	}
	for _, row := range rows {
		require.EqualValues(t, 1, raw.Int(t, "SELECT COUNT(*) FROM "+row.table+" WHERE name = ?", row.name), row)
		stored := raw.Int(t, "SELECT id FROM "+row.table+" WHERE name = ?", row.name)
		require.EqualValues(t, stored, row.id, row)
		require.Equal(t, switched[row.table] && row.name != "first", stored > lowestSnowflake, row)
	}
}

func TestEveryCreatePathBeforeAndAtTheSwitch(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		createFirstRows(t, raw)
		gen := startBlog(t, raw).plugin.Generator()
		// Each path has a plugin of its own, so that it is the one that meets the fence.
		apps := map[string]*gorm.DB{}
		for path := range createPaths {
			db := start(t, raw, gormflake.WithGenerator(gen), gormflake.WithModels(&Blogger{}))
			apps[path] = db.Session(&gorm.Session{PrepareStmt: len(apps)%2 == 0})
			requirePath(t, raw, apps[path], path, "dormant ", nil)
		}
		for _, db := range apps {
			requirePath(t, raw, db, "one", fmt.Sprintf("%p", db), nil)
		}
		switchTables(t, raw, "posts", "remarks")
		for path, db := range apps {
			requirePath(t, raw, db, path, "waking ", map[string]bool{"posts": true, "remarks": true})
			requirePath(t, raw, db, path, "awake ", map[string]bool{"posts": true, "remarks": true})
		}
	})
}

func TestDormantKeysFollowTheCountersStep(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		createFirstRows(t, raw)
		db := startOn(t, raw, raw.Connect(t, "auto_increment_increment=7&clientFoundRows=true"),
			gormflake.WithModels(&Blogger{}))
		for path := range createPaths {
			requirePath(t, raw, db.DB, path, "", nil)
		}
	}, mysqlFamily...)
}

func TestADormantInsertIsTheSameSQLAsWithoutThePlugin(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db, plain := startBlog(t, raw), app{DB: openGORM(t, raw.Engine, raw.DB)}
		dryRun := func(tx *gorm.DB) *gorm.DB { return tx.Create(&Blogger{Name: "a"}) }
		require.Equal(t, plain.ToSQL(dryRun), db.ToSQL(dryRun))

		create := func(tx *gorm.DB) error { return tx.Create(&[]Blogger{{Name: "a"}, {Name: "b"}}).Error }
		fewest := db.statements(t, create)
		for range 3 { // any one of them may read the stage again
			if sent := db.statements(t, create); len(sent) < len(fewest) {
				fewest = sent
			}
		}
		require.Equal(t, plain.statements(t, create), fewest)
	})
}

func TestAPreparedTableRefusesANewSnowflake(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		db := startBlog(t, raw)
		id, err := db.plugin.Next(context.Background())
		require.NoError(t, err)
		err = db.Create(&Post{ID: id, Blogger: &Blogger{}}).Error
		require.ErrorContains(t, err, "posts is prepared and not yet switched")
		require.ErrorContains(t, err, "gormflake migrate switch --dsn DSN posts")
		require.ErrorContains(t, db.Create(&Blogger{ID: uint(id)}).Error, "bloggers is prepared")
		require.Zero(t, db.count(t, "posts")+db.count(t, "bloggers"))

		mixed := []Post{{Name: "a"}, {ID: 500, Name: "small"}, {Name: "b"}}
		require.NoError(t, db.Create(&mixed).Error)
		for _, p := range mixed {
			require.EqualValues(t, raw.Int(t, "SELECT id FROM posts WHERE name = ?", p.Name), p.ID)
		}
		raw.Run(t, fmt.Sprintf("INSERT INTO bloggers VALUES (%d, 'stray')", id))
		require.NoError(t, db.Create(&Post{Blogger: &Blogger{ID: uint(id)}}).Error)

		switchTables(t, raw, "posts")
		require.NoError(t, db.Create(&Post{ID: id}).Error)
	})
}

func TestAFailureEmptiesADormantKey(t *testing.T) {
	blog(t, func(t *testing.T, raw *testdb.DB) {
		raw.Run(t, "DROP TABLE remarks")
		p := Post{Remarks: []Remark{{}}}
		require.Error(t, startBlog(t, raw).Create(&p).Error)
		require.Zero(t, p.ID)
	})
}

func migrateBlog(t *testing.T, raw *testdb.DB, request migrate.Request) {
	t.Helper()
	require.NoError(t, migrate.New(raw.DB).Run(t.Context(), request))
}
