package gormflake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/create"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/internal/tablestate"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
	"github.com/gormflake/gormflake/snowflake"
)

var errNotRegistered = errors.New("gormflake: the plugin is not registered: call db.Use first, and check its error")

// Plugin fills the IDs of the rows that GORM creates in one database. Once
// registered, it is safe for concurrent use.
type Plugin struct {
	config
	lifecycle sync.Mutex // orders Initialize and Close
	generator atomic.Pointer[snowflake.Generator]
	closed    atomic.Bool
	creator   create.Creator
}

// New returns a plugin to register with [gorm.DB.Use].
func New(options ...Option) *Plugin {
	p := &Plugin{config: config{logger: slog.Default(), sources: map[string]model.Source{}}}
	for _, option := range options {
		option(&p.config)
	}
	p.creator.Logger = p.logger
	p.creator.MayBeMock = p.shared != nil && reflect.TypeOf(p.shared.Store()) == reflect.TypeOf(lease.NewMemory())
	return p
}

// Name implements [gorm.Plugin].
func (p *Plugin) Name() string { return "gormflake" }

// Initialize implements [gorm.Plugin]. It leases a worker from the database, or
// joins the database to the space of a shared generator, in 25 seconds at most.
func (p *Plugin) Initialize(db *gorm.DB) error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if err := p.attach(db); err != nil {
		return fmt.Errorf("gormflake: %w", err)
	}
	return nil
}

// attach registers the callbacks on db, and starts the plugin the first time. It is called again
// for dbresolver's sources and replicas, which are opened with a copy of the application's plugins.
func (p *Plugin) attach(db *gorm.DB) error {
	if p.closed.Load() {
		return errors.New("the plugin is closed: make another with New")
	}
	own := db
	if resolving := resolverDB(db); resolving != nil {
		own = resolving
		p.creator.Routed.Store(true)
	}
	if p.Generator() == nil {
		if err := p.start(own); err != nil {
			return err
		}
	} else if p.isOtherDatabase(db) {
		return errors.New("this plugin serves a database already: " +
			"give each database its own, and share the IDs with WithGenerator")
	}
	if hasCallbacks(db) {
		return nil
	}
	p.creator.Routed.Store(true)
	return p.register(db)
}

// isOtherDatabase tells a second application database from one that dbresolver opened for the first.
func (p *Plugin) isOtherDatabase(db *gorm.DB) bool {
	first := p.creator.Models.DB
	return db.Config == first.Config && !hasCallbacks(db) ||
		reflect.ValueOf(db.Plugins).Pointer() != reflect.ValueOf(first.Plugins).Pointer()
}

// resolverDB returns the database on which dbresolver was registered, or nil.
// It reads the exported field by name so as not to import the package.
func resolverDB(db *gorm.DB) (resolving *gorm.DB) {
	for _, plugin := range db.Plugins {
		v := reflect.Indirect(reflect.ValueOf(plugin))
		if plugin.Name() == "gorm:db_resolver" && v.Kind() == reflect.Struct {
			if field := v.FieldByName("DB"); field.IsValid() {
				resolving, _ = reflect.TypeAssert[*gorm.DB](field)
			}
		}
	}
	return resolving
}

