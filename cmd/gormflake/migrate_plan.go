package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/migrate"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan --dsn DSN [TABLE... | --all]",
		Short: "Show what apply would do, and change nothing",
		Long: `Show what apply would do: what changes, how long it takes, what waits, what cannot
be undone and what needs a decision. --verbose adds every step with its SQL, and how
each column was found. This changes nothing, and a user who may only read can run it.`,
		Example: `  gormflake migrate plan --dsn shop.db orders
  gormflake migrate plan --dsn "$DSN" orders --ref audit_log.row_id=orders
  gormflake migrate plan --dsn "$DSN" --all --json > plan.json
  gormflake migrate plan --dsn "$DSN" orders --sql > orders.sql`,
	}
	f := addMigrateFlags(cmd, migrate.Enable)
	script := addSQLFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, tables []string) error {
		if err := f.complete(tables); err != nil {
			return err
		}
		return showPlan(cmd, f, *script)
	}
	return cmd
}

func addSQLFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("sql", false,
		"change nothing, and print only the SQL, for a DBA or a migration tool to run")
}

func showPlan(cmd *cobra.Command, f *migrateFlags, script bool) error {
	if script && f.json {
		return usagef("give either --sql or --json, not both")
	}
	if script && f.request.Mode == migrate.Auto {
		f.request.Mode = migrate.Blocking
	}
	return f.connect(cmd.Context(), func(m *migrate.Migrator) error {
		m.Progress = newReporter(cmd.ErrOrStderr(), false).report
		plan, err := m.Plan(cmd.Context(), f.request)
		if err != nil {
			return err
		}
		if !script {
			return f.printPlan(cmd, plan, false)
		}
		text, err := plan.SQL()
		if err == nil {
			_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		}
		return err
	})
}

// printPlan ends the opening with the command that carries the plan out or, if this one is about to, with what follows.
func (f *migrateFlags) printPlan(cmd *cobra.Command, plan *migrate.Plan, running bool) error {
	if f.json {
		return printIndented(cmd.OutOrStdout(), plan)
	}
	options := migrate.TextOptions{Verbose: f.verbose, OmitQuestions: running}
	if running {
		options.Next, options.Command = f.whatNext(cmd, plan, false)
		options.Next = cmp.Or(options.Next, "Nothing has to follow this.")
	} else {
		options.Next, options.Command = "To carry this plan out:", sameCommand(cmd)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), plan.Text(options))
	return err
}

func printIndented(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
