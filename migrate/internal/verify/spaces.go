package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
)

const joinRemedy = "Run `gormflake migrate apply` with every --dsn and no table, " +
	"and with --store if the leases are in none of them."

// member is a database or the store, with its record of the ID space.
type member struct {
	name string
	lease.Space
}

func (m member) example() Example {
	row := "no ID space"
	if m.Version != 0 {
		row = fmt.Sprintf("%s in the ID space %s, with slice %d", m.Role, m.ID, m.Slice)
	}
	return Example{[]string{m.name}, row}
}

// checkSpaces compares the records of the ID space. Each finding counts the databases that have a part in it.
func (r *run) checkSpaces(ctx context.Context, store *space.Node) error {
	var all []member
	for _, d := range r.databases {
		shard, err := d.Dialect.BehindVitess(ctx, d.Conn)
		if err != nil {
			return d.Wrap(err)
		}
		if !shard || d.Space.Version != 0 { // a shard of Vitess has its record in another keyspace
			all = append(all, member{d.Name, d.Space})
		}
	}
	if store != nil && !slices.ContainsFunc(all, func(m member) bool { return m.name == store.Name }) {
		record, err := store.Store.Space(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", store.Name, err)
		}
		all = append(all, member{store.Name, record})
	}
	gather := func(kind Kind, text, remedy string, conflict func(a, b member) bool) {
		f := r.open(kind, nil, nil, text, remedy)
		for _, a := range all {
			if slices.ContainsFunc(all, func(b member) bool { return a != b && (conflict(a, b) || conflict(b, a)) }) {
				f.add(a.example())
			}
		}
	}
	homes := func(a, b member) bool { return a.Role == lease.Home && b.Role == lease.Home }
	gather(TwoHomes, "Each of these is the home of an ID space and grants leases, so they can issue the same IDs.",
		joinRemedy, func(a, b member) bool { return homes(a, b) && a.ID != b.ID })
	gather(Clone, "One of these is a clone that has not joined: it still grants leases beside its original, "+
		"or shares its slice. Both can issue the same IDs.",
		joinRemedy+" If one is a replica of the other, give only one.",
		func(a, b member) bool { return a.ID == b.ID && (homes(a, b) || a.Slice == b.Slice && a.Slice != 0) })
	gather(OtherSpace, "These are not in one ID space, so nothing keeps their new IDs apart.",
		joinRemedy, func(a, b member) bool { return a.ID != b.ID && (!hasHome(all, a) || !hasHome(all, b)) })
	moving := r.open(UnfinishedMove, nil, nil, "A move of the leases was cut off, and none is granted until it ends.",
		"Run the command that began the move again.")
	for _, m := range all {
		r.floor = max(r.floor, m.Floor)
		if m.Role == lease.Arriving || m.Role == lease.Leaving {
			moving.add(m.example())
		}
	}
	if len(all) > 1 && !slices.ContainsFunc(all, func(m member) bool { return m.Version != 0 }) {
		r.note("No database is in an ID space yet, or this user cannot see the gormflake_* tables.")
	}
	i := slices.IndexFunc(all, func(m member) bool { return m.Role == lease.Member && !hasHome(all, m) })
	if i >= 0 && moving.Count == 0 {
		r.note("The leases of %s are in %s, which was not looked at: add it with --store.", all[i].name, all[i].Home)
	}
	return nil
}

func hasHome(all []member, m member) bool {
	return slices.ContainsFunc(all, func(o member) bool { return o.ID == m.ID && o.Role == lease.Home })
}
