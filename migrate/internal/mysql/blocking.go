package mysql

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

var typeName = regexp.MustCompile(`^(\w+)(\(\d+\))?`)

// WideType implements engine.Engine. It keeps the sign, and a width that ZEROFILL shows.
func (*Engine) WideType(c *schema.Column) string {
	if c.Wide {
		return c.Type
	}
	if strings.Contains(c.Type, "zerofill") {
		return typeName.ReplaceAllString(c.Type, "bigint$2")
	}
	return typeName.ReplaceAllString(c.Type, "bigint")
}

// Bounds implements engine.Engine.
func (*Engine) Bounds(integerType string) (lo, hi int64) {
	var c schema.Column
	c.SetInteger(cmp.Or(integerBits[strings.TrimRight(typeName.FindString(integerType), "(0123456789)")], 64), strings.Contains(integerType, "unsigned"))
	return c.Min, c.Max
}

// TiesWidths implements engine.Engine.
func (*Engine) TiesWidths() bool { return true }

// PlanBlocking implements engine.Engine. Neither end of a foreign key can change
// alone, so the keys are dropped and added again, under a lock that keeps orphans out.
func (e *Engine) PlanBlocking(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	p := new(engine.Proposal)
	var drops, changes, adds []string
	locked := g.Names()
	keys := g.ForeignKeys()
	for _, fk := range keys {
		for _, name := range []schema.Name{fk.Table, fk.Parent} {
			if !slices.Contains(locked, name) && g.Catalog.Table(name) != nil {
				locked = append(locked, name)
			}
		}
	}
	for _, name := range locked {
		t := g.Catalog.Table(name)
		var drop, change, add []string
		for _, fk := range keys {
			if fk.Table != name {
				continue
			}
			owed, clauses, err := e.dropForeignKey(ctx, *fk)
			if err != nil {
				return nil, err
			}
			for _, clause := range clauses {
				if !slices.Contains(drop, clause) {
					drop = append(drop, clause)
				}
			}
			p.Drops, add = append(p.Drops, owed), append(add, "ADD "+owed.Definition)
		}
		for _, r := range g.RetypesOf(t) {
			c := t.Column(r.Column)
			clause, err := e.modify(ctx, c, r.Type, c.Counter != nil)
			if err != nil {
				return nil, err
			}
			change = append(change, clause)
			p.ExtraBytes = max(p.ExtraBytes, t.Bytes*3/2)
		}
		if len(change) > 0 {
			change = append(change, e.definitions[name].rebuildFunctional(g.RetypesOf(t))...)
		}
		drops, changes, adds = append(drops, e.alter(name, drop...)...), append(changes, e.alter(name, change...)...), append(adds, e.alter(name, add...)...)
	}
	checks := "SET SESSION foreign_key_checks = %d"
	if e.s.Dialect == dialect.MariaDB {
		checks += ", check_constraint_checks = %[1]d" // rows that were loaded without them must come through too
	}
	first, wider := locked, withNeighbours(g.Catalog, locked)
	begin := []string{fmt.Sprintf(checks, 0)}
	// MySQL's ALTER also locks the tables at the far end of any foreign key. Waiting
	// for one of those must come first, while it keeps the application from nothing.
	if e.s.Dialect == dialect.MySQL && len(wider) > len(locked) {
		first, begin = wider, append(begin, e.lockTables(wider))
	}
	begin = append(begin, e.lockTables(locked))
	step := engine.Step{
		Summary: g.Summary(), Tables: wider,
		Locks: "reads and writes of " + engine.List(locked) + ", until the copy is done",
		SQL:   slices.Concat(begin, drops, changes, adds, []string{"UNLOCK TABLES", fmt.Sprintf(checks, 1)}),
	}
	step.Run = func(ctx context.Context) error {
		// If this host goes silent, the server should soon give the application its tables back.
		if err := engine.Exec(ctx, e.s.Conn, "SET SESSION wait_timeout = 60", begin[0]); err != nil {
			return err
		}
		if err := e.lockCalmly(ctx, first); err != nil {
			return err
		}
		if err := e.s.ExecRetrying(ctx, wider, begin[2:]...); err != nil {
			return err
		}
		if err := e.checkUnchanged(ctx, g.Tables); err != nil {
			return err
		}
		for _, statement := range step.SQL[len(begin):] {
			if slices.Contains(changes, statement) {
				e.s.Note("copying: " + engine.Abridge(statement))
			}
			if err := e.s.ExecRetrying(ctx, wider, statement); err != nil {
				return e.salvage(ctx, p.Drops, err)
			}
		}
		e.reportOrphans(ctx, keys)
		return engine.Exec(ctx, e.s.Conn, "SET SESSION "+longIdle)
	}
	p.Steps = []engine.Step{step}
	p.Warnings = []string{"A transaction that is under way as the tables are locked can get a deadlock error, as with any ALTER TABLE."}
	if slices.ContainsFunc(keys, func(fk *schema.ForeignKey) bool { return fk.Dropped }) {
		p.Warnings = append(p.Warnings, "An interrupted run left foreign keys of "+engine.List(locked)+" dropped, and this one restores them. "+
			"They were not enforced meanwhile, and nothing cascaded. This run counts the rows that have no parent, and leaves them to you.")
	}
	var err error
	p.Missing, err = e.lockPrivileges(ctx, wider, keys)
	return p, err
}

