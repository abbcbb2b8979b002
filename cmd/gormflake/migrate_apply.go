package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// newChangeCommand completes a command that shows a plan, asks, and carries it out.
func newChangeCommand(action migrate.Action, cmd *cobra.Command) *cobra.Command {
	f := addMigrateFlags(cmd, action)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	script, file := new(bool), new(string)
	switch action {
	case migrate.Enable:
		cmd.Flags().StringVar(file, "plan", "",
			"apply the `FILE` that plan --json wrote, unless the schema has changed since")
	case migrate.Prepare, migrate.Finish, migrate.Rollback:
		script = addSQLFlag(cmd)
	}
	cmd.RunE = func(cmd *cobra.Command, tables []string) error {
		var saved *migrate.Plan
		var err error
		if *file != "" {
			saved, err = readPlan(cmd, *file, tables)
		} else {
			err = f.complete(tables)
		}
		if err != nil {
			return err
		}
		if *script {
			return showPlan(cmd, f, true)
		}
		return f.connect(cmd.Context(), func(m *migrate.Migrator) error {
			r := newReporter(cmd.ErrOrStderr(), len(m.Databases) > 1)
			defer r.stop()
			m.Progress = r.report
			a := applier{cmd: cmd, migrator: m, reporter: r, flags: f, yes: *yes}
			a.input = bufio.NewReader(cmd.InOrStdin())
			if saved != nil {
				return a.apply(saved.Request, saved)
			}
			// A run that had to wait for another finds the schema changed.
			for try := 1; ; try++ {
				err := a.apply(f.request, nil)
				if !errors.Is(err, migrate.ErrStale) || try == 3 || f.json {
					return err
				}
				fmt.Fprintln(cmd.ErrOrStderr(), "The schema has changed meanwhile. Planning again.")
			}
		})
	}
	return cmd
}

const maxPlanBytes = 64 << 20

