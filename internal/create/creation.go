package create

import (
	"errors"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/model"
)

// creationKey finds a Creation among its statement's clauses, which are cheaper to search than
// its settings. One with associations is a setting too, because GORM copies settings to the
// statements that save the associations.
const creationKey = "gormflake:creation"

// lastInsertIDKey is where GORM reports the new key to a map without a model.
const lastInsertIDKey = "@id"

// Creation is the plugin's state for one statement, from its first callback to its last.
type Creation struct {
	rows
	dormancy
	creator *Creator
	model   *model.Model
	Fields  []*model.Field // the model's filled fields, less any that Omit names
	// drawn has an ID for each row of a field that was filled. It is 0 where the caller set the field.
	drawn map[*model.Field][]int64
	// drawnFor has the shard keys for which those IDs were drawn.
	drawnFor map[*model.Field][]int64

	parent   *Creation   // saves these rows as an association
	children []*Creation // saved this one's associations
	insert   *insert     // while the INSERT of maps or of an upsert runs
	own      *ownTransaction

	schema       *schema.Schema // the statement's own, while the model's InsertSchema stands in
	selects      []string       // the statement's own, while a longer selection stands in
	omits        []string       // likewise
	parentsSaved bool           // GORM has saved the belongs-to parents, and copied their keys
	repeats      bool           // a row is in the batch twice
	completed    bool           // CompleteInsert has run
	committed    bool           // the rows were inserted outside a transaction, so they stay
}

// Build lets a Creation be stored as a clause. GORM never calls it.
func (*Creation) Build(clause.Builder) {}

// Of returns the statement's Creation, or nil if the plugin leaves it alone.
func Of(stmt *gorm.Statement) *Creation {
	if c, ok := stmt.Clauses[creationKey].Expression.(*Creation); ok && c.stmt == stmt {
		return c
	}
	return nil
}

// Fill gives IDs, drawn in one call, to the rows in which f is empty, unless f is a dormant key.
func (c *Creation) Fill(f *model.Field) error {
	if c.leaves(f) && c.settable() {
		return nil
	}
	if f.IsSharded() {
		return c.fillSharded(f)
	}
	wanted := c.countEmpty(f)
	if wanted == 0 {
		return nil
	}
	ids, err := c.draw(f, wanted, nil)
	if err != nil {
		return err
	}
	drawn := c.drawn[f]
	for i := 0; i < c.count && len(ids) > 0; i++ {
		if c.setIfEmpty(i, f, ids[0]) {
			drawn[i], ids = ids[0], ids[1:]
		}
	}
	c.repeats = c.repeats || len(ids) > 0 // a row that was counted twice took only one ID
	return nil
}

// draw returns n IDs for f, and makes room to note them. keys is nil unless f is sharded.
func (c *Creation) draw(f *model.Field, n int, keys []int64) (ids []int64, err error) {
	if !c.settable() {
		return nil, fmt.Errorf("the row was passed by value, so it cannot receive its ID: %w", gorm.ErrInvalidValue)
	}
	source := f.Source
	switch {
	case source == nil && c.watch != nil:
		source = c.watch
	case source == nil:
		source = c.creator.Generator
	}
	ids = make([]int64, n)
	filled, err := c.fillFromSequence(f, ids)
	switch {
	case filled || err != nil:
	case keys == nil:
		err = source.Fill(c.stmt.Context, ids)
	default:
		err = source.(model.ShardSource).FillFor(c.stmt.Context, ids, keys)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot draw an ID: %w", err)
	}
	if lowest := slices.Min(ids); lowest <= 0 {
		return nil, fmt.Errorf("the source %q gave the ID %d: a Source must fill in positive IDs", f.SourceName, lowest)
	}
	if c.drawn == nil {
		c.drawn = map[*model.Field][]int64{}
	}
	if c.drawn[f] == nil {
		c.drawn[f] = make([]int64, c.count)
	}
	return ids, nil
}

// drawnID returns the ID that a row was given, or 0 if it has one from the caller or a hook.
func (c *Creation) drawnID(row int, f *model.Field) int64 {
	if drawn := c.drawn[f]; drawn != nil && c.id(row, f) == drawn[row] {
		return drawn[row]
	}
	if c.given && f == c.key() && c.isLeft(row) {
		return c.id(row, f)
	}
	return 0
}

// unfill takes back the ID that a row was given, and returns it or 0.
func (c *Creation) unfill(row int, f *model.Field) int64 {
	id := c.drawnID(row, f)
	if id != 0 {
		c.set(row, f, 0)
		if c.maps != nil && f.IsKey() {
			delete(c.maps[row], lastInsertIDKey)
		}
	}
	return id
}

// filledField returns the filled field that is stored in a column, or nil.
func (c *Creation) filledField(column string) *model.Field {
	if i := slices.IndexFunc(c.Fields, func(f *model.Field) bool { return f.DBName == column }); i >= 0 {
		return c.Fields[i]
	}
	return nil
}

// SelectFilled makes Select and Omit agree with what was filled, so that no row
// holds an ID that the INSERT leaves out.
func (c *Creation) SelectFilled() error {
	stmt := c.stmt
	if len(stmt.Selects)+len(stmt.Omits) == 0 {
		return nil
	}
	columns, restricted := stmt.SelectAndOmitColumns(true, false)
	for _, f := range c.Fields {
		switch selected, named := columns[f.DBName]; {
		case selected:
		case c.leaves(f):
			if named || restricted { // GORM does not send it
				c.dropExplicit(f)
			}
		case named && c.watch != nil && f == c.key() && c.watch.Switched() && c.omits == nil:
			return c.stopOmitting(f)
		case named && f.PrimaryKey:
			return f.Wrap(errors.New("this key is filled, so Omit cannot leave it out: " +
				"drop the Omit, and zero the field to get a new ID"))
		case named:
			for row := range c.count {
				c.unfill(row, f)
			}
			c.Fields = slices.DeleteFunc(slices.Clone(c.Fields), func(other *model.Field) bool { return other == f })
		case restricted && (f.PrimaryKey || c.drawn[f] != nil):
			if c.selects == nil {
				c.selects = stmt.Selects
			}
			stmt.Selects = append(slices.Clip(stmt.Selects), f.DBName) // a session may share the slice
		}
	}
	return nil
}