func (p *Plugin) start(db *gorm.DB) error {
	switch {
	case p.err != nil:
		return p.err
	case p.shared != nil && p.layout != nil && p.layout.String() != p.shared.Layout().String():
		return fmt.Errorf("WithLayout asks for %s and the generator has %s: leave WithLayout out",
			p.layout, p.shared.Layout())
	}
	p.creator.Models = &model.Registry{DB: db, IDType: idType, Sources: p.sources}
	listed, err := p.creator.Models.List(p.listed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(db.Statement.Context, tablestate.JoinTimeout)
	defer cancel()
	gen, err := p.openGenerator(ctx, db)
	if err != nil {
		return err
	}
	p.creator.Generator = gen
	if engine := model.EngineOf(db); engine != "" && !p.creator.MayBeMock {
		p.creator.Database(nil).Start(ctx, p.creator.Pool, engine)
	}
	p.generator.Store(gen)
	for _, m := range listed {
		if err := p.creator.CheckShardBits(m); err != nil {
			return errors.Join(err, p.stop())
		}
	}
	if err := p.register(db); err != nil {
		return errors.Join(err, p.stop())
	}
	return nil
}

func (p *Plugin) openGenerator(ctx context.Context, db *gorm.DB) (*snowflake.Generator, error) {
	if p.creator.MayBeMock {
		return p.shared, nil
	}
	pool, err := db.DB()
	if err != nil {
		return nil, fmt.Errorf("GORM's connection pool does not reveal its *sql.DB: "+
			"give it a GetDBConn method: %w", err)
	}
	p.creator.Pool = pool
	var store lease.Store
	switch {
	case p.keyspace != nil:
		store, err = sqllease.InKeyspace(ctx, pool, *p.keyspace)
	case p.shared == nil:
		store, err = sqllease.New(ctx, pool)
	}
	if err != nil {
		return nil, err
	}
	if p.shared != nil {
		return p.shared, tablestate.Join(ctx, p.shared, pool)
	}
	options := []snowflake.Option{snowflake.WithLogger(p.logger)}
	if p.layout != nil {
		options = append(options, snowflake.WithLayout(*p.layout))
	}
	gen, err := snowflake.New(ctx, store, options...)
	if errors.Is(err, snowflake.ErrNotHome) {
		err = fmt.Errorf("%w (make a generator on the home's store, and pass it to gormflake.WithGenerator)", err)
	}
	if err == nil && p.keyspace != nil { // an unsharded keyspace must not start leases of its own later
		if err := tablestate.Join(ctx, gen, pool); err != nil && !errors.Is(err, dialect.ErrNoLeaseKeyspace) {
			return nil, errors.Join(err, gen.Close())
		}
	}
	return gen, err
}

// Generator returns the generator, for its layout and figures or to share it.
// It is nil until the plugin is registered.
func (p *Plugin) Generator() *snowflake.Generator { return p.generator.Load() }

func (p *Plugin) running() (*snowflake.Generator, error) {
	gen := p.generator.Load()
	switch {
	case p.closed.Load():
		return nil, fmt.Errorf("gormflake: Close was called on the plugin: %w", snowflake.ErrClosed)
	case gen == nil:
		return nil, errNotRegistered
	}
	return gen, nil
}

// Next returns an ID ahead of an insert. A row that is given it keeps it.
func (p *Plugin) Next(ctx context.Context) (SnowflakeID, error) {
	gen, err := p.running()
	if err != nil {
		return 0, err
	}
	id, err := gen.Next(ctx)
	return SnowflakeID(id), err
}

// NextFor is [Plugin.Next] for a row whose ID is tagged snowflakeShard. key is that row's shard key.
func (p *Plugin) NextFor(ctx context.Context, key int64) (SnowflakeID, error) {
	gen, err := p.running()
	if err != nil {
		return 0, err
	}
	id, err := gen.NextFor(ctx, key)
	return SnowflakeID(id), err
}

// CarriesShard reports whether the ID of a row tagged snowflakeShard leads to that row's shard.
// It is false for a key that a counter gave, whose row may be on any shard.
func (p *Plugin) CarriesShard(id SnowflakeID) bool {
	gen := p.generator.Load()
	return gen != nil && gen.CarriesShard(int64(id))
}

// CreatedBetween returns a scope that selects the rows whose primary key was
// issued at or after from and before to. A zero time leaves that end open.
//
// A legacy key holds no time. Rows from before a migration count as made just
// after the layout's epoch, and rows in the legacy band are never selected.
func (p *Plugin) CreatedBetween(from, to time.Time) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB {
		gen := p.generator.Load()
		if gen == nil {
			_ = db.AddError(errNotRegistered)
			return db
		}
		end := to
		if end.IsZero() {
			end = gen.Layout().End()
		}
		lo, hi := gen.Layout().Range(from, end)
		key := clause.PrimaryColumn
		return db.Where(clause.And(clause.Gte{Column: key, Value: lo}, clause.Lt{Column: key, Value: hi}))
	}
}

// Close stops filling IDs and hands the lease back, unless the generator came
// from [WithGenerator]. It is optional: renewal also stops when the *sql.DB is
// closed. Further calls do nothing.
func (p *Plugin) Close() error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	return p.stop()
}

func (p *Plugin) stop() error {
	p.closed.Store(true)
	p.creator.Close()
	if gen := p.generator.Load(); gen != nil && gen != p.shared {
		return gen.Close()
	}
	return nil
}
