package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate"
)

// candidate is a table whose IDs a column may hold.
type candidate struct {
	migrate.Reference
	table string
}

// askQuestions returns the plan's request with the user's answers as --ref and --skip-ref, and whether there are any.
func (a applier) askQuestions(ctx context.Context, plan *migrate.Plan) (request migrate.Request, answered bool) {
	var tables []string
	questions := map[string][]candidate{}
	for _, d := range plan.Databases {
		for _, t := range d.Tables {
			tables = append(tables, t.Table)
			for _, r := range t.References {
				asked := func(c candidate) bool { return c.table == t.Table } // for another shard
				if r.Question && !slices.ContainsFunc(questions[r.Column], asked) {
					questions[r.Column] = append(questions[r.Column], candidate{r, t.Table})
				}
			}
		}
	}
	request = plan.Request
	request.Refs, request.SkipRefs = slices.Clone(request.Refs), slices.Clone(request.SkipRefs)
	for i, column := range slices.Sorted(maps.Keys(questions)) {
		candidates := questions[column]
		slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.Rank, b.Rank) })
		fmt.Fprintf(a.cmd.ErrOrStderr(), "Question %d of %d: %q (%s) may hold IDs, which would not fit.\n",
			i+1, len(questions), column, candidates[0].Type)
		switch table, answer := a.askTable(ctx, candidates, tables); {
		case table != "":
			request.Refs, answered = append(request.Refs, column+"="+table), true
		case answer == "n":
			request.SkipRefs, answered = append(request.SkipRefs, column), true
		case answer == "q" || ctx.Err() != nil:
			return request, answered
		}
	}
	return request, answered
}

// askTable returns the table that the user chooses, or else the answer: n, q or none.
func (a applier) askTable(ctx context.Context, candidates []candidate, tables []string) (table, answer string) {
	for _, c := range candidates {
		fmt.Fprint(a.cmd.ErrOrStderr(), prose.Wrap("  ", hanging, fmt.Sprintf("%q: %s", c.table, c.Evidence)))
	}
	for {
		answer := a.ask(ctx, fmt.Sprintf(
			"Does it? [y: of %q, or a table's name; n: no; Enter: leave open; q: leave all open] ",
			candidates[0].table))
		switch word := strings.ToLower(answer); {
		case word == "y" || word == "yes":
			return candidates[0].table, ""
		case word == "n" || word == "no" || word == "q":
			return "", word[:1]
		case word == "" || slices.Contains(tables, answer):
			return answer, ""
		}
		fmt.Fprintf(a.cmd.ErrOrStderr(), "%q is not one of the tables being migrated.\n", answer)
	}
}
