package create

import (
	"database/sql"
	"slices"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/tablestate"
	"github.com/gormflake/gormflake/internal/writers"
)

// dormancy is a Creation's part in the switch of its table. Until then the key is left to the database.
type dormancy struct {
	watch   *watch // nil if the key is filled whatever the stage
	dormant bool
	left    []int  // the rows of the INSERT whose keys the database is to give
	oneLeft [1]int // spares a single row an allocation
	given   bool   // the INSERT has run, so those keys count as drawn, and a failure empties them
	report  writers.Insert
}

// watch is a table's Watch under one spelling of its name.
type watch struct {
	*tablestate.Watch
	id      tableID
	checked atomic.Pointer[model.Model] // the latest to pass CheckTable, which spares most inserts a search
}

// Database returns what is known of one of the application's databases. pool is nil for the plugin's own.
func (cr *Creator) Database(pool *sql.DB) *tablestate.Database {
	if pool == nil {
		pool = cr.Pool
	}
	d, _ := cr.databases.LoadOrStore(pool, tablestate.NewDatabase(pool, cr.Generator))
	return d.(*tablestate.Database)
}

// Close ends the work in the background. It must come before the generator's.
func (cr *Creator) Close() {
	cr.Members.Close()
	for _, d := range cr.databases.Range {
		d.(*tablestate.Database).Close()
	}
}

func (cr *Creator) watchOf(stmt *gorm.Statement, id tableID) *watch {
	w, ok := cr.watches.Load(id)
	if !ok {
		if model.EngineOf(stmt.DB) == "" {
			return nil
		}
		shared := cr.Database(id.pool).Watch(cr.table(stmt), id.place)
		w, _ = cr.watches.LoadOrStore(id, &watch{Watch: shared, id: id})
	}
	return w.(*watch)
}

// key is the field that may be left to the database, if the Creation has a watch.
func (c *Creation) key() *model.Field { return c.model.Fields[0] }

func (c *Creation) leaves(f *model.Field) bool { return c.dormant && f == c.key() }

// FollowTable finds out who gives the key. It is called again after the hooks, which may change the table.
func (c *Creation) FollowTable() error {
	cr := c.creator
	if cr.MayBeMock || len(c.model.Fields) == 0 || !c.key().IsKey() {
		return nil
	}
	id, err := cr.locate(c.stmt)
	if err != nil || c.watch != nil && id == c.watch.id {
		return err
	}
	if c.watch = cr.watchOf(c.stmt, id); c.watch == nil {
		return nil
	}
	return c.followStage()
}

func (c *Creation) followStage() error {
	cr, stmt := c.creator, c.stmt
	// A dry run may have no database to ask.
	if c.watch.Due() && (!stmt.DryRun || c.watch.Dormant() || cr.Database(nil).HadPrepared()) {
		if err := c.watch.Read(stmt.Context, cr.table(stmt), c.key().DBName); err != nil {
			return c.key().Wrap(err)
		}
	}
	return c.adoptMode()
}

// adoptMode fills the key or takes it back, if the table's mode is no longer the Creation's.
func (c *Creation) adoptMode() error {
	was := c.dormant
	c.dormant = c.watch.Dormant()
	switch {
	case was && !c.dormant:
		c.left = nil
		if err := c.Fill(c.key()); err != nil {
			return c.key().Wrap(err)
		}
		return c.SelectFilled()
	case c.dormant && c.drawn[c.key()] != nil:
		for row := range c.count {
			c.unfill(row, c.key())
		}
	}
	return nil
}

// checkKeys finds the rows without a key, and refuses a snowflake that the caller or a hook has set.
func (c *Creation) checkKeys() error {
	key := c.key()
	var large []int64
	c.left = slices.Grow(c.oneLeft[:0], c.count)
	for row := range c.count {
		if c.empty(row, key) {
			c.left = append(c.left, row)
		} else if id := c.id(row, key); c.watch.Large(id) && !c.stmt.DryRun {
			large = append(large, id)
		}
	}
	var err error
	switch {
	case len(c.left) > 0 && c.watch.Dragged() && !c.stmt.DryRun:
		err = c.watch.CheckCounter(c.stmt.Context, c.creator.table(c.stmt), key.DBName)
	case large == nil:
		return nil
	}
	if err == nil && large != nil {
		err = c.watch.CheckLarge(c.stmt.Context, c.creator.table(c.stmt), key.DBName, large)
	}
	if err != nil {
		return key.Wrap(err)
	}
	return c.adoptMode()
}

