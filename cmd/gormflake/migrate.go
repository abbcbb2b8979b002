package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move auto-increment tables onto snowflake IDs",
		Long: `Move auto-increment tables onto snowflake IDs. Old rows keep their IDs.

  1. plan                 read what would happen; this changes nothing
  2. apply --widen-only   at leisure, if some code still holds IDs in 32 bits
  3. apply                just before you deploy the code that writes snowflakes
  4. finish               once the last old writer is gone

Whatever interrupts a command, run it again and it finishes the job.`,
		Example: `  gormflake migrate plan   --dsn mysql://app@db.internal/shop orders
  gormflake migrate apply  --dsn mysql://app@db.internal/shop orders
  gormflake migrate status --dsn mysql://app@db.internal/shop`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: plan, apply, status, finish or rollback")
		},
	}
	cmd.AddCommand(newPlanCommand(), newApplyCommand(), newStatusCommand(), newFinishCommand(), newRollbackCommand())
	return cmd
}

// migrateFlags are the flags that the migrate commands share.
type migrateFlags struct {
	dsns     []string
	store    string
	json     bool
	lockWait time.Duration
	rate     int
	request  migrate.Request
	layout   *parsedFlag[snowflake.Layout]
}

func addMigrateFlags(cmd *cobra.Command, action migrate.Action) *migrateFlags {
	f := &migrateFlags{request: migrate.Request{Action: action}, layout: new(parsedFlag[snowflake.Layout])}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.dsns, "dsn", nil,
		"`DSN` of the database; repeat it for each shard (default $"+dsnVariable+")")
	flags.BoolVar(&f.request.All, "all", false, "take every eligible table")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.DurationVar(&f.lockWait, "lock-wait", time.Minute, "how long to keep trying for a lock")
	flags.StringVar(&f.store, "store", "",
		"`DSN` of the store that should hold the leases (default the present one, or the first database)")
	if action != migrate.Enable {
		_ = flags.MarkHidden("store") // accepted and ignored, so that a script can give every command the same flags
		return f
	}
	flags.StringArrayVar(&f.request.Refs, "ref", nil, "add a reference that the plan misses, as `TABLE.COLUMN=PARENT`")
	flags.StringArrayVar(&f.request.SkipRefs, "skip-ref", nil,
		"rule out a `TABLE.COLUMN` that only looks like a reference")
	flags.BoolVar(&f.request.WidenOnly, "widen-only", false, "widen the columns, and keep IDs small for now")
	flags.BoolVar(&f.request.NoBand, "no-band", false, "do not protect old writers, because all writers switch at once")
	flags.StringVar((*string)(&f.request.Mode), "mode", "auto",
		"how to widen: `auto|online|blocking`; auto is online for large tables")
	flags.IntVar(&f.rate, "max-rate", 0, "copy at most this many `ROWS` a second when online (default no limit)")
	f.layout = addLayoutFlag(cmd, "layout of a new ID space (default the recorded one, or else \"default\")")
	return f
}

// complete adds the arguments to the request, and checks it.
func (f *migrateFlags) complete(tables []string) error {
	f.request.Tables, f.request.Layout = tables, f.layout.value
	if f.lockWait <= 0 || f.rate < 0 {
		return usagef("--lock-wait must be above 0, and --max-rate cannot be negative")
	}
	if len(tables) == 0 && !f.request.All && len(f.dsns) < 2 && f.store == "" {
		return usagef("no table is given: name one, or use --all")
	}
	if err := f.request.Validate(); err != nil {
		return usageError{err}
	}
	return nil
}

// connect opens the databases and the store, and calls use.
func (f *migrateFlags) connect(ctx context.Context, use func(*migrate.Migrator) error) error {
	if len(f.dsns) == 0 {
		f.dsns = []string{""}
	}
	m := &migrate.Migrator{LockWait: f.lockWait, RowsPerSecond: f.rate}
	for _, flag := range f.dsns {
		if flag == "" && len(f.dsns) > 1 {
			return usagef("one --dsn is empty")
		}
		text, err := dsnOrEnv(flag)
		if err != nil {
			return err
		}
		db, name, err := openDatabase(ctx, text)
		if err != nil {
			return err
		}
		defer db.Close()
		m.Databases = append(m.Databases, migrate.Database{Name: name, DB: db})
	}
	if f.store != "" && f.request.Action == migrate.Enable {
		s, err := openStore(ctx, f.store)
		if err != nil {
			return err
		}
		defer s.Close()
		m.Store, m.StoreName = s.Store, s.name
	}
	return use(m)
}

// isTerminal takes a reader or a writer.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
