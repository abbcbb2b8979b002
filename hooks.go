package gormflake

import (
	"errors"
	"fmt"

	"gorm.io/gorm"
)

// fillCallback is on every database that has the plugin.
const fillCallback = "gormflake:fill"

func hasCallbacks(db *gorm.DB) bool { return db.Callback().Create().Get(fillCallback) != nil }

// register places each callback before one of GORM's, since After puts a
// callback at the end of the whole chain.
func (p *Plugin) register(db *gorm.DB) error {
	const begin, commit = "gorm:begin_transaction", "gorm:commit_or_rollback_transaction"
	create, update := db.Callback().Create(), db.Callback().Update()
	var err error
	if create.Get(begin) != nil {
		err = create.Before(begin).Register("gormflake:before_transaction", p.beforeTransaction)
	}
	return errors.Join(err,
		create.Before("gorm:before_create").Register(fillCallback, p.fillBeforeHooks),
		create.Before("gorm:save_before_associations").Register("gormflake:fill_after_hooks", p.fillAfterHooks),
		create.Before("gorm:create").Register("gormflake:before_insert", p.beforeInsert),
		create.Before("gorm:save_after_associations").Register("gormflake:after_insert", p.afterInsert),
		create.After(commit).Register("gormflake:finish", p.finish),
		update.Before("gorm:save_before_associations").Register("gormflake:watch_associations", p.watchAssociations),
		update.After(commit).Register("gormflake:finish", p.finish),
	)
}

// beforeTransaction runs before the default transaction takes a connection,
// which a source or a join may need for itself.
func (p *Plugin) beforeTransaction(db *gorm.DB) {
	if len(p.sources) == 0 && !p.routed.Load() {
		return
	}
	if c := p.begin(db); c != nil {
		p.fill(db, c, func(f *field) bool { return f.source != nil && !f.afterHooks })
	}
}

func (p *Plugin) fillBeforeHooks(db *gorm.DB) {
	if c := p.begin(db); c != nil {
		p.fill(db, c, func(f *field) bool { return !f.afterHooks })
	}
}

// begin returns the creation of a Create, or nil if the plugin has no part in it.
func (p *Plugin) begin(db *gorm.DB) *creation {
	stmt := db.Statement
	if db.Error != nil || stmt.SQL.Len() > 0 { // Raw supplied the SQL
		return nil
	}
	if c := creationOf(stmt); c != nil {
		return c
	}
	m, err := p.modelOf(stmt)
	if fail(db, err) || m == nil {
		return nil
	}
	if len(m.fields) == 0 {
		p.watchAssociations(db)
		return creationOf(stmt)
	}
	r := rowsOf(stmt)
	if r.count == 0 || fail(db, r.validate()) {
		return nil
	}
	return p.open(r, m)
}

// watchAssociations gives a creation to a statement that fills nothing itself,
// so that its failure reaches the associations that it saved.
func (p *Plugin) watchAssociations(db *gorm.DB) {
	stmt := db.Statement
	if db.Error != nil || stmt.Schema == nil {
		return
	}
	if m, r := p.models.of(stmt.Schema), structRows(stmt, stmt.ReflectValue); r.holdAny(m.associations) {
		p.open(r, m)
	}
}

// open starts a creation, unless an association or the database cannot take the IDs.
func (p *Plugin) open(r rows, m *model) *creation {
	if r.holdAny(m.lossy) {
		fail(r.stmt.DB, m.lossErr)
		return nil
	}
	if fail(r.stmt.DB, p.admit(r.stmt)) {
		return nil
	}
	return newCreation(r, m)
}

func (p *Plugin) fill(db *gorm.DB, c *creation, due func(*field) bool) {
	for _, f := range c.fields {
		if !due(f) {
			continue
		}
		gen, err := p.running()
		if db.AddError(err) != nil {
			return
		}
		source := f.source
		if source == nil {
			source = gen
		}
		if err := c.fill(f, source); err != nil {
			fail(db, f.explain(err))
			return
		}
	}
}

// fillAfterHooks also fills what a hook has emptied, and is the last moment at
// which a refusal leaves nothing written.
func (p *Plugin) fillAfterHooks(db *gorm.DB) {
	c := creationOf(db.Statement)
	if c == nil || db.Error != nil {
		return
	}
	s := c.stmt.Schema
	hooked := s != nil && (s.BeforeCreate || s.BeforeSave)
	p.fill(db, c, func(f *field) bool { return f.afterHooks || hooked })
	if db.Error != nil || fail(db, c.selectFilled()) || len(c.fields) == 0 {
		return
	}
	if !db.DryRun && !p.standalone {
		_ = db.AddError(p.checkTable(c))
	}
}

func (p *Plugin) beforeInsert(db *gorm.DB) {
	stmt := db.Statement
	switch c := creationOf(stmt); {
	case c == nil || db.Error != nil || len(c.fields) == 0:
	case c.maps != nil || isUpsert(stmt) || stmt.Clauses["RETURNING"].Expression != nil:
		c.insertion = intercept(c)
	case db.DryRun || p.standalone: // a mock expects the SQL that it got before
	case len(stmt.Selects)+len(stmt.Omits) == 0: // these name the real schema's fields
		stmt.Schema = c.model.lean
	}
}

// afterInsert makes the rows hold their stored IDs before children refer to them.
func (p *Plugin) afterInsert(db *gorm.DB) {
	c := creationOf(db.Statement)
	if c == nil {
		if db.Statement.Schema == nil && db.Error == nil && !db.DryRun {
			p.warnOfChosenKey(db.Statement)
		}
		return
	}
	if c.stmt.Schema == c.model.lean {
		c.stmt.Schema = c.schema
	}
	if c.selects != nil {
		c.stmt.Selects = c.selects
	}
	if in := c.insertion; in != nil {
		c.insertion = nil
		in.release()
		if db.Error == nil && !db.DryRun && in.sent != nil {
			fail(db, in.settle(p.standalone))
		}
	}
	c.durable = db.Error == nil && !inTransaction(c.stmt)
}

// finish runs last, when the default transaction has ended.
func (p *Plugin) finish(db *gorm.DB) {
	c := creationOf(db.Statement)
	if c != nil {
		c.end()
		if c.parent != nil {
			c.parent.children = append(c.parent.children, c)
		}
	}
	switch {
	case db.Error != nil: // even a batch without a creation rolls back the earlier ones
		undo(append(p.batches.before(db.Statement), c))
	case c != nil:
		if c.stmt.Schema == nil && !db.DryRun {
			c.reportKeys()
		}
		if c.parent == nil {
			p.batches.add(c)
		}
	}
}

// fail ends the statement with err, and reports whether there was one.
func fail(db *gorm.DB, err error) bool {
	if err != nil {
		_ = db.AddError(fmt.Errorf("gormflake: %w", err))
	}
	return err != nil
}