// refuseDragged fails a dormant INSERT that got its keys from a counter among the snowflakes.
func (c *Creation) refuseDragged(db *gorm.DB, in *insert) {
	if !c.reporting() || db.Error != nil {
		return
	}
	key := c.key()
	i := slices.IndexFunc(c.left, func(row int) bool { return c.watch.AmongSnowflakes(c.id(row, key)) })
	if i < 0 {
		return
	}
	isNew := c.count == 1 && !isUpsert(c.stmt) && (in == nil || !in.upsert && !in.guessed)
	err := c.watch.RefuseDragged(c.stmt.Context, c.creator.table(c.stmt), key.DBName, c.id(c.left[i], key), isNew)
	if err != nil {
		Fail(db, key.Wrap(err))
	}
}

// leaveKeys begins a dormant INSERT, and reports whether GORM by itself would read the keys back rightly.
func (c *Creation) leaveKeys() (plain bool) {
	key := c.key()
	c.repeats = c.repeats || len(c.left) > 1 // only an upsert looks for them
	if !c.stmt.DryRun {
		c.report = c.watch.Begin()
	}
	consecutive := c.count == 1 || len(c.left) == c.count && c.watch.Step() == 1
	return len(c.left) == 0 || consecutive && key.HasDefaultValue && key.DefaultValueInterface == nil
}

func (c *Creation) isLeft(row int) bool {
	_, found := slices.BinarySearch(c.left, row)
	return found
}

// metFence reports whether the INSERT failed, or with IGNORE stored none of the rows that
// have no key, because the table was switched. in is nil unless the INSERT was intercepted.
func (c *Creation) metFence(db *gorm.DB, in *insert) bool {
	if len(c.left) == 0 || !c.reporting() || db.Error == nil && (in == nil || !in.ignoredAll()) {
		return false
	}
	return c.watch.MetFence(c.stmt.Context, c.creator.table(c.stmt), c.key().DBName, db.Error)
}

// reporting says that a dormant INSERT has begun, and its keys have yet to be reported.
func (c *Creation) reporting() bool { return c.report != (writers.Insert{}) }

// dropReport ends a dormant INSERT that stored no key of the database's.
func (c *Creation) dropReport() {
	if c.reporting() {
		c.watch.End(c.report, nil, 0)
		c.report = writers.Insert{}
	}
}

// insertAgain fills the keys and repeats the step that sends the INSERT, and no other, so no hook runs twice.
func (c *Creation) insertAgain(db *gorm.DB, step func(*gorm.DB), direct bool) {
	stmt, stored := c.stmt, db.RowsAffected
	if db.Error != nil {
		stored = 0
	}
	c.dropReport()
	db.Error, db.RowsAffected = nil, 0
	stmt.SQL.Reset()
	stmt.Vars = nil
	if stmt.Result != nil {
		*stmt.Result = *gorm.WithResult() // later versions of GORM keep the error there too
	}
	Fail(db, c.adoptMode())
	c.Insert(db, step, direct)
	db.RowsAffected += stored // IGNORE has let the rows through that had keys, and skips them now
	if stmt.Result != nil {
		stmt.Result.RowsAffected = db.RowsAffected
	}
}

// reportKeys ends a dormant INSERT.
func (c *Creation) reportKeys(db *gorm.DB, in *insert) {
	c.given = true
	keys, unknown := make([]int64, 0, c.count), 0
	for row := range c.count {
		if id := c.id(row, c.key()); id != 0 && db.Error == nil {
			keys = append(keys, id)
		}
	}
	switch {
	case db.Error != nil && (db.RowsAffected > 0 || tablestate.MayHaveStored(db.Error, model.InTransaction(c.stmt))):
		unknown = c.count
	case in != nil && in.guessed:
		unknown = len(c.left)
	case db.Error == nil:
		unknown = min(c.count-len(keys), int(db.RowsAffected))
	}
	c.watch.End(c.report, keys, unknown)
}
