// Package create carries one GORM Create through: it fills the rows, rewrites an upsert, reads the
// stored IDs back, and empties them after a failure. It changes only the statement and the
// caller's rows, and queries on the statement's connection. The root's hooks.go orders the steps.
package create

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/tablestate"
	"github.com/gormflake/gormflake/snowflake"
)

// Creator is what the Creates of one plugin share. Set its fields before the first.
type Creator struct {
	Models    *model.Registry
	Generator *snowflake.Generator
	Logger    *slog.Logger
	// MayBeMock goes with the memory store. A mock expects no query but the application's own.
	MayBeMock bool
	Pool      *sql.DB     // the plugin's own database
	Routed    atomic.Bool // dbresolver may send a statement to another
	Members   tablestate.Members

	moving    atomic.Bool // the application has sent USE, or set the search_path
	events    sync.Map    // the set of tableEvents that have happened
	keys      sync.Map    // tableID to tableKey
	watches   sync.Map    // tableID to *watch
	databases sync.Map    // *sql.DB to *tablestate.Database
	batches   batches
}

type tableID struct {
	name, expr string
	pool       *sql.DB // with dbresolver, one name is a table in each source
	place      string  // likewise in each database or schema, once the application moves between them
}

// tableEvent is something that happens once for a table: a model passes its check, or a warning is logged.
type tableEvent struct {
	tableID
	checked *model.Model
	warning string
}

// Fail ends the statement with err, and reports whether there was one.
func Fail(db *gorm.DB, err error) bool {
	if err != nil {
		_ = db.AddError(fmt.Errorf("gormflake: %w", err))
	}
	return err != nil
}

// Begin returns the Creation of a Create, or nil if the plugin has no part in it.
func (cr *Creator) Begin(db *gorm.DB) *Creation {
	stmt := db.Statement
	if db.Error != nil || stmt.SQL.Len() > 0 { // Raw supplied the SQL
		return nil
	}
	if c := Of(stmt); c != nil {
		return c
	}
	m, err := cr.modelOf(stmt)
	if Fail(db, err) || m == nil {
		return nil
	}
	if len(m.Fields) == 0 {
		cr.WatchAssociations(db)
	} else if r := rowsOf(stmt); r.count > 0 && !Fail(db, r.validate()) && !Fail(db, cr.open(r, m)) {
		Fail(db, Of(stmt).FollowTable())
	}
	return Of(stmt)
}

// WatchAssociations gives a Creation to a statement that fills nothing itself,
// so that its failure empties the IDs of the associations that it saved.
func (cr *Creator) WatchAssociations(db *gorm.DB) {
	stmt := db.Statement
	if db.Error != nil || stmt.Schema == nil {
		return
	}
	m, r := cr.Models.Of(stmt.Schema), structRows(stmt, stmt.ReflectValue)
	if r.holdAny(m.Associations) {
		Fail(db, cr.open(r, m))
	}
}

// open attaches a Creation to the rows' statement, unless an association or the database cannot take the IDs.
func (cr *Creator) open(r rows, m *model.Model) error {
	if r.holdAny(m.Lossy) {
		return m.LossErr
	}
	if err := cr.CheckShardBits(m); err != nil {
		return err
	}
	if err := cr.joinSource(r.stmt); err != nil {
		return err
	}
	stmt := r.stmt
	c := &Creation{rows: r, creator: cr, model: m, Fields: m.Fields, schema: stmt.Schema}
	stmt.Clauses[creationKey] = clause.Clause{Expression: c}
	if _, upsert := stmt.Clauses["ON CONFLICT"]; upsert { // GORM saves every association with an upsert
		inherited, _ := stmt.Settings.Load(creationKey)
		c.parent, _ = inherited.(*Creation)
	}
	if len(m.Associations) > 0 {
		stmt.Settings.Store(creationKey, c)
	}
	return nil
}