func readPlan(cmd *cobra.Command, path string, tables []string) (*migrate.Plan, error) {
	requestFlags := []string{"all", "ref", "skip-ref", "widen-only", "no-band", "mode", "layout"}
	if len(tables) > 0 || slices.ContainsFunc(requestFlags, cmd.Flags().Changed) {
		return nil, usagef("--plan says what to do already: give no tables, and no flags that would change it")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	plan := new(migrate.Plan)
	err = json.NewDecoder(io.LimitReader(file, maxPlanBytes)).Decode(plan)
	if err != nil || plan.Fingerprint == "" {
		return nil, fmt.Errorf("%s is not a plan: write one with `gormflake migrate plan --json`", path)
	}
	return plan, nil
}

type applier struct {
	cmd      *cobra.Command
	migrator *migrate.Migrator
	reporter *reporter
	input    *bufio.Reader
	flags    *migrateFlags
	yes      bool
}

// plan plans a request, and on a terminal asks what that leaves open.
func (a applier) plan(ctx context.Context, request migrate.Request, saved *migrate.Plan) (*migrate.Plan, error) {
	if saved != nil {
		return a.migrator.Replan(ctx, saved)
	}
	plan, err := a.migrator.Plan(ctx, request)
	if errors.Is(err, migrate.ErrNoLayout) && isTerminal(a.cmd.InOrStdin()) {
		request.Layout, err = a.askLayout(ctx)
		if err == nil {
			plan, err = a.migrator.Plan(ctx, request)
		}
	}
	if err == nil && !a.yes && isTerminal(a.cmd.InOrStdin()) && plan.Ready() == nil {
		if request, answered := a.askQuestions(ctx, plan); answered {
			return a.migrator.Plan(ctx, request)
		}
	}
	return plan, err
}

// run carries out a plan that approve has seen, and insists on the fingerprint of a saved plan.
// Where nobody is asked anything it plans only once, under the migration locks.
func (a applier) run(ctx context.Context, request migrate.Request, saved *migrate.Plan,
	approve func(*migrate.Plan) error) error {
	if a.yes && saved == nil {
		m := *a.migrator
		m.Approve = approve
		if err := m.Run(ctx, request); !errors.Is(err, migrate.ErrNoLayout) || !isTerminal(a.cmd.InOrStdin()) {
			return err
		}
	}
	plan, err := a.plan(ctx, request, saved)
	if err != nil {
		return err
	}
	if saved != nil && saved.Fingerprint != plan.Fingerprint && !plan.Empty() {
		return fmt.Errorf("%w, so nothing was done: plan again", migrate.ErrStale)
	}
	if err := plan.Ready(); err != nil {
		return err
	}
	if err := approve(plan); err != nil || plan.Empty() {
		return err
	}
	return a.migrator.Apply(ctx, plan)
}

// present prints a plan and, if it has steps, asks whether to go on.
func (a applier) present(ctx context.Context, plan *migrate.Plan) error {
	if err := a.flags.printPlan(a.cmd, plan, a.yes || isTerminal(a.cmd.InOrStdin())); err != nil {
		return err
	}
	if !a.yes && isTerminal(a.cmd.InOrStdin()) {
		a.printQuestions(plan)
	}
	if plan.Empty() {
		return nil
	}
	fmt.Fprintln(a.cmd.ErrOrStderr())
	return a.confirm(ctx)
}

// apply plans a request, shows the plan, carries it out and says what comes next.
func (a applier) apply(request migrate.Request, saved *migrate.Plan) error {
	ctx := a.cmd.Context()
	var plan *migrate.Plan
	var start time.Time
	err := a.run(ctx, request, saved, func(p *migrate.Plan) error {
		err := a.present(ctx, p)
		plan, start = p, time.Now()
		return err
	})
	a.reporter.stop()
	if a.yes && plan != nil {
		defer a.printQuestions(plan) // nobody is watching, so they go where a log is read first: at its end
	}
	if err != nil || a.flags.json || plan.Empty() {
		return err
	}
	next, command := a.flags.whatNext(a.cmd, plan, true)
	done := prose.Wrap("", "", fmt.Sprintf("Done in %s. %s", time.Since(start).Round(10*time.Millisecond), next))
	if command != "" {
		done += "  " + command + "\n"
	}
	_, err = fmt.Fprint(a.cmd.OutOrStdout(), done)
	return err
}

func (a applier) printQuestions(plan *migrate.Plan) {
	out := a.cmd.OutOrStdout()
	if a.flags.json {
		out = a.cmd.ErrOrStderr()
	}
	fmt.Fprint(out, plan.QuestionsText())
}

func (a applier) confirm(ctx context.Context) error {
	if a.yes {
		return nil
	}
	if !isTerminal(a.cmd.InOrStdin()) {
		return errors.New("nothing was changed, because there is no terminal to ask on: add --yes to go ahead")
	}
	if word := strings.ToLower(a.ask(ctx, "Go ahead? [y/N] ")); word != "y" && word != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

func (a applier) askLayout(ctx context.Context) (*snowflake.Layout, error) {
	choices := strings.ReplaceAll(migrate.ErrNoLayout.Error(), "--layout ", "")
	fmt.Fprint(a.cmd.ErrOrStderr(), wrapperFor(a.cmd.ErrOrStderr()).message("T"+choices[1:]))
	for {
		answer := a.ask(ctx, "Layout? ")
		if answer == "" {
			return nil, errors.New("nothing was changed, because no layout was chosen")
		}
		layout, err := snowflake.ParseLayout(answer)
		if err == nil {
			return &layout, nil
		}
		fmt.Fprintln(a.cmd.ErrOrStderr(), err)
	}
}

// ask returns the user's next line, which is empty after Ctrl-C or the end of the input.
func (a applier) ask(ctx context.Context, question string) string {
	fmt.Fprint(a.cmd.ErrOrStderr(), question)
	answer := make(chan string, 1)
	go func() { // a read cannot be cancelled, and Ctrl-C must end the wait
		line, _ := a.input.ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		return line
	case <-ctx.Done():
		return ""
	}
}
