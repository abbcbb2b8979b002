package main

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/gormflake/gormflake/migrate"
)

func TestAnswersBecomeRefsAndSkipRefs(t *testing.T) {
	asked := func(rank int) (all []migrate.Reference) {
		for _, column := range []string{"t.a", "t.b", "t.c", "t.d", "t.e", "t.f"} {
			all = append(all, migrate.Reference{Column: column, Question: true, Rank: rank})
		}
		return all
	}
	plan := &migrate.Plan{Databases: []migrate.DatabasePlan{{Tables: []migrate.TablePlan{
		{Table: "depot", References: asked(1)}, {Table: "staff", References: asked(0)}, {Table: "route"},
	}}}}
	a := applier{cmd: new(cobra.Command), input: bufio.NewReader(strings.NewReader("y\nNo\nrout\nroute\n\nq\ny\n"))}
	a.cmd.SetErr(io.Discard)
	request, answered := a.askQuestions(t.Context(), plan)
	assert.True(t, answered)
	assert.Equal(t, migrate.Request{Refs: []string{"t.a=staff", "t.c=route"}, SkipRefs: []string{"t.b"}}, request)
}