// joinSource joins one of dbresolver's further sources to the ID space. That
// cannot be done at the start, because only a write tells a source from a replica.
func (cr *Creator) joinSource(stmt *gorm.Statement) error {
	pool, inTransaction := cr.routedPool(stmt), model.InTransaction(stmt)
	if pool == nil || stmt.DryRun || cr.MayBeMock {
		return nil
	}
	if inTransaction && model.EngineOf(stmt.DB).SingleWriter() { // the join's write could fail the transaction
		return nil
	}
	err := cr.Members.Await(stmt.Context, cr.Generator, pool, inTransaction)
	if err == nil || errors.Is(stmt.Context.Err(), err) {
		return err
	}
	return fmt.Errorf("the dbresolver source that holds %s cannot join the ID space: %w", stmt.Table, err)
}

// routedPool returns the statement's database, if that is not the plugin's own.
func (cr *Creator) routedPool(stmt *gorm.Statement) *sql.DB {
	if cr.Routed.Load() {
		if pool, _ := stmt.DB.DB(); pool != cr.Pool {
			return pool
		}
	}
	return nil
}

func (cr *Creator) tableID(stmt *gorm.Statement) tableID {
	name, expr := model.TargetOf(stmt)
	return tableID{name: name, expr: expr, pool: cr.routedPool(stmt)}
}

// unplaced returns the statement's table on the statement's own connection.
func (cr *Creator) unplaced(stmt *gorm.Statement) tablestate.Table {
	inTransaction := model.InTransaction(stmt)
	return tablestate.Table{Table: model.TableOf(stmt), InTransaction: inTransaction, Generator: cr.Generator}
}

func (cr *Creator) table(stmt *gorm.Statement) tablestate.Table {
	t := cr.unplaced(stmt)
	if stmt.DryRun || cr.MayBeMock {
		return t
	}
	return cr.Database(cr.routedPool(stmt)).Place(stmt.Context, t)
}

// CheckTable refuses a table that cannot take the IDs, each time until it can. Two first inserts
// may both check, because the holder of a lock between them could be waiting for a connection.
func (c *Creation) CheckTable() error {
	cr, stmt := c.creator, c.stmt
	if len(c.Fields) == 0 || stmt.DryRun || cr.MayBeMock {
		return nil
	}
	if c.dormant && c.schema != nil && len(c.schema.Relationships.BelongsTo) > 0 { // they are saved before the INSERT
		if err := c.checkKeys(); err != nil {
			return fmt.Errorf("gormflake: %w", err)
		}
	}
	if c.watch != nil && c.watch.checked.Load() == c.model {
		return nil
	}
	id := tableEvent{tableID: cr.tableID(stmt), checked: c.model}
	if c.watch != nil {
		id.tableID = c.watch.id
	}
	if _, ready := cr.events.Load(id); ready || model.EngineOf(stmt.DB) == "" {
		if c.watch != nil {
			c.watch.checked.Store(c.model)
		}
		return nil
	}
	var columns []tablestate.Column
	for _, f := range c.model.Fields {
		if c.watch != nil && f == c.key() && c.watch.WasPrepared() {
			continue
		}
		columns = append(columns, tablestate.Column{
			Name: f.DBName, Label: f.Label(), SoleKey: f.IsKey() && len(f.Schema.PrimaryFields) == 1,
			OtherSource: f.Source != nil, AutoIncrement: f.AutoIncrement && !f.IsSnowflakeID,
		})
	}
	state, err := cr.table(stmt).Check(stmt.Context, columns)
	if state.Warning != "" {
		cr.warnOnce(stmt, state.Warning)
	}
	if !state.Ready {
		return err
	}
	if c.watch != nil {
		err = c.watch.Settle(stmt.Context, cr.table(stmt), c.key().DBName)
		if err == nil {
			err = c.adoptMode()
		}
		if err != nil {
			return fmt.Errorf("gormflake: %w", err)
		}
	}
	cr.events.Store(id, true)
	return nil
}

func (cr *Creator) warnOnce(stmt *gorm.Statement, text string) {
	table := tableID{name: model.TableOf(stmt).Name, pool: cr.routedPool(stmt)}
	_, logged := cr.events.LoadOrStore(tableEvent{tableID: table, warning: text}, true)
	if !logged {
		cr.Logger.WarnContext(stmt.Context, "gormflake: "+text, "table", table.name)
	}
}
