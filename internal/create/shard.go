package create

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/snowflake"
)

// An ID tagged snowflakeShard is drawn as soon as its row's shard key is known, so that hooks see it. Hooks and
// belongs-to parents may still set or change that key, so settleShards has the last word, just before the INSERT.

// shardKey returns a row's shard key for f, or 0 if that is not a positive integer.
func (r *rows) shardKey(row int, f *model.Field) int64 { return toShardKey(r.value(row, f.ShardKey)) }

func toShardKey(value any) int64 {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.CanUint() && v.Uint() > math.MaxInt64 {
		return int64(v.Uint()&math.MaxInt64) | 1<<62 // only the lowest bits count
	}
	key, _ := toID(value)
	return max(key, 0)
}

// CheckShardBits refuses a model whose IDs should carry a shard, if the layout has no room for one.
func (cr *Creator) CheckShardBits(m *model.Model) error {
	for _, f := range m.Fields {
		if !f.IsSharded() {
			continue
		}
		if gen := cr.generatorOf(f); gen != nil && gen.Layout().ShardBits == 0 {
			return f.Wrap(fmt.Errorf("the tag snowflakeShard cannot work, since %w (it is %s): remove the tag, or "+
				"start the ID space with a layout that ends in shard=N, through WithLayout or `migrate --layout`",
				snowflake.ErrNoShardBits, gen.Layout()))
		}
	}
	return nil
}

// generatorOf returns nil if f's IDs come from a Source whose layout is not known.
func (cr *Creator) generatorOf(f *model.Field) *snowflake.Generator {
	if f.Source == nil {
		return cr.Generator
	}
	gen, _ := f.Source.(*snowflake.Generator)
	return gen
}

// misleads reports whether id carries a shard, and key, which may be 0 for none, is not of that shard.
func (cr *Creator) misleads(f *model.Field, id, key int64) bool {
	gen := cr.generatorOf(f)
	return gen != nil && (key == 0 || !cr.sameShard(f, id, key)) && gen.CarriesShard(id)
}

func (cr *Creator) sameShard(f *model.Field, a, b int64) bool {
	gen := cr.generatorOf(f)
	return a == b || gen != nil && (a^b)%shards(gen) == 0
}

func shards(gen *snowflake.Generator) int64 { return 1 << gen.Layout().ShardBits }

// comingKey returns the shard key with which a row is going to be stored, or 0 if that is not known yet.
func (c *Creation) comingKey(row int, f *model.Field) int64 {
	parentKey, waits := c.parentKey(row, f.ShardKey)
	if waits {
		return parentKey
	}
	return c.shardKey(row, f)
}

// parentKey reports whether GORM has yet to save a belongs-to parent of
// a row and copy its key to foreignKey. That key is 0 for a new parent.
func (c *Creation) parentKey(row int, foreignKey *model.Field) (key int64, waits bool) {
	if c.maps != nil || c.parentsSaved {
		return 0, false
	}
	for _, rel := range c.schema.Relationships.BelongsTo {
		for _, ref := range rel.References {
			if ref.ForeignKey.DBName != foreignKey.DBName {
				continue
			}
			parent := model.FieldValue(c.at(row), rel.Field)
			if !parent.IsValid() || parent.IsZero() || !c.sends(rel.Name) {
				continue
			}
			key, waits = 0, true // GORM lets the last of several relations win
			if v := model.FieldValue(parent, ref.PrimaryKey); v.IsValid() {
				key = toShardKey(v.Interface())
			}
		}
	}
	return key, waits
}

// takeBackMoved empties the IDs whose rows have been given a key of another shard since.
// One that a hook has seen cannot be replaced, because the hook may have copied it anywhere.
func (c *Creation) takeBackMoved(f *model.Field) error {
	for row, was := range c.drawnFor[f] {
		key := c.comingKey(row, f)
		if key == 0 || c.creator.sameShard(f, was, key) || c.drawnID(row, f) == 0 {
			continue
		}
		if c.hooked() && !f.AfterHooks {
			return fmt.Errorf("the shard key %s changed from %d to %d, of another shard, after the hooks were "+
				"shown an ID for the first: leave the key empty until it is final, or add the tag snowflakeAfterHooks",
				f.ShardKey.Name, was, key)
		}
		c.unfill(row, f)
	}
	return nil
}

// fillSharded is Fill for the rows whose shard key is known.
func (c *Creation) fillSharded(f *model.Field) error {
	if err := c.takeBackMoved(f); err != nil {
		return err
	}
	var wanting []int
	var keys []int64
	for row := range c.count {
		if !c.empty(row, f) {
			continue
		}
		if key := c.comingKey(row, f); key != 0 {
			wanting, keys = append(wanting, row), append(keys, key)
		} else if !c.hooked() {
			return nil // nothing needs the IDs yet, and drawn together they rise in the order of the rows
		}
	}
	if wanting == nil {
		return nil
	}
	ids, err := c.draw(f, len(keys), keys)
	if err != nil {
		return err
	}
	if c.drawnFor == nil {
		c.drawnFor = map[*model.Field][]int64{}
	}
	if c.drawnFor[f] == nil {
		c.drawnFor[f] = make([]int64, c.count)
	}
	for i, row := range wanting {
		if c.setIfEmpty(row, f, ids[i]) {
			c.drawn[f][row], c.drawnFor[f][row] = ids[i], keys[i]
		} else {
			c.repeats = true
		}
	}
	return nil
}

