// Package verify looks for what makes it unsafe to merge, split or switch databases. It only selects,
// a chunk of rows at a time and outside any transaction, and holds no more than a few chunks in memory.
//
//	spaces.go      the records of the ID space
//	duplicates.go  the same key in several databases
//	slices.go      counters and rows in the range of another database's counter
//	references.go  rows without a parent
//	limits.go      values at a 32-bit limit
//	placement.go   rows on the wrong shard
//
// No two statements see the same moment, so whatever a check sees is only a suspect until recheck.go has seen it again.
package verify

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/planner"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Request has the fields of migrate.VerifyRequest. Without tables it takes all.
type Request struct {
	Tables, Refs, SkipRefs, ShardKeys []string
}

// database is one of the given databases.
type database struct {
	planner.Description
	// number is its place among them, from 0.
	number    int
	shardKeys []*schema.Column
	// chunkEnds has the last key of each full chunk that the comparison of keys has read.
	chunkEnds map[*schema.Column][]key
	// busy is held during a statement, because the checks of other databases look for parents here.
	busy sync.Mutex
}

func (d *database) requested(t *schema.Table) bool { return slices.Contains(d.Tables, t) }

// run is one call of Run.
type run struct {
	databases []*database
	// floor is the highest floor that a record of the ID space has.
	floor int64
	// overlaps counts, for each table that was compared, the old keys that are in several databases.
	overlaps map[schema.Name]*finding
	findings []*finding
	notes    []string
	rechecks
}

// Run checks the databases. store, unless nil, may hold their leases.
func Run(ctx context.Context, sessions []*engine.Session, store *space.Node, request Request) (Report, error) {
	r := &run{overlaps: map[schema.Name]*finding{}}
	var noting sync.Mutex
	for i, s := range sessions {
		note := s.Note
		s.Note = func(text string) { // the databases are read side by side, and the caller's function need not know
			noting.Lock()
			defer noting.Unlock()
			note(text)
		}
		d, err := describe(ctx, s, request)
		if err != nil {
			return Report{}, s.Wrap(err)
		}
		d.number = i
		r.databases = append(r.databases, d)
	}
	if err := r.refuseRepeats(ctx); err != nil {
		return Report{}, err
	}
	if err := r.checkSpaces(ctx, store); err != nil {
		return Report{}, err
	}
	if err := r.checkDuplicates(ctx); err != nil {
		return Report{}, err
	}
	if err := r.checkAllRows(ctx); err != nil {
		return Report{}, err
	}
	return r.report(), nil
}

func describe(ctx context.Context, s *engine.Session, request Request) (d *database, err error) {
	d = &database{chunkEnds: map[*schema.Column][]key{}}
	d.Description, err = planner.Describe(ctx, s, planner.Request{
		Tables: request.Tables, All: len(request.Tables) == 0, Refs: request.Refs, SkipRefs: request.SkipRefs,
	})
	if err == nil {
		d.shardKeys, err = planner.FindShardKeys(d.Catalog, request.ShardKeys)
	}
	return d, err
}

// refuseRepeats notices one database under two addresses, all of whose keys would seem to be duplicates.
func (r *run) refuseRepeats(ctx context.Context) error {
	seen := map[[3]string]*database{}
	for _, d := range r.databases {
		if len(r.databases) == 1 {
			return nil
		}
		var server, name string
		err := dialect.ScanRow(ctx, d.Conn, &name, d.Dialect.DatabaseQuery())
		if err == nil && !d.Dialect.Storage().Embedded {
			server, err = d.Dialect.Server(ctx, d.Conn)
		}
		if err != nil || name == "" { // a proxy may not tell, and a database in memory has no name
			continue
		}
		identity := [3]string{server, name, d.Catalog.Schema}
		if first := seen[identity]; first != nil {
			return fmt.Errorf("%s: it is given twice, also as %s", d.Name, first.Name)
		}
		seen[identity] = d
	}
	return ctx.Err()
}

// tableNames returns the tables that are requested in any database.
func (r *run) tableNames() (names []schema.Name) {
	for _, d := range r.databases {
		for _, t := range d.Tables {
			names = append(names, t.Name)
		}
	}
	slices.SortFunc(names, schema.Name.Compare)
	return slices.Compact(names)
}

// label names a table, with its database where there are several.
func (d *database) label(table schema.Name) string {
	if d.Several {
		return table.String() + " in " + d.Name
	}
	return table.String()
}

// integerKey returns the column that identifies a table's rows, if that is one integer.
func integerKey(t *schema.Table) *schema.Column {
	if c := refs.KeyOf(t); c != nil && c.Kind == schema.Integer {
		return c
	}
	return nil
}
