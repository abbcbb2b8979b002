package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/refs"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Verdict is what an earlier plan said of a column, as in migrate.Reference.
type Verdict struct {
	Column, Evidence string
	Holds, Question  bool
	Rank             int
}

// Verdicts are those of one database, by the table whose IDs are meant.
type Verdicts map[string][]Verdict

// resolve finds the tables and columns. Those that are gone have changed the fingerprint.
func (v Verdicts) resolve(catalog *schema.Catalog) map[*schema.Table][]refs.Ref {
	if v == nil {
		return nil
	}
	columns := map[string]*schema.Column{}
	for _, t := range catalog.Tables {
		for _, c := range t.Columns {
			columns[c.String()] = c
		}
	}
	resolved := map[*schema.Table][]refs.Ref{}
	for _, t := range catalog.Tables {
		verdicts, found := v[t.Name.String()]
		if found {
			resolved[t] = []refs.Ref{}
		}
		for _, r := range verdicts {
			if c := columns[r.Column]; c != nil {
				resolved[t] = append(resolved[t],
					refs.Ref{Column: c, Holds: r.Holds, Question: r.Question, Rank: r.Rank, Evidence: r.Evidence})
			}
		}
	}
	return resolved
}

// withSurvey adds the references that only the rows show, and the questions. Only a table whose migration
// has not begun gains a holder: after that, a guess must not start a copy that nobody has planned for.
func withSurvey(ctx context.Context, sel selection, h hints) (selection, error) {
	scope := refs.Scope{Keys: map[*schema.Column]bool{}, Settled: map[*schema.Column]bool{}}
	for _, k := range sel.Keys {
		scope.Keys[k.Column] = k.From == journal.Legacy
		for _, c := range append(k.holders(), findColumns(sel.catalog, k.record.SkipRefs, nil)...) {
			scope.Settled[c] = true
		}
	}
	found, err := sel.finder.Survey(ctx, sel.rows(), scope)
	if err != nil {
		return sel, err
	}
	held := map[*schema.Column]bool{}
	sel, err = sel.refine(func(k Key) (Key, error) {
		k, err := withFindings(ctx, sel.inventory, k, h, found[k.Column])
		for _, c := range k.holders() {
			held[c] = true
		}
		return k, err
	})
	for _, k := range sel.Keys { // a holder takes the columns that are tied to it along
		for i, r := range k.Refs {
			k.Refs[i].Question = r.Question && !held[r.Column]
		}
	}
	return sel, err
}

// withFindings returns the key with what a survey has found for it. A holder that
// cannot be widened becomes a question, because no guess from the rows may stop a run.
func withFindings(ctx context.Context, inv *inventory, k Key, h hints, found []refs.Ref) (Key, error) {
	var rest []refs.Ref
	skipped := func(c *schema.Column) bool { return slices.Contains(h.skipped, c) }
	for _, r := range found {
		if slices.ContainsFunc(inv.finder.Tied(r.Column), skipped) {
			r = refs.RuledOut(r.Column)
		}
		if r.Holds {
			next := k
			next.record.Sampled = append(slices.Clone(k.record.Sampled), r.Column.FullName())
			next, err := withReferences(ctx, inv, next, h)
			if err == nil {
				err = checkHolders(ctx, inv, next)
			}
			if err == nil {
				k = next
			} else {
				r.Holds, r.Question = false, true
				r.Evidence += "; but " + err.Error()
			}
		}
		rest = append(rest, r)
	}
	k.Refs = slices.Clone(k.Refs)
	for _, r := range rest {
		switch i := slices.IndexFunc(k.Refs, func(o refs.Ref) bool { return o.Column == r.Column }); {
		case i < 0:
			k.Refs = append(k.Refs, r)
			if skipped(r.Column) {
				k.record.SkipRefs = append(slices.Clone(k.record.SkipRefs), r.Column.FullName())
			}
		case r.Holds:
			k.Refs[i].Evidence = r.Evidence
		case !k.Refs[i].Holds:
			k.Refs[i] = r
		}
	}
	return k, ctx.Err()
}

// questionHazards returns one hazard for each column in question, with its likeliest table first.
func questionHazards(sel selection) (warnings []hazard.Hazard) {
	type candidate struct {
		refs.Ref
		table string
	}
	var columns []*schema.Column
	candidates := map[*schema.Column][]candidate{}
	for _, k := range sel.Keys {
		for _, r := range k.Refs {
			if r.Question && candidates[r.Column] == nil {
				columns = append(columns, r.Column)
			}
			if r.Question {
				candidates[r.Column] = append(candidates[r.Column], candidate{r, k.name().String()})
			}
		}
	}
	for _, c := range columns {
		all := candidates[c]
		slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(a.Rank, b.Rank) })
		var tables []string
		for _, one := range all {
			tables = append(tables, one.table)
		}
		warnings = append(warnings, hazard.OpenQuestion.On(c.String(), fmt.Sprintf(
			"%s stays %s, and may hold IDs of %s: %s. If it does, add --ref %[1]s=%[5]s; if not, --skip-ref %[1]s.",
			c, c.Type, strings.Join(tables, " or "), all[0].Evidence, tables[0])))
	}
	return warnings
}
