// Package tablestate finds out whether a table takes snowflake IDs now: from its columns, its
// keys, its counter and its stage in the migration journal, and from whether its database has
// joined the ID space. It changes no table of the application, and does not import GORM.
package tablestate

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/dialect/catalog"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/snowflake"
)

// Table is a table on the caller's connection, and the generator whose IDs it would receive.
type Table struct {
	catalog.Table
	InTransaction bool
	Generator     *snowflake.Generator

	vitess bool // see Database.Place
}

// Column is a column that the caller fills.
type Column struct {
	Name          string
	Label         string // how an error names it, such as Order.ID
	SoleKey       bool   // it is the whole primary key
	OtherSource   bool   // its IDs do not come from the generator
	AutoIncrement bool   // the caller's own DDL gives it a counter, even in a new table
}

// State is what Check found. A ready table needs no further check.
type State struct {
	Ready   bool
	Warning string
}

// Check returns an error that names the remedy if the columns cannot take IDs.
// A missing table is neither ready nor an error, since the INSERT will report it.
func (t Table) Check(ctx context.Context, filled []Column) (State, error) {
	if len(filled) == 0 {
		return State{Ready: true}, nil
	}
	if t.InTransaction {
		if err := t.LockForWriting(ctx, filled[0].Name); err != nil {
			return State{}, err
		}
	}
	columns, err := t.Columns(ctx)
	if err != nil || len(columns) == 0 {
		return State{}, err
	}
	state := State{Ready: true}
	for _, c := range filled {
		stored := columns[strings.ToLower(c.Name)]
		err := t.checkType(c, stored)
		if err == nil && c.SoleKey && !c.OtherSource && !stored.Unreadable {
			state.Warning, err = t.checkKeys(ctx, c, stored)
		}
		if err != nil {
			return State{}, fmt.Errorf("gormflake: %s: %w", c.Label, err)
		}
	}
	return state, nil
}

func (t Table) remedy() string { return "run `gormflake migrate apply --dsn DSN " + t.Name + "`" }

func (t Table) checkType(c Column, stored catalog.Column) error {
	remedy := "run `gormflake migrate prepare --dsn DSN " + t.Name + "`, and `switch` once every writer " +
		"has gormflake; or, beside a writer that can never be changed, " + t.remedy()
	if stored.Narrow(t.Engine) {
		if !c.SoleKey {
			remedy = "change it to BIGINT (`gormflake migrate apply` widens only a single-column key)"
		}
		return fmt.Errorf("the column %s.%s is %s, too narrow for a 64-bit ID: %s", t.Name, c.Name, stored.Type, remedy)
	}
	if stored.GeneratedAlways {
		return fmt.Errorf("the column %s.%s is GENERATED ALWAYS, so it takes no ID: %s", t.Name, c.Name, remedy)
	}
	return nil
}

// checkKeys refuses a table that holds a key above the next ID and outside the legacy band.
func (t Table) checkKeys(ctx context.Context, c Column, stored catalog.Column) (warning string, err error) {
	lo, hi := t.Generator.Layout().Band()
	highest, err := t.Extreme(ctx, "MAX", c.Name, math.MaxInt64)
	if lo <= highest && highest <= hi {
		highest, err = t.Extreme(ctx, "MAX", c.Name, lo-1)
	}
	if err == nil {
		if err := t.Generator.CheckMax(ctx, highest); err != nil {
			return "", fmt.Errorf("new IDs would sort below rows of %s, and could collide with them: %s, "+
				"or use the layout and store that made those keys (%w)", t.Name, t.remedy(), err)
		}
		warning, err = t.checkCounter(ctx, c, stored)
	}
	if err != nil && t.Engine.HidesPrivileges() && ctx.Err() == nil { // a user may be allowed only to insert
		return "the table's keys could not be checked: " + err.Error(), nil
	}
	return warning, err
}

// checkCounter warns if a writer that relies on auto-increment could take the next snowflake.
func (t Table) checkCounter(ctx context.Context, c Column, stored catalog.Column) (warning string, err error) {
	if t.Engine.UsesSequences() {
		return "", nil
	}
	route, err := t.route(ctx)
	if err != nil {
		return "", err
	}
	if route.Sequence != "" {
		return t.checkSequence(ctx, route.Sequence)
	}
	band, _ := t.Generator.Layout().Band()
	counter, err := t.Counter(ctx, stored)
	if err != nil || counter >= band || counter == 0 && t.Engine.NeedsAutoIncrement() {
		return "", err
	}
	danger := ", so a writer that relies on auto-increment can collide with snowflake IDs: " + t.remedy()
	stage, err := t.stage(ctx)
	switch {
	case stage == journal.Enabled:
		return "the table has lost its legacy band" + danger + " again", nil
	case stage == journal.Prepared: // the fence stands, or the table would be dormant
		return "", nil
	case stage == journal.Switched && counter != 0:
		if fenced, err := t.Fenced(ctx, c.Name); fenced || err != nil {
			return "", err
		}
		return "the table has lost its fence, so a writer that relies on auto-increment can collide with " +
			"snowflake IDs: run `gormflake migrate switch --dsn DSN " + t.Name + "` again", nil
	case err != nil || counter == 0 || stage == journal.NoBand || stage == journal.Finished:
		return "", err
	case stage == journal.Legacy && c.AutoIncrement: // only a small key shows that the counter was ever used
		lowest, err := t.Extreme(ctx, "MIN", c.Name, math.MaxUint32)
		if lowest == 0 {
			return "", err
		}
	}
	return "the table has no legacy band" + danger + ", with --no-band if there is no such writer", nil
}