// stopOmitting makes Omit of a key mean what it did before the table's switch: the rows get new keys.
func (c *Creation) stopOmitting(key *model.Field) error {
	stmt := c.stmt
	c.omits = stmt.Omits
	stmt.Omits = slices.DeleteFunc(slices.Clone(stmt.Omits), func(name string) bool {
		return name == key.Name || name == key.DBName
	})
	c.dropExplicit(key)
	if err := c.Fill(key); err != nil {
		return key.Wrap(err)
	}
	return c.SelectFilled()
}

// dropExplicit empties a field where the caller has set it.
func (c *Creation) dropExplicit(f *model.Field) {
	for row := 0; row < c.count && c.settable(); row++ {
		if c.drawnID(row, f) == 0 {
			c.set(row, f, 0)
		}
	}
}

// Insert runs the step that sends the INSERT. direct says that the step is GORM's own,
// so that nothing else can see or change the statement until it returns.
func (c *Creation) Insert(db *gorm.DB, step func(*gorm.DB), direct bool) {
	if c.insert != nil { // what PrepareInsert saw may have changed
		c.insert.restoreStatement()
		c.insert = nil
		c.dropReport()
	}
	c.completed = false
	if db.Error == nil {
		c.PrepareInsert(db, direct)
	}
	step(db)
	c.CompleteInsert(db, step, direct)
}

// PrepareInsert changes the statement so that GORM leaves the filled IDs as they are. Unless
// the step is direct, the INSERT is intercepted, because it may yet be made an upsert.
func (c *Creation) PrepareInsert(db *gorm.DB, direct bool) {
	c.parentsSaved = true
	if Fail(db, c.SelectFilled()) { // another plugin may have changed the selection
		return
	}
	if c.dormant && Fail(db, c.followStage()) { // saving the parents may have taken long
		return
	}
	sharded := c.model.IsSharded()
	if sharded && Fail(db, c.guardShards(db)) {
		return
	}
	if c.dormant && Fail(db, c.checkKeys()) {
		return
	}
	if sharded && Fail(db, c.settleShards()) {
		return
	}
	plain := !c.dormant || c.leaveKeys()
	switch stmt := c.stmt; {
	case len(c.Fields) == 0:
	case !direct || !plain || c.maps != nil || isUpsert(stmt) || stmt.Clauses["RETURNING"].Expression != nil:
		c.insert = intercept(c, db)
	case c.dormant || stmt.DryRun || c.creator.MayBeMock: // a mock expects the same SQL as without the plugin
	case len(stmt.Selects)+len(stmt.Omits) == 0: // Select and Omit need the fields of GORM's own schema
		stmt.Schema = c.model.InsertSchema
	}
}

// CompleteInsert restores the statement and, if the INSERT succeeded, gives the rows their stored IDs.
// If it met the fence, step runs again. A second call for the same INSERT does nothing.
func (c *Creation) CompleteInsert(db *gorm.DB, step func(*gorm.DB), direct bool) {
	if c.completed {
		return
	}
	c.completed = true
	if c.stmt.Schema == c.model.InsertSchema {
		c.stmt.Schema = c.schema
	}
	if c.selects != nil {
		c.stmt.Selects = c.selects
	}
	if c.omits != nil {
		c.stmt.Omits, c.omits = c.omits, nil
	}
	in := c.insert
	if in != nil {
		c.insert = nil
		in.restoreStatement()
	}
	c.refuseRerouted(db)
	if step != nil && c.metFence(db, in) {
		if in == nil {
			delete(c.stmt.Clauses, "RETURNING") // GORM added it
		}
		c.insertAgain(db, step, direct)
		return
	}
	if in != nil {
		in.resolveOnce()
	}
	c.refuseDragged(db, in)
	c.endTransaction(db)
	if c.reporting() {
		c.reportKeys(db, in)
	}
	c.committed = db.Error == nil && !model.InTransaction(c.stmt)
}

// Finish takes the Creation off its statement, which the caller may use again.
// After a failure it empties the IDs of the rows that were rolled back.
func (cr *Creator) Finish(db *gorm.DB) {
	stmt, c := db.Statement, Of(db.Statement)
	if c != nil {
		delete(stmt.Clauses, creationKey)
		if len(c.model.Associations) > 0 {
			stmt.Settings.Delete(creationKey)
		}
		if c.parent != nil {
			c.parent.children = append(c.parent.children, c)
		}
	}
	switch {
	case db.Error != nil: // even a batch without a Creation rolls back the earlier ones
		undo(append(cr.batches.before(stmt), c))
	case c != nil:
		if stmt.Schema == nil && !db.DryRun {
			c.reportLastInsertIDs()
		}
		if c.parent == nil {
			cr.batches.add(c)
		}
	}
}

// reportLastInsertIDs keeps code working that reads lastInsertIDKey, on the engines where GORM sets it.
func (c *Creation) reportLastInsertIDs() {
	if len(c.Fields) == 0 || !c.Fields[0].IsKey() || model.EngineOf(c.stmt.DB).UsesSequences() {
		return
	}
	for i, row := range c.maps {
		if id := c.id(i, c.Fields[0]); id != 0 {
			row[lastInsertIDKey] = id
		}
	}
}
