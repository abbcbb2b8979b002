//go:build unix

package proof

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormflake/gormflake"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
)

// role is how a writer uses the tables sales, items and events, in the tests of the switch.
type role string

const (
	oldCode   role = "old code"     // knows nothing of gormflake
	seller    role = "seller"       // single rows, batches, associations and slow transactions, through GORM
	sqlSeller role = "database/sql" // single rows and transactions, through package sqlid
	announcer role = "announcer"    // the only writer of events, which a poller follows
	straggler role = "straggler"    // begins a transaction, and inserts in it only when it is told to stop
)

// receipt is a writer's record of a row that the database confirmed.
type receipt struct {
	Shard       int
	Table, Note string // no two rows have the same note
	ID, SaleID  int64
	Hooks       *hooks // nil without GORM
}

// hooks counts the calls of a model's hooks.
type hooks struct{ Saving, Creating, Created int }

func (h *hooks) BeforeSave(*gorm.DB) error   { h.Saving++; return nil }
func (h *hooks) BeforeCreate(*gorm.DB) error { h.Creating++; return nil }
func (h *hooks) AfterCreate(*gorm.DB) error  { h.Created++; return nil }

type (
	sale struct {
		ID    gormflake.SnowflakeID
		Note  string
		Items []item
		hooks `gorm:"-"`
	}
	item struct {
		ID, SaleID gormflake.SnowflakeID
		Note       string
		hooks      `gorm:"-"`
	}
	event struct {
		ID    gormflake.SnowflakeID
		Note  string
		hooks `gorm:"-"`
	}
)

// sell writes to random shards until stop is closed.
func (w *writer) sell(ctx context.Context, stop <-chan struct{}) error {
	var tills []*till
	var gen *snowflake.Generator // the first shard's, which the others share
	for shard, source := range w.Shards {
		pool, err := sql.Open(w.Driver, source)
		if err != nil {
			return err
		}
		t := &till{shard: shard, engine: w.Engine, pool: pool}
		tills = append(tills, t)
		switch w.Role {
		case oldCode:
		case sqlSeller:
			if gen == nil {
				if gen, err = w.generator(ctx, pool); err != nil {
					return err
				}
				defer gen.Close()
			}
			if t.keys, err = sqlid.New(ctx, pool, gen); err != nil {
				return err
			}
			defer t.keys.Close()
		default:
			plugin := gormflake.New()
			if gen != nil {
				plugin = gormflake.New(gormflake.WithGenerator(gen))
			}
			if err := t.use(plugin); err != nil {
				return err
			}
			defer plugin.Close()
			gen = plugin.Generator()
		}
	}
	if w.Role == straggler {
		return errors.Join(report(tills[0].sellOne()), report(tills[0].straggle(stop)))
	}
	for {
		t := tills[rand.IntN(len(tills))]
		ways := map[role][]func() ([]receipt, error){
			oldCode:   {t.sellTheOldWay},
			seller:    {t.sellOne, t.sellBatch, t.sellWithItems, t.sellSlowly},
			sqlSeller: {t.sellWithoutGORM, t.sellWithoutGORMInATransaction},
			announcer: {t.announce},
		}[w.Role]
		if err := report(ways[rand.IntN(len(ways))]()); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (t *till) use(plugin *gormflake.Plugin) (err error) {
	t.db, err = gorm.Open(testdb.Dialector(t.engine, t.pool), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	return t.db.Use(plugin)
}

func report(receipts []receipt, failure error) error {
	if failure != nil {
		_, err := fmt.Printf("%s %s %q\n", failed, time.Now().Format(time.StampMilli), failure)
		return err
	}
	text, err := json.Marshal(receipts)
	if err == nil {
		_, err = fmt.Printf("%s %s\n", sold, text)
	}
	return err
}

// switchSQL is what differs between the engines.
type switchSQL struct {
	// The column arrived rises in the order of insertion, with the help of a trigger where it has no default.
	key, arrived, trigger string
	takeSnapshot          string
	option, oldOption     string // for the driver, in all writers and in old code
}

var mysqlSwitch = switchSQL{
	key: "INT AUTO_INCREMENT PRIMARY KEY", arrived: "BIGINT UNSIGNED DEFAULT (UUID_SHORT())",
	takeSnapshot: "SELECT COUNT(*) FROM shelves",
}

var switchOn = map[dialect.Engine]switchSQL{
	dialect.MySQL: mysqlSwitch, dialect.MariaDB: mysqlSwitch,
	dialect.Postgres: {
		key: "SERIAL PRIMARY KEY", arrived: "BIGSERIAL", takeSnapshot: "SELECT COUNT(*) FROM shelves",
		// A prepared statement that returns the key fails once when that is widened, as the runbook says.
		oldOption: "&default_query_exec_mode=simple_protocol",
	},
	dialect.SQLite: {
		key: "INTEGER PRIMARY KEY AUTOINCREMENT", arrived: "INTEGER UNIQUE", option: "&_journal_mode=WAL",
		trigger: "CREATE TRIGGER %[1]s_arrived AFTER INSERT ON %[1]s BEGIN " +
			"UPDATE %[1]s SET arrived = (SELECT COALESCE(MAX(arrived), 0) + 1 FROM %[1]s) WHERE id = NEW.id; END",
		takeSnapshot: "SELECT 1", // a transaction that has read cannot write after another has
	},
}