func (c *Creation) hooked() bool {
	return c.schema != nil && !c.stmt.SkipHooks && (c.schema.BeforeSave || c.schema.BeforeCreate)
}

// CheckShardKeys refuses the rows that need a shard key and have none. Until its parents
// are saved, a row may yet get its key from one of them, or from the plugin itself.
func (c *Creation) CheckShardKeys() error {
	for _, f := range c.Fields {
		if !f.IsSharded() {
			continue
		}
		sent := c.sends(f.ShardKey.DBName)
		for row := range c.count {
			preset := !c.empty(row, f) && c.drawnID(row, f) == 0
			_, waits := c.parentKey(row, f.ShardKey)
			switch {
			case c.namesTwice(row, f.ShardKey):
				return f.Wrap(fmt.Errorf("a map has the shard key twice, as %s and as %s: keep one",
					f.ShardKey.Name, f.ShardKey.DBName))
			case preset:
			case !sent:
				return f.Wrap(fmt.Errorf("the shard key %s is left out by Select or Omit, "+
					"so the row would be stored without it: write that column too", f.ShardKey.Name))
			case waits, !c.parentsSaved && c.filledField(f.ShardKey.DBName) != nil:
			case c.shardKey(row, f) == 0:
				return f.Wrap(c.errNoShardKey(row, f))
			}
		}
	}
	return nil
}

// namesTwice reports whether a map has f under both its names, of which GORM would take either.
func (r *rows) namesTwice(row int, f *model.Field) bool {
	if r.maps == nil || f.Name == f.DBName {
		return false
	}
	_, byName := r.maps[row][f.Name]
	_, byColumn := r.maps[row][f.DBName]
	return byName && byColumn
}

// sends reports whether Select and Omit let a column or an association be saved.
func (c *Creation) sends(name string) bool {
	if len(c.stmt.Selects)+len(c.stmt.Omits) == 0 {
		return true
	}
	columns, restricted := c.stmt.SelectAndOmitColumns(true, false)
	selected, named := columns[name]
	return selected || !named && !restricted
}

func (c *Creation) errNoShardKey(row int, f *model.Field) error {
	value, problem := c.value(row, f.ShardKey), "empty"
	if key, empty := toID(value); key < 0 {
		problem = fmt.Sprintf("negative (%d)", key)
	} else if !empty {
		problem = fmt.Sprintf("a %T that is no exact integer", value)
	}
	if c.count > 1 {
		problem += fmt.Sprintf(" in row #%d", row)
	}
	return fmt.Errorf("the shard key %s is %s, so the row has no shard: set it to a positive integer",
		f.ShardKey.Name, problem)
}

// settleShards makes every tagged ID agree with the shard key that is about to be stored beside it.
func (c *Creation) settleShards() error {
	for _, f := range c.Fields {
		if !f.IsSharded() {
			continue
		}
		if err := c.Fill(f); err != nil {
			return f.Wrap(err)
		}
		if err := c.checkPreset(f); err != nil {
			return f.Wrap(err)
		}
	}
	if err := c.SelectFilled(); err != nil {
		return err
	}
	return c.CheckShardKeys()
}

// checkPreset refuses an ID from the caller that would lead to another shard than its key does. An
// upsert may name a stored row by such an ID, as GORM does for associations, if that row keeps its shard.
func (c *Creation) checkPreset(f *model.Field) error {
	cr, stmt, sent := c.creator, c.stmt, c.sends(f.ShardKey.DBName)
	atOdds, moving := map[int64]int64{}, map[int64][]int64{} // IDs to their keys, and new keys to their IDs
	for row := range c.count {
		id, key := c.id(row, f), int64(0)
		if id == 0 || c.drawnID(row, f) != 0 {
			continue
		}
		if sent {
			key = c.shardKey(row, f)
		}
		if cr.misleads(f, id, key) {
			if !isUpsert(stmt) {
				return cr.errPreset(f, id, key)
			}
			atOdds[id] = key
		}
		if key := c.upsertedKey(row, f); key != 0 && cr.misleads(f, id, key) {
			moving[key] = append(moving[key], id)
		}
	}
	if len(atOdds)+len(moving) == 0 || stmt.DryRun || cr.MayBeMock {
		return nil
	}
	if err := cr.refuseNew(stmt, f, atOdds); err != nil {
		return err
	}
	for key, ids := range moving {
		for chunk := range slices.Chunk(ids, idsPerQuery) {
			if err := cr.refuseMove(stmt, f, key, withIDs(f, chunk)); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuseNew returns an error unless the IDs, each at odds with its key, are all stored already.
func (cr *Creator) refuseNew(stmt *gorm.Statement, f *model.Field, atOdds map[int64]int64) error {
	if err := lockBeforeReading(stmt, f); err != nil {
		return err
	}
	missing, err := model.TableOf(stmt).Missing(stmt.Context, f.DBName, slices.Sorted(maps.Keys(atOdds)))
	if err != nil || len(missing) == 0 {
		return err
	}
	return cr.errPreset(f, missing[0], atOdds[missing[0]])
}

func (cr *Creator) errPreset(f *model.Field, id, key int64) error {
	n := shards(cr.generatorOf(f))
	problem := "is empty, negative or left out"
	if key != 0 {
		problem = fmt.Sprintf("is %d, of shard %d", key, key%n)
	}
	return fmt.Errorf("the ID %d carries shard %d, and its shard key %s %s: "+
		"leave the ID empty, or draw it with NextFor and that key", id, id%n, f.ShardKey.Name, problem)
}