func withNeighbours(c *schema.Catalog, tables []schema.Name) []schema.Name {
	all := slices.Clone(tables)
	for _, fk := range c.ForeignKeys {
		for _, ends := range [][2]schema.Name{{fk.Table, fk.Parent}, {fk.Parent, fk.Table}} {
			if slices.Contains(tables, ends[0]) && !slices.Contains(all, ends[1]) && c.Table(ends[1]) != nil {
				all = append(all, ends[1])
			}
		}
	}
	return all
}

func (e *Engine) lockTables(tables []schema.Name) string {
	locks := make([]string, len(tables))
	for i, name := range tables {
		locks[i] = e.Quote(name) + " WRITE"
	}
	return "LOCK TABLES " + strings.Join(locks, ", ")
}

// checkUnchanged keeps a plan from undoing what somebody has altered since: the
// wait for a lock, or the steps before, can take long.
func (e *Engine) checkUnchanged(ctx context.Context, tables []*schema.Table) error {
	for _, t := range tables {
		planned := e.definitions[t.Name]
		if planned == nil {
			continue
		}
		now, err := e.readDefinition(ctx, t.Name)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(planned.Items, now.Items, slices.Equal) {
			return fmt.Errorf("%s was altered after the plan was made", t.Name)
		}
	}
	return nil
}

func (e *Engine) alter(table schema.Name, clauses ...string) []string {
	if len(clauses) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + e.Quote(table) + " " + strings.Join(clauses, ", ")}
}

// dropForeignKey returns the key with its definition, and the clauses that drop it.
func (e *Engine) dropForeignKey(ctx context.Context, fk schema.ForeignKey) (*schema.ForeignKey, []string, error) {
	if fk.Dropped {
		return &fk, nil, nil
	}
	d, err := e.definition(ctx, fk.Table)
	if err != nil {
		return nil, nil, err
	}
	if fk.Definition = d.find("CONSTRAINT " + quote(fk.Name) + " FOREIGN KEY ").String(); fk.Definition == "" {
		return nil, nil, fmt.Errorf("the definition of %s lacks its foreign key %s: is the table being altered?", fk.Table, fk.Name)
	}
	clauses := []string{"DROP FOREIGN KEY " + quote(fk.Name)}
	// Adding the key would replace an index that the server made for it, under
	// another name. A rename, even to the same name, makes the index the user's.
	columns := make([]string, len(fk.Columns))
	for i, c := range fk.Columns {
		columns[i] = quote(c)
	}
	for _, it := range d.Items {
		if len(it) > 4 && it[0] == "KEY" && it[4:].String() == "("+strings.Join(columns, ",")+")" {
			clauses = append(clauses, "RENAME INDEX "+it[2]+" TO "+it[2])
		}
	}
	return &fk, clauses, nil
}

// salvage follows a failed step. It releases the locks, puts back the foreign
// keys whose ends still match, and adds the others to the error.
func (e *Engine) salvage(ctx context.Context, keys []*schema.ForeignKey, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if len(keys) == 0 {
		return cause
	}
	missing, err := e.restoreKeys(ctx, keys)
	switch {
	case err != nil:
		return fmt.Errorf("%w. FOREIGN KEYS MAY BE MISSING until the migration is run again", cause)
	case len(missing) > 0:
		return fmt.Errorf("%w. FOREIGN KEYS ARE MISSING until the migration is run again or rolled back: %s", cause, engine.List(missing))
	}
	return cause
}

func (e *Engine) restoreKeys(ctx context.Context, keys []*schema.ForeignKey) (missing []string, err error) {
	if err := engine.Checkpoint(ctx, "restore the foreign keys"); err != nil {
		return nil, err
	}
	if e.conn.PingContext(ctx) != nil { // else the table locks still keep writers out
		e.Interrupt(ctx)
		engine.Discard(e.conn)
		if _, err := e.Connect(ctx); err != nil {
			return nil, err
		}
		for e.Lock(ctx) != nil {
			if err := await.Sleep(ctx, 50*time.Millisecond); err != nil {
				return nil, err
			}
		}
	}
	c, err := e.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	for _, fk := range keys {
		if slices.ContainsFunc(c.ForeignKeys, func(o *schema.ForeignKey) bool { return o.Table == fk.Table && o.Name == fk.Name }) {
			continue
		}
		differ := slices.ContainsFunc(c.Pairs(fk), func(p [2]*schema.Column) bool { return p[0].Wide != p[1].Wide })
		if differ || e.s.ExecRetrying(ctx, nil, append([]string{"SET SESSION foreign_key_checks = 0"}, e.alter(fk.Table, "ADD "+fk.Definition)...)...) != nil {
			missing = append(missing, fk.Name+" of "+fk.Table.String())
		}
	}
	return missing, nil
}
