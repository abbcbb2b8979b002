package verify

import (
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Kind is a kind of finding. Package migrate documents them.
type Kind string

// The kinds, in the order of a report.
const (
	TwoHomes        Kind = "two-homes"
	Clone           Kind = "clone"
	OtherSpace      Kind = "other-space"
	UnfinishedMove  Kind = "unfinished-move"
	Duplicate       Kind = "duplicate-key"
	CounterInSlice  Kind = "counter-in-other-slice"
	RowInSlice      Kind = "row-in-other-slice"
	MovedBandRow    Kind = "moved-band-row"
	Stuck           Kind = "stuck-at-limit"
	Orphan          Kind = "orphan"
	ParentElsewhere Kind = "parent-elsewhere"
	WrongShard      Kind = "wrong-shard"
	WrongShardBits  Kind = "wrong-shard-bits"
	Overlap         Kind = "old-key-overlap"
)

// Kinds lists them all.
var Kinds = []Kind{
	TwoHomes, Clone, OtherSpace, UnfinishedMove, Duplicate, CounterInSlice, RowInSlice, Stuck, Orphan,
	ParentElsewhere, WrongShard, WrongShardBits, MovedBandRow, Overlap,
}

// Report has the fields of migrate.Report.
type Report struct {
	Tables   []string
	Findings []Finding
	Notes    []string
}

// Finding has the fields of migrate.Finding.
type Finding struct {
	Kind            Kind
	Database, Table string
	Columns         []string
	Count           int64
	Text, Remedy    string
	Examples        []Example
}

// Example has the fields of migrate.Example.
type Example struct {
	Databases []string
	Row       string
}

// maxExamples is how many rows a finding shows.
const maxExamples = 5

// finding is a Finding that is being counted. It is not reported unless something is added to it.
type finding struct{ Finding }

func (f *finding) add(e Example) {
	f.Count++
	if len(f.Examples) < maxExamples {
		f.Examples = append(f.Examples, e)
	}
}

// open starts a finding about columns of one table. d is nil if it concerns several databases.
func (r *run) open(kind Kind, d *database, columns []*schema.Column, text, remedy string) *finding {
	f := &finding{Finding{Kind: kind, Text: text, Remedy: remedy}}
	if d != nil {
		f.Database = d.Name
	}
	for _, c := range columns {
		f.Table, f.Columns = c.Table.Name.String(), append(f.Columns, c.Name)
	}
	r.findings = append(r.findings, f)
	return f
}

func (r *run) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *run) report() Report {
	report := Report{Notes: r.notes}
	for _, name := range r.tableNames() {
		report.Tables = append(report.Tables, name.String())
	}
	for _, f := range r.findings {
		if f.Count > 0 {
			report.Findings = append(report.Findings, f.Finding)
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return slices.Index(Kinds, a.Kind) - slices.Index(Kinds, b.Kind)
	})
	return report
}
