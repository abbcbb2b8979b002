package verify

import (
	"context"
	"fmt"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/planner"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const rekeyRemedy = "`gormflake migrate switch` and then `rekey` give band rows snowflakes."

// sliceTests checks a migrated table's counter, and returns tests for its rows in the other databases' slices.
func (r *run) sliceTests(ctx context.Context, d *database, t *schema.Table) (tests []rowTest, err error) {
	k, found := d.Key(t.Name)
	if !found || k.From == journal.Legacy || !d.requested(t) {
		return nil, nil
	}
	if d.hidesCounter(ctx, k) {
		r.note("The counter of %s was not checked, because this user lacks SELECT on the sequence %s.",
			d.label(t.Name), k.Counter.Name)
	} else {
		r.checkCounter(d, k)
	}
	for _, owner := range r.databases {
		theirs, found := owner.Key(t.Name)
		if !found || owner.Space.ID != d.Space.ID || owner.Space.Slice == d.Space.Slice || owner.Space.Slice == 0 {
			continue // checkSpaces has reported the databases whose slices mean nothing to each other
		}
		if owner.hidesCounter(ctx, theirs) {
			continue
		}
		if err := r.checkDistance(ctx, owner, theirs, d, k); err != nil {
			return nil, err
		}
		s := foreignSlice{owner: owner, key: theirs}
		s.lo, s.hi = space.Band(owner.Layout, owner.Space.Slice)
		s.band = true
		if record := owner.Records[t.Name]; theirs.Counts() && record.Lo != s.lo {
			s.lo, s.hi, s.band = max(record.Lo, theirs.Counter.Next), record.Hi, false
		}
		where := fmt.Sprintf("%s BETWEEN %d AND %d", d.column(k.Column), s.lo, s.hi)
		some, err := d.selectRows(ctx, []*schema.Column{k.Column}, "WHERE "+where+" LIMIT 1")
		if err != nil {
			return nil, err
		}
		if len(some) > 0 {
			tests = append(tests, r.foreignRowsTest(d, k.Column, s, where))
		}
	}
	return tests, nil
}

// hidesCounter reports whether the catalog has given a sequence's start, for want of the right to read it.
func (d *database) hidesCounter(ctx context.Context, k planner.Key) bool {
	record := d.Records[k.Table.Name]
	if !k.Counts() || k.Counter.Kind != schema.Sequence || k.Counter.Next > max(record.Lo, record.Next) {
		return false
	}
	return isUnreadable(d.reading(ctx, k.Table, func() error {
		return dialect.ScanRow(ctx, d.Conn, new(int), "SELECT 1 FROM "+k.Counter.Name)
	}))
}

func (r *run) checkCounter(d *database, k planner.Key) {
	slice := planner.ForeignSlice(k, d.Layout)
	if slice == 0 && !k.Overshoots() {
		return
	}
	example := Example{[]string{d.Name}, fmt.Sprintf("the next %s is %d", k.Name, k.Counter.Next)}
	if slice == 0 {
		remedy := "Run `gormflake migrate apply` with every --dsn, which sets the counter back."
		if k.From == journal.Prepared {
			remedy = "Run `gormflake migrate switch` with every --dsn, which closes the counter."
		}
		r.open(CounterInSlice, d, []*schema.Column{k.Column}, "The counter stands among the snowflakes, and can give "+
			"the same IDs as a generator. A snowflake that is moved here from another shard does that.", remedy,
		).add(example)
		return
	}
	whose := "is kept for another database"
	for _, owner := range r.databases {
		if owner != d && owner.Space.Slice == slice {
			whose = "belongs to " + owner.Name
		}
	}
	r.open(CounterInSlice, d, []*schema.Column{k.Column},
		fmt.Sprintf("The counter stands in slice %d, which %s, so both give the same IDs. "+
			"A row that is moved here from another shard does that.", slice, whose),
		resliceRemedy(k)+" Switch the table before you move more rows, since none can drag a fenced counter.",
	).add(example)
}

// checkDistance reports a prepared counter without a slice that is about to reach the keys of the holder.
func (r *run) checkDistance(ctx context.Context, d *database, k planner.Key, holder *database, held planner.Key) error {
	var id int64
	err := holder.reading(ctx, held.Table, func() (err error) {
		id, err = planner.NearKey(ctx, k, held, holder.Session)
		return err
	})
	if id != 0 {
		r.open(CounterInSlice, d, []*schema.Column{k.Column},
			fmt.Sprintf("The counter is about to reach %d, from where %s counts on, so both give the same IDs. "+
				"A row that is moved here from that shard does that.", id, holder.Name), resliceRemedy(k),
		).add(Example{[]string{d.Name}, fmt.Sprintf("the next %s is %d", k.Name, k.Counter.Next)})
	}
	return err
}

func resliceRemedy(k planner.Key) string {
	command := "apply"
	if k.From == journal.Prepared {
		command = "prepare"
	}
	return "Run `gormflake migrate " + command + "` with every --dsn, which moves the counters to new slices."
}

// foreignSlice is the keys that are another database's to give.
type foreignSlice struct {
	owner  *database
	key    planner.Key
	lo, hi int64
	// band means a slice of the legacy band. The other kind is a range of small keys or of a sequence.
	band bool
}

// next returns where the owner's counter stands now, which may be further than when the run began.
func (s foreignSlice) next(ctx context.Context) (next int64, err error) {
	if !s.key.Counts() {
		return s.owner.Records[s.key.Table.Name].Retired, nil
	}
	err = s.owner.reading(ctx, s.key.Table, func() error {
		catalog, err := s.owner.Engine.Inspect(ctx)
		if err != nil {
			return err
		}
		next = s.key.Counter.Next
		if c := catalog.Column(s.key.FullName()); c != nil && c.Counter != nil {
			next = max(next, c.Counter.Next)
		}
		return nil
	})
	return next, err
}

// foreignRowsTest tells the rows that the owner's counter has yet to reach from those that it gave before their move.
func (r *run) foreignRowsTest(d *database, id *schema.Column, s foreignSlice, where string) rowTest {
	columns := []*schema.Column{id}
	risk, remedy := "and will give them again.", resliceRemedy(s.key)
	if !s.key.Counts() {
		risk, remedy = "and would give them again if it were opened.", rekeyRemedy
	}
	ahead := r.open(RowInSlice, d, columns,
		"These keys are in the slice of "+s.owner.Name+", whose counter has not reached them, "+risk, remedy)
	moved := r.open(MovedBandRow, d, columns,
		"These band rows have their keys from "+s.owner.Name+". Its counter is past them, and gives them again only "+
			"if it falls back to that table's highest key, as after a restore from a dump or a restart of MySQL 5.7.",
		"`gormflake migrate switch` closes the counters, which ends the risk. "+
			"To live with it, add --allow "+string(MovedBandRow)+".")
	judge := func(ctx context.Context, rows []row) (suspects []suspect, err error) {
		next, err := s.next(ctx)
		for _, row := range rows {
			k, _ := parseKey(row.values[0].String) // it lies between two integers
			if k.n >= next {
				suspects = append(suspects, row.as(ahead))
			} else if s.band && s.key.Counts() {
				suspects = append(suspects, row.as(moved))
			}
		}
		return suspects, err
	}
	return rowTest{where: where, columns: columns, judge: judge}
}
