package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/internal/space"
	"github.com/gormflake/gormflake/lease"
)

func newWorkersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workers --dsn DSN",
		Short: "Show the ID space and who holds its workers",
		Long: `Show the ID space and its worker records. This changes nothing.

A worker is held (a generator renewed it lately), lapsed (its holder died, or has
lost the store), reserved (for a database's gormflake_next()) or free. CEILING is
the time up to which it has been granted.`,
		Example: "  gormflake workers --dsn mysql://app@db.internal/shop",
		Args:    cobra.NoArgs,
	}
	address := cmd.Flags().String("dsn", "", "`DSN` of the store that holds the leases (default $"+dsnVariable+")")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		s, err := openStore(ctx, *address)
		if err != nil {
			return err
		}
		defer s.Close()
		record, err := s.Space(ctx)
		if err := cmp.Or(err, record.CheckFormat()); err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if record.Version == 0 {
			_, err := fmt.Fprintln(out, s.name,
				"has no ID space yet: no generator has started there, and no table was migrated.")
			return err
		}
		fmt.Fprintf(out, "space   %s (%s)\nlayout  %s\n", record.ID, record.Role, record.Layout)
		if record.Role != lease.Home {
			home := cmp.Or(record.Home, "the store that its generators use")
			_, err := fmt.Fprintf(out, "This store grants no leases. They are in %s.\n", home)
			return err
		}
		fmt.Fprintf(out, "floor   %d\n\n", record.Floor)
		now, err := s.Now(ctx)
		if err != nil {
			return err
		}
		workers, err := s.Workers(ctx)
		if err != nil {
			return err
		}
		return printWorkers(out, workers, now)
	}
	return cmd
}

func printWorkers(out io.Writer, workers []lease.Worker, now time.Time) error {
	if len(workers) == 0 {
		_, err := fmt.Fprintln(out, "No worker has been leased yet.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKER\tSTATE\tCEILING\tHOLDER")
	for _, w := range workers {
		id, state, ceiling := strconv.Itoa(w.ID), "held", time.UnixMilli(w.Ceiling).UTC().Format(idtext.TimeFormat)
		switch {
		case w.ID == space.TurnRecord:
			id, state, ceiling = "-", "turn", "-"
		case w.Reserved():
			state, ceiling = "reserved", "-"
		case w.Holder == "":
			state = "free"
		case w.Ceiling <= now.UnixMilli():
			state = "lapsed"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", id, state, ceiling, cmp.Or(w.Holder, "-"))
	}
	return table.Flush()
}
