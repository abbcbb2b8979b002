package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status --dsn DSN [TABLE...]",
		Short: "Show each table's stage, key range and drift",
		Long: `Show each table's stage, how much of its key's range is used, how many rows old
writers have put into the legacy band, and any drift. For a prepared table it also
shows which processes run gormflake, and whether rows still arrive from anything
else. It changes no table of yours, and exits 1 on drift, so a monitor can run it.`,
		Example: `  gormflake migrate status --dsn "$DSN"
  gormflake migrate status --dsn "$DSN" orders --json`,
	}
	f := addMigrateFlags(cmd, "")
	_ = cmd.Flags().MarkHidden("all") // accepted and ignored, since it is the default here
	cmd.RunE = func(cmd *cobra.Command, tables []string) error {
		return f.connect(cmd.Context(), func(m *migrate.Migrator) error {
			all, err := m.Status(cmd.Context(), tables...)
			if err != nil {
				return err
			}
			if f.json {
				err = printIndented(cmd.OutOrStdout(), all)
			} else {
				err = printStatus(cmd.OutOrStdout(), all, len(m.Databases) > 1)
			}
			drifted := 0
			for _, s := range all {
				drifted += min(len(s.Drift), 1)
			}
			if err == nil && drifted > 0 {
				err = fmt.Errorf("drift in %d of %d tables", drifted, len(all))
			}
			return err
		})
	}
	return cmd
}

func printStatus(out io.Writer, all []migrate.TableStatus, sharded bool) error {
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, "No table has a single integer key.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if sharded {
		fmt.Fprint(table, "DATABASE\t")
	}
	fmt.Fprintln(table, "TABLE\tKEY\tSTAGE\tHIGHEST\tRANGE USED\tBAND ROWS")
	var notes strings.Builder
	for _, s := range all {
		name := s.Table
		if sharded {
			fmt.Fprint(table, s.Database+"\t")
			name += " in " + s.Database
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.1f%%\t%d\n",
			prose.Printable(s.Table), prose.Printable(s.Key+" "+s.Type), s.Stage, s.Highest, 100*s.Used, s.BandRows)
		if s.Writers != nil {
			notes.WriteString(wrapperFor(out)("WRITERS ", hanging, name+": "+s.Writers.String()))
		}
		for _, text := range s.Drift {
			notes.WriteString(wrapperFor(out)("DRIFT ", hanging, name+": "+text))
		}
	}
	if err := table.Flush(); err != nil || notes.Len() == 0 {
		return err
	}
	_, err := fmt.Fprint(out, "\n", notes.String())
	return err
}
