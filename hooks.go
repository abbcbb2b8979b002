package gormflake

import (
	"errors"
	"reflect"
	"runtime"
	"strings"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/create"
	"github.com/gormflake/gormflake/internal/model"
)

// fillCallback is on every database that has the plugin.
const fillCallback = "gormflake:fill"

// insertCallback is the step that sends the INSERT.
const insertCallback = "gorm:create"

func hasCallbacks(db *gorm.DB) bool { return db.Callback().Create().Get(fillCallback) != nil }

// register adds the callbacks in the order in which they run. Each is placed before one of
// GORM's, since After puts a callback at the end of the whole chain.
func (p *Plugin) register(db *gorm.DB) error {
	const begin, commit = "gorm:begin_transaction", "gorm:commit_or_rollback_transaction"
	const saveParents, saveChildren = "gorm:save_before_associations", "gorm:save_after_associations"
	const moveCallback, roundedCallback = "gormflake:notice_move", "gormflake:refuse_rounded"
	onCreate, onUpdate := db.Callback().Create(), db.Callback().Update()
	var err error
	if onCreate.Get(begin) != nil {
		err = onCreate.Before(begin).Register("gormflake:before_transaction", p.beforeTransaction)
	}
	if model.EngineOf(db).RebuildsToAlter() && !p.creator.MayBeMock {
		err = errors.Join(err, db.Callback().Raw().Before("gorm:raw").Register("gormflake:keep_counter", keepCounter))
	}
	if step := onCreate.Get(insertCallback); step != nil {
		// An unsupported engine's driver may have a step of its own, which no interception reaches.
		direct := isGORMs(step) || model.EngineOf(db) == ""
		err = errors.Join(err, onCreate.Replace(insertCallback, insertStep{step, direct}.run))
	}
	return errors.Join(err,
		db.Callback().Raw().Before("gorm:raw").Register(moveCallback, p.creator.NoticeMove),
		db.Callback().Row().Before("gorm:row").Register(moveCallback, p.creator.NoticeMove),
		db.Callback().Row().Before("gorm:row").Register("gormflake:name_keyspace", p.creator.NameKeyspace),
		onCreate.Before("gorm:before_create").Register(fillCallback, p.fillBeforeHooks),
		onCreate.Before(saveParents).Register(roundedCallback, p.creator.RefuseRounded),
		onCreate.Before(saveParents).Register("gormflake:fill_after_hooks", p.fillAfterHooks),
		onCreate.Before(insertCallback).Register("gormflake:before_insert", p.beforeInsert),
		onCreate.Before(saveChildren).Register("gormflake:after_insert", p.afterInsert),
		onCreate.After(commit).Register("gormflake:finish", p.creator.Finish),
		onUpdate.Before(saveParents).Register(roundedCallback, p.creator.RefuseRounded),
		// An update fills nothing itself, but it can create associations.
		onUpdate.Before(saveParents).Register("gormflake:watch_associations", p.creator.WatchAssociations),
		onUpdate.Before("gorm:update").Register("gormflake:refuse_shard_move", p.creator.RefuseShardMove),
		onUpdate.After(commit).Register("gormflake:finish", p.creator.Finish),
		db.Callback().Query().Before("gorm:query").Register(roundedCallback, p.creator.RefuseRoundedConditions),
		db.Callback().Delete().Before("gorm:before_delete").Register(roundedCallback, p.creator.RefuseRounded),
	)
}

// beforeTransaction does the work that may need a connection of its own, before GORM's default
// transaction takes one: drawing from a Source, and joining a dbresolver source to the ID space.
// The table's stage is best read here too, where that takes no lock and starts no snapshot.
func (p *Plugin) beforeTransaction(db *gorm.DB) {
	p.fill(db, p.creator.Begin(db), func(f *model.Field) bool { return f.Source != nil && !f.AfterHooks })
}

// fillBeforeHooks lets the model's BeforeSave and BeforeCreate see the IDs.
func (p *Plugin) fillBeforeHooks(db *gorm.DB) {
	p.fill(db, p.creator.Begin(db), func(f *model.Field) bool { return !f.AfterHooks })
}

// fillAfterHooks fills the fields that wait for the hooks, and any that a hook has emptied. It
// then checks the table, since this is the last moment at which a refusal leaves nothing written.
func (p *Plugin) fillAfterHooks(db *gorm.DB) {
	c, s := create.Of(db.Statement), db.Statement.Schema
	if c == nil || db.Error != nil || create.Fail(db, c.CheckText()) || create.Fail(db, c.FollowTable()) {
		return
	}
	hooked := s != nil && (s.BeforeCreate || s.BeforeSave)
	p.fill(db, c, func(f *model.Field) bool { return f.AfterHooks || hooked || f.IsSharded() })
	if db.Error == nil {
		create.Fail(db, c.SelectFilled())
	}
	if db.Error == nil {
		create.Fail(db, c.CheckShardKeys())
	}
	if db.Error == nil {
		_ = db.AddError(c.CheckTable())
	}
}

// insertStep wraps GORM's INSERT, because no callback can be sure to stay next to it. It keeps GORM from
// replacing the IDs with what it takes for the database's, and makes the rows hold their stored IDs before
// children refer to them. If the INSERT left the keys to the database and met the fence, it runs again.
type insertStep struct {
	wrapped func(*gorm.DB)
	direct  bool // no other plugin's code is inside
}

func (s insertStep) run(db *gorm.DB) {
	if c := create.Of(db.Statement); c != nil {
		c.Insert(db, s.wrapped, s.direct)
	} else {
		s.wrapped(db)
	}
}

func codeOf(step func(*gorm.DB)) uintptr { return reflect.ValueOf(step).Pointer() }

func isGORMs(step func(*gorm.DB)) bool {
	return strings.HasPrefix(runtime.FuncForPC(codeOf(step)).Name(), "gorm.io/gorm/callbacks.")
}

// beforeInsert and afterInsert do the work of insertStep where a later plugin may have replaced it.
func (p *Plugin) beforeInsert(db *gorm.DB) {
	c := create.Of(db.Statement)
	if c != nil && db.Error == nil && codeOf(db.Callback().Create().Get(insertCallback)) != insertStepCode {
		c.PrepareInsert(db, false)
	}
}

var insertStepCode = codeOf(insertStep{}.run)

func (p *Plugin) afterInsert(db *gorm.DB) {
	if c := create.Of(db.Statement); c != nil {
		c.CompleteInsert(db, db.Callback().Create().Get(insertCallback), false)
	} else if db.Statement.Schema == nil && db.Error != nil {
		p.creator.ForgetRefusedKey(db)
	} else if db.Statement.Schema == nil && !db.DryRun {
		p.creator.WarnOfChosenKey(db.Statement)
	}
}

// fill fills the fields that are due, each from its Source or else from the generator. c may be nil.
func (p *Plugin) fill(db *gorm.DB, c *create.Creation, due func(*model.Field) bool) {
	if c == nil {
		return
	}
	for _, f := range c.Fields {
		if !due(f) {
			continue
		}
		if _, err := p.running(); db.AddError(err) != nil {
			return
		}
		if err := c.Fill(f); err != nil {
			create.Fail(db, f.Wrap(err))
			return
		}
	}
}
