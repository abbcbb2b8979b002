package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// From either size on, a blocking copy holds its locks for about a second or more.
const (
	largeRows  = 100_000
	largeBytes = 64 << 20
)

// targets are the types that columns should end up with.
type targets map[*schema.Column]string

// planRetypes adds the steps that give columns their types, and that finish
// whatever an interrupted run has begun.
func (d *database) planRetypes(ctx context.Context, want targets) error {
	var resumed []*engine.Group
	for _, work := range d.works {
		if work.Online {
			g, err := d.resume(work)
			if err != nil {
				return err
			}
			resumed = append(resumed, g)
		}
		for _, r := range work.Retypes {
			if c := d.catalog.Column(r.ColumnName); work.Online {
				delete(want, c)
			} else if c != nil && want[c] == "" {
				want[c] = r.Type
			}
		}
	}
	groups := d.group(want)
	for _, g := range groups {
		for _, r := range resumed {
			if i := slices.IndexFunc(g.Tables, func(t *schema.Table) bool { return slices.Contains(r.Tables, t) }); i >= 0 {
				return fmt.Errorf("an online widening of %s has not finished: run the command that began it, or roll it back, and then this one", g.Tables[i].Name)
			}
		}
	}
	for _, g := range append(resumed, groups...) {
		if err := d.planGroup(ctx, g); err != nil {
			return err
		}
	}
	return nil
}

// resume rebuilds the group of an online change from its record.
func (d *database) resume(work *engine.Work) (*engine.Group, error) {
	g := &engine.Group{Catalog: d.catalog, Retypes: work.Retypes, Resume: work}
	for _, name := range work.Tables {
		t := d.catalog.Table(name)
		if t == nil {
			return nil, fmt.Errorf("the table %s has gone in the middle of an online widening: bring it back under that name", name)
		}
		g.Tables = append(g.Tables, t)
	}
	return g, nil
}

// group sorts the tables that have to change into the smallest sets that can change alone.
func (d *database) group(want targets) (groups []*engine.Group) {
	retypes := map[schema.Name][]engine.Retype{}
	for _, t := range d.catalog.Tables {
		for _, c := range t.Columns {
			if to := want[c]; to != "" && !sameType(c, to) {
				retypes[t.Name] = append(retypes[t.Name], engine.Retype{ColumnName: c.FullName(), Type: to})
			}
		}
	}
	links, parents := d.links(retypes)
	grouped, placed := map[schema.Name]bool{}, map[schema.Name]bool{}
	for _, first := range d.catalog.Tables {
		if _, member := links[first.Name]; !member || grouped[first.Name] {
			continue
		}
		names := []schema.Name{first.Name}
		grouped[first.Name] = true
		for i := 0; i < len(names); i++ {
			for _, other := range links[names[i]] {
				if !grouped[other] {
					names, grouped[other] = append(names, other), true
				}
			}
		}
		g := &engine.Group{Catalog: d.catalog}
		var place func(name schema.Name)
		place = func(name schema.Name) {
			if !placed[name] {
				placed[name] = true
				for _, parent := range parents[name] {
					place(parent)
				}
				g.Tables, g.Retypes = append(g.Tables, d.catalog.Table(name)), append(g.Retypes, retypes[name]...)
			}
		}
		for _, name := range names {
			place(name)
		}
		groups = append(groups, g)
	}
	return groups
}

// links returns, for each table that changes or that a blocking run left
// unfinished, the others that it is tied to, and those of them that are its parents.
func (d *database) links(retypes map[schema.Name][]engine.Retype) (links, parents map[schema.Name][]schema.Name) {
	links, parents = map[schema.Name][]schema.Name{}, map[schema.Name][]schema.Name{}
	for name := range retypes {
		links[name] = nil
	}
	for _, work := range d.works {
		tables := slices.DeleteFunc(slices.Clone(work.Tables), func(name schema.Name) bool { return work.Online || d.catalog.Table(name) == nil })
		for _, name := range tables {
			links[name], links[tables[0]] = append(links[name], tables[0]), append(links[tables[0]], name)
		}
	}
	link := func(child, parent schema.Name) {
		_, a := links[child]
		if _, b := links[parent]; a && b {
			links[child], links[parent] = append(links[child], parent), append(links[parent], child)
			parents[child] = append(parents[child], parent)
		}
	}
	for _, fk := range d.catalog.ForeignKeys {
		link(fk.Table, fk.Parent)
	}
	for _, t := range d.catalog.Tables {
		for _, parent := range t.Parents {
			link(t.Name, parent)
		}
	}
	return links, parents
}

