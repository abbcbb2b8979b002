package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify --dsn DSN... [TABLE... | --all]",
		Short: "Look for duplicate keys, orphans and misplaced rows",
		Long: `Say whether it is safe to merge, split or switch now. verify looks for the same key
on two shards, counters and rows in another database's slice, a second home or a
clone, references without a parent, and values stuck at a 32-bit limit. With
--shard-key it also looks for rows on the wrong shard.

It changes nothing, takes no lock and needs only SELECT, so it can run under writes
or on replicas. It exits 1 on a finding.`,
		Example: `  gormflake migrate verify --dsn "$DSN" --all
  gormflake migrate verify --dsn "$SHARD0" --dsn "$SHARD1" orders --shard-key orders.customer_id`,
	}
	f := addMigrateFlags(cmd, "")
	var request migrate.VerifyRequest
	var allowed []string
	flags := cmd.Flags()
	flags.Lookup("all").Usage = "check every table, as with no TABLE"
	flags.Lookup("store").Usage = "`DSN` of the store that holds the leases, if no --dsn does"
	flags.StringArrayVar(&request.ShardKeys, "shard-key", nil,
		"the `TABLE.COLUMN` whose value modulo the number of shards says on which --dsn a row belongs, from 0")
	flags.StringArrayVar(&request.Refs, "ref", nil, "check a reference that is not found, as `TABLE.COLUMN=PARENT`")
	flags.StringArrayVar(&request.SkipRefs, "skip-ref", nil, "rule out a `TABLE.COLUMN` that holds no IDs")
	flags.StringSliceVar(&allowed, "allow", nil, "show findings of this `KIND`, such as old-key-overlap, and exit 0")
	cmd.RunE = func(cmd *cobra.Command, tables []string) error {
		request.Tables, request.All = tables, f.request.All
		for _, kind := range allowed {
			request.Allow = append(request.Allow, migrate.FindingKind(kind))
		}
		if err := request.Validate(); err != nil {
			return usageError{err}
		}
		if f.lockWait <= 0 {
			return usagef("--lock-wait must be above 0")
		}
		f.needsStore = true
		return f.connect(cmd.Context(), func(m *migrate.Migrator) error {
			m.Progress = printEvery(cmd.ErrOrStderr(), 10*time.Second)
			report, err := m.Verify(cmd.Context(), request)
			if err != nil {
				return err
			}
			if f.json {
				err = printIndented(cmd.OutOrStdout(), report)
			} else {
				_, err = fmt.Fprint(cmd.OutOrStdout(), report)
			}
			if err == nil && !report.Clean {
				err = errors.New("it is not safe to merge, split or switch: see the findings")
			}
			return err
		})
	}
	return cmd
}

// printEvery shows that a long run is alive, and keeps a short one silent.
func printEvery(out io.Writer, interval time.Duration) func(migrate.Progress) {
	last := time.Now()
	return func(p migrate.Progress) {
		if time.Since(last) >= interval {
			last = time.Now()
			fmt.Fprintln(out, prose.Printable(p.Note))
		}
	}
}
