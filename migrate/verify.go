package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/verify"
)

// VerifyRequest says what [Migrator.Verify] checks. Names are as in a [Request].
type VerifyRequest struct {
	// Tables are checked with the references from and to them. With All, or with none, every table is.
	Tables []string
	All    bool
	// Refs and SkipRefs add to those that the database remembers, for this call only.
	Refs, SkipRefs []string
	// ShardKeys names the columns by which tables are sharded, each as TABLE.COLUMN.
	// A row belongs in Migrator.Databases[key % len(Migrator.Databases)].
	ShardKeys []string
	// Allow lists the kinds of finding that are reported, and leave the report clean.
	Allow []FindingKind
}

// Validate reports what is wrong with the request in itself, whatever the databases hold.
func (r VerifyRequest) Validate() error {
	if r.All && len(r.Tables) > 0 {
		return errors.New("give either tables or --all, not both")
	}
	for _, column := range r.ShardKeys {
		if !strings.Contains(strings.Trim(column, "."), ".") {
			return fmt.Errorf("--shard-key %q is not TABLE.COLUMN", column)
		}
	}
	for _, kind := range r.Allow {
		if !slices.Contains(verify.Kinds, verify.Kind(kind)) {
			return fmt.Errorf("--allow %q is none of %s", kind, strings.Trim(fmt.Sprint(verify.Kinds), "[]"))
		}
	}
	return Request{All: true, Refs: r.Refs, SkipRefs: r.SkipRefs}.Validate()
}

// FindingKind is what a [Finding] is about. The names stay the same in later releases.
type FindingKind string

// The kinds of finding.
const (
	// FindingTwoHomes is stores that grant leases, each for an ID space of its own.
	FindingTwoHomes = FindingKind(verify.TwoHomes)
	// FindingClone is a copy of a database that still grants leases, or has its original's slice.
	FindingClone = FindingKind(verify.Clone)
	// FindingOtherSpace is databases that are not all in one ID space.
	FindingOtherSpace = FindingKind(verify.OtherSpace)
	// FindingUnfinishedMove is a move of the leases that was cut off.
	FindingUnfinishedMove = FindingKind(verify.UnfinishedMove)
	// FindingDuplicate is snowflakes or band keys that are in more than one database.
	FindingDuplicate = FindingKind(verify.Duplicate)
	// FindingOverlap is the same for keys from before the snowflakes.
	FindingOverlap = FindingKind(verify.Overlap)
	// FindingCounterInSlice is a counter that stands in another database's slice.
	FindingCounterInSlice = FindingKind(verify.CounterInSlice)
	// FindingRowInSlice is rows whose keys another database's counter has yet to give.
	FindingRowInSlice = FindingKind(verify.RowInSlice)
	// FindingMovedBandRow is band rows whose keys another database's counter, which is still open, has given.
	FindingMovedBandRow = FindingKind(verify.MovedBandRow)
	// FindingStuck is values at a 32-bit limit.
	FindingStuck = FindingKind(verify.Stuck)
	// FindingOrphan is rows whose parent is in none of the databases.
	FindingOrphan = FindingKind(verify.Orphan)
	// FindingParentElsewhere is rows with a foreign key whose parent is in another of the databases.
	FindingParentElsewhere = FindingKind(verify.ParentElsewhere)
	// FindingWrongShard is rows that their shard key puts into another database.
	FindingWrongShard = FindingKind(verify.WrongShard)
	// FindingWrongShardBits is rows whose snowflake does not carry the shard of their shard key.
	FindingWrongShardBits = FindingKind(verify.WrongShardBits)
)

// Report is what [Migrator.Verify] has found.
type Report struct {
	// Clean means that there is no finding, other than those that the request allows.
	Clean     bool      `json:"clean"`
	Databases []string  `json:"databases"`
	Tables    []string  `json:"tables"`
	Findings  []Finding `json:"findings"`
	// Notes say what could not be checked.
	Notes []string `json:"notes"`
}

// Finding is one fault, with all the rows that have it.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Database is empty if the finding concerns several, and Table and Columns if it concerns the ID space.
	Database string   `json:"database,omitempty"`
	Table    string   `json:"table,omitempty"`
	Columns  []string `json:"columns,omitempty"`
	// Count is of rows. For a duplicate or an overlap it is of keys, and for the ID space of databases.
	Count  int64  `json:"count"`
	Text   string `json:"text"`
	Remedy string `json:"remedy"`
	// Examples are the first five.
	Examples []Example `json:"examples"`
	// Allowed means that the request allows the kind.
	Allowed bool `json:"allowed,omitempty"`
}

// Example is one of the things that a [Finding] counts.
type Example struct {
	Databases []string `json:"databases"`
	// Row has the primary key and the finding's columns, as in "id = 7, order_id = 12".
	Row string `json:"row"`
}

// Verify looks for what makes it unsafe to merge, split or switch the databases. It changes nothing and
// takes no lock, so it needs only SELECT, and the databases may be replicas or be taking writes.
// A finding is no error: see Report.Clean. Migrator.Progress gets a Note for each chunk of rows.
func (m *Migrator) Verify(ctx context.Context, request VerifyRequest) (*Report, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	r, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for _, s := range r.Sessions {
		if _, proxy := s.Engine.(engine.Proxy); proxy {
			return nil, s.Wrap(errors.New("verify compares the shards, and vtgate shows them as one: give a --dsn for " +
				"each shard's own MySQL, and the keyspace of the leases as --store. See docs/vitess.md"))
		}
	}
	var store *space.Node
	if m.Store != nil {
		store = &space.Node{Name: cmp.Or(m.StoreName, "the given store"), Store: m.Store}
	}
	found, err := verify.Run(ctx, r.Sessions, store, verify.Request{
		Tables: request.Tables, Refs: request.Refs, SkipRefs: request.SkipRefs, ShardKeys: request.ShardKeys,
	})
	if err != nil {
		return nil, err
	}
	return newReport(r.Sessions, found, request.Allow), nil
}

func newReport(sessions []*engine.Session, found verify.Report, allow []FindingKind) *Report {
	report := &Report{
		Clean: true, Findings: []Finding{},
		Tables: append([]string{}, found.Tables...), Notes: append([]string{}, found.Notes...),
	}
	for _, s := range sessions {
		report.Databases = append(report.Databases, s.Name)
	}
	for _, f := range found.Findings {
		finding := Finding{
			Kind: FindingKind(f.Kind), Database: f.Database, Table: f.Table, Columns: f.Columns, Count: f.Count,
			Text: f.Text, Remedy: f.Remedy, Allowed: slices.Contains(allow, FindingKind(f.Kind)),
		}
		for _, e := range f.Examples {
			finding.Examples = append(finding.Examples, Example(e))
		}
		report.Findings, report.Clean = append(report.Findings, finding), report.Clean && finding.Allowed
	}
	return report
}