// planGroup adds a group's steps, between the writing and the deleting of its work record.
func (d *database) planGroup(ctx context.Context, g *engine.Group) error {
	names := g.Names()
	var replaced []string
	for _, old := range d.works {
		if !old.Online && slices.ContainsFunc(old.Tables, func(name schema.Name) bool { return slices.Contains(names, name) }) {
			replaced = append(replaced, old.Row().Delete(d.Dialect))
		}
	}
	p, chosen, err := d.propose(ctx, g, len(replaced) > 0)
	if err != nil {
		return err
	}
	work := &engine.Work{Name: g.Name(), Online: chosen.Mode == Online, Tables: names, Retypes: g.Retypes, Drops: p.Drops, State: p.State}
	recorded := work.Online || len(work.Drops)+len(replaced) > 0
	if recorded && g.Resume == nil {
		d.note("Record what is about to change in "+engine.List(names), append(replaced, work.Row().Put(d.Dialect)))
	}
	if recorded {
		if len(p.Steps) == 0 {
			p.Steps = []engine.Step{{Summary: "Record that " + engine.List(names) + " are done", Locks: "nothing"}}
		}
		last := &p.Steps[len(p.Steps)-1]
		last.Journal = append(last.Journal, work.Row().Delete(d.Dialect))
	}
	for _, step := range p.Steps {
		d.add(step)
	}
	for _, warning := range p.Warnings {
		d.job.warn("%s", warning)
	}
	for _, name := range names {
		chosen.Tables = append(chosen.Tables, name.String())
	}
	chosen.ExtraBytes = p.ExtraBytes
	d.altered, d.result.Missing, d.result.Groups = append(d.altered, names...), append(d.result.Missing, p.Missing...), append(d.result.Groups, chosen)
	d.job.decide(chosen.Mode, fmt.Sprintf("%#v", g.Retypes))
	return nil
}

// propose chooses between online and blocking. begun means that a blocking run was cut off.
func (d *database) propose(ctx context.Context, g *engine.Group, begun bool) (*engine.Proposal, Group, error) {
	rows, bytes := g.Size()
	mode, large := d.job.request.Mode, rows >= largeRows || bytes >= largeBytes
	chosen := Group{Mode: Blocking, Rows: rows}
	switch {
	case g.Resume != nil && mode == Blocking:
		return nil, chosen, fmt.Errorf("an online widening of %s has not finished: leave --mode out to go on with it, or roll it back first", engine.List(g.Names()))
	case g.Resume != nil:
		chosen.Mode, chosen.Reason = Online, "an interrupted run began so"
	case begun:
		chosen.Reason = "an interrupted run began so"
	case d.job.request.Action == Rollback:
		chosen.Reason = "a rollback always is"
	case mode == Blocking:
		chosen.Reason = "as asked"
	case mode == Online:
		chosen.Mode, chosen.Reason = Online, "as asked"
	case large:
		chosen.Mode, chosen.Reason = Online, "a locked copy of this size would stall the application"
	default:
		chosen.Reason = "at this size the locks are brief"
	}
	if chosen.Mode == Online {
		p, err := d.online().PlanOnline(ctx, g)
		var why engine.Unsupported
		if !errors.As(err, &why) {
			return p, chosen, err
		}
		if g.Resume != nil {
			return nil, chosen, fmt.Errorf("the online widening of %s cannot go on: %w; roll it back", engine.List(g.Names()), err)
		}
		if mode == Online {
			return nil, chosen, fmt.Errorf("cannot widen %s online: %w; use --mode blocking at a quiet time", engine.List(g.Names()), err)
		}
		chosen.Mode, chosen.Reason = Blocking, "online is not possible: "+string(why)
		d.job.warn("%s cannot be widened online: %s. The application cannot use them until about %d rows are copied, so choose a quiet time.",
			engine.List(g.Names()), why, rows)
	}
	p, err := d.Engine.PlanBlocking(ctx, g)
	return p, chosen, err
}

// online returns the engine's online planner, or one that refuses.
func (d *database) online() engine.Online {
	if online, ok := d.Engine.(engine.Online); ok {
		return online
	}
	return offline{}
}

type offline struct{}

const errOffline = engine.Unsupported("this engine has no online path")

func (offline) PlanOnline(context.Context, *engine.Group) (*engine.Proposal, error) {
	return nil, errOffline
}

func (offline) PlanAbort(context.Context, *engine.Group) ([]engine.Step, error) {
	return nil, errOffline
}

// sameType ignores the display width that a server adds to a wide type.
func sameType(c *schema.Column, to string) bool {
	return c.Type == to || c.Wide && strings.HasPrefix(to, "bigint")
}