// Key is what the database says about a table's primary key, for a caller that has no model.
type Key struct {
	Column    string // empty unless the key is one 64-bit integer
	NoCounter bool   // a row without a key may be stored with 0
	// TakesSnowflakes says that the table is migrated or prepared, or that its newest key is a snowflake.
	TakesSnowflakes bool
	// Required says that every row must bring a key of its own, as in a table that was made for a SnowflakeID.
	Required bool
	// OtherIntegers says that the table has a column that could be a shard key.
	OtherIntegers bool
}

// KeyColumn returns the primary key, which has no name unless it is one integer column.
func (t Table) KeyColumn(ctx context.Context) (key catalog.Column, tableFound bool, err error) {
	key, columns, err := t.keyAndColumns(ctx)
	return key, len(columns) > 0, err
}

func (t Table) keyAndColumns(ctx context.Context) (key catalog.Column, columns map[string]catalog.Column, err error) {
	if t.InTransaction {
		_ = t.LockForWriting(ctx, "") // it fails for a view, which has no key
	}
	columns, err = t.Columns(ctx)
	var parts []catalog.Column
	for _, column := range columns {
		if column.Primary {
			parts = append(parts, column)
		}
	}
	if len(parts) == 1 && strings.Contains(parts[0].Type, "int") {
		key = parts[0]
	}
	return key, columns, err
}

// Key returns nil for a table that cannot be read, since the INSERT will say why.
// A key without a counter is left to the caller if isReference says that its values are another table's.
func (t Table) Key(ctx context.Context, isReference func(table, column string) bool) (*Key, error) {
	column, columns, _ := t.keyAndColumns(ctx)
	switch {
	case len(columns) == 0:
		return nil, nil
	case column.Name == "" || column.Narrow(t.Engine):
		return &Key{}, nil
	}
	key := &Key{Column: column.Name, NoCounter: t.Engine.NeedsAutoIncrement() && !column.AutoIncrement}
	for _, other := range columns {
		key.OtherIntegers = key.OtherIntegers || !other.Primary && strings.Contains(other.Type, "int")
	}
	stage, err := t.stage(ctx)
	if err != nil {
		return nil, err
	}
	key.TakesSnowflakes = stage == journal.Prepared || journal.TakesSnowflakes(stage)
	if key.TakesSnowflakes || stage != journal.Legacy || !isInteger(column) {
		return key, nil
	}
	if !column.HasCounter && isReference(t.Name, column.Name) {
		return key, nil
	}
	holds := t.holdsSnowflakes(ctx, column)
	if column.HasCounter && !holds {
		return key, nil
	}
	own, err := t.HasOwnValues(ctx, column)
	if err != nil {
		return nil, fmt.Errorf("cannot tell where the keys of %s come from: %w", t.Name, err)
	}
	key.TakesSnowflakes, key.Required = holds && !own, !column.HasCounter && !own
	return key, nil
}

// holdsSnowflakes reports whether the highest key is one that the generator could have issued.
// The counters of shards may be large, but stay well below today's snowflakes.
func (t Table) holdsSnowflakes(ctx context.Context, key catalog.Column) bool {
	if key.Unreadable {
		return false
	}
	layout := t.Generator.Layout()
	soon, _ := layout.Range(time.Now().Add(time.Minute), layout.End())
	if key.AutoIncrement { // it is above every key, and the catalog shows it without a look at the rows
		if counter, _ := t.Counter(ctx, key); 0 < counter && counter < soon/2 {
			return false
		}
	}
	highest, _ := t.Extreme(ctx, "MAX", key.Name, math.MaxInt64) // a user may be allowed only to insert
	return soon/2 < highest && highest < soon
}

var integerType = regexp.MustCompile(`^(unsigned )?(big ?)?int(eger|8)?\b`)

func isInteger(c catalog.Column) bool { return integerType.MatchString(c.Type) }

// IntegerColumn returns a column, which has no name unless it exists and is a 64-bit integer.
func (t Table) IntegerColumn(ctx context.Context, name string) catalog.Column {
	if t.InTransaction {
		_ = t.LockForWriting(ctx, "") // it fails for a view
	}
	columns, _ := t.Columns(ctx) // the caller's own statement will report a failure
	if c := columns[strings.ToLower(name)]; isInteger(c) && !c.Narrow(t.Engine) {
		return c
	}
	return catalog.Column{}
}
