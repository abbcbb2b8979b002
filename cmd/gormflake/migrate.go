package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move auto-increment tables onto snowflake IDs",
		Long: `Move auto-increment tables onto snowflake IDs. Old rows keep their IDs.

  1. prepare   widen the columns, at leisure; IDs stay small
  2.           deploy the code with the plugin, which lies dormant
  3. switch    give snowflakes to all processes at one instant
  4. finish    once you will not go back

If some writer can never be changed, use apply in place of prepare and switch.
Whatever interrupts a command, run it again and it finishes the job.`,
		Example: `  gormflake migrate prepare --dsn mysql://app@db.internal/shop orders --layout jssafe
  gormflake migrate status  --dsn mysql://app@db.internal/shop
  gormflake migrate switch  --dsn mysql://app@db.internal/shop orders`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: prepare, switch, plan, apply, status, verify, finish, rollback or rekey")
		},
	}
	cmd.AddCommand(newPrepareCommand(), newSwitchCommand(), newPlanCommand(), newApplyCommand(),
		newStatusCommand(), newVerifyCommand(), newFinishCommand(), newRollbackCommand(), newRekeyCommand())
	return cmd
}

// migrateFlags are the flags that the migrate commands share.
type migrateFlags struct {
	dsns            []string
	store           string
	needsStore      bool // a --store that cannot be reached is an error, even without an action
	json, verbose   bool
	lockWait        time.Duration
	rate            int
	replicas        []string
	maxLag          time.Duration
	pause, holdSwap string
	request         migrate.Request
	layout          *parsedFlag[snowflake.Layout]
}

func addMigrateFlags(cmd *cobra.Command, action migrate.Action) *migrateFlags {
	f := &migrateFlags{
		request: migrate.Request{Action: action}, layout: new(parsedFlag[snowflake.Layout]), maxLag: time.Second,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.dsns, "dsn", nil,
		"`DSN` of the database; repeat it for each shard (default $"+dsnVariable+")")
	flags.BoolVar(&f.request.All, "all", false, "take every eligible table")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	if action != "" {
		flags.BoolVarP(&f.verbose, "verbose", "v", false,
			"show each step with its SQL, and the evidence for each column")
	}
	flags.DurationVar(&f.lockWait, "lock-wait", time.Minute, "how long to keep trying for a lock")
	flags.StringVar(&f.store, "store", "",
		"`DSN` of the store that should hold the leases (default the present one, or the first database)")
	if action == migrate.Rollback {
		flags.Lookup("store").Usage = "`DSN` of the store that holds the leases, if the layout has shard bits"
	}
	if action == migrate.Switch {
		flags.BoolVar(&f.request.Force, "force", false, "switch even though a writer without gormflake would fail")
	}
	if action == migrate.Rekey {
		_ = flags.MarkHidden("all") // the request says why it is refused
		flags.Lookup("store").Usage = "`DSN` of the store that holds the leases, if no --dsn does"
		flags.IntVar(&f.rate, "max-rate", 0, "rekey at most this many `ROWS` a second (default no limit)")
		flags.BoolVar(&f.request.Force, "force", false,
			"rekey even though the updates fire triggers, or rows of one shard are in several databases")
		flags.StringArrayVar(&f.request.ShardKeys, "shard-key", nil,
			"the `TABLE.COLUMN` by which a table is sharded, if the layout has shard bits; repeat it for each table")
	}
	if action != migrate.Enable && action != migrate.Prepare {
		return f
	}
	flags.BoolVar(&f.request.Force, "force", false,
		"move a counter out of a slice that no --dsn has, because a shard has left it")
	flags.StringArrayVar(&f.request.Refs, "ref", nil, "add a reference that the plan misses, as `TABLE.COLUMN=PARENT`")
	flags.StringArrayVar(&f.request.SkipRefs, "skip-ref", nil,
		"rule out a `TABLE.COLUMN` that only looks like a reference")
	flags.StringVar((*string)(&f.request.Mode), "mode", "auto",
		"how to widen: `auto|online|blocking`; auto is online for large tables")
	flags.IntVar(&f.rate, "max-rate", 0, "copy at most this many `ROWS` a second when online (default no limit)")
	flags.StringArrayVar(&f.replicas, "replica", nil,
		"`DSN` of a replica that an online copy waits for; repeat it for each")
	flags.DurationVar(&f.maxLag, "max-lag", time.Second, "how far a replica may lag before the copy waits")
	flags.StringVar(&f.pause, "pause", "", "copy nothing while `FILE` exists")
	flags.StringVar(&f.holdSwap, "hold-swap", "", "keep an online copy current, and do not swap, while `FILE` exists")
	if action == migrate.Prepare {
		f.layout = addLayoutFlag(cmd,
			"layout of a new ID space: jssafe if IDs reach browsers as numbers, or else default")
		return f
	}
	flags.BoolVar(&f.request.WidenOnly, "widen-only", false, "widen the columns, and keep IDs small for now")
	flags.BoolVar(&f.request.NoBand, "no-band", false, "do not protect old writers, because all writers switch at once")
	f.layout = addLayoutFlag(cmd, "layout of a new ID space (default the recorded one, or else \"default\")")
	return f
}

// complete adds the arguments to the request, and checks it.
func (f *migrateFlags) complete(tables []string) error {
	f.request.Tables, f.request.Layout = tables, f.layout.value
	if f.lockWait <= 0 || f.rate < 0 {
		return usagef("--lock-wait must be above 0, and --max-rate cannot be negative")
	}
	if len(tables) == 0 && !f.request.All && len(f.dsns) < 2 && f.store == "" && f.request.Action != migrate.Rekey {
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
	if f.maxLag <= 0 || slices.Contains(f.replicas, "") {
		return usagef("--max-lag must be above 0, and no --replica can be empty")
	}
	m := &migrate.Migrator{
		LockWait: f.lockWait, RowsPerSecond: f.rate, MaxLag: f.maxLag, PauseFile: f.pause, HoldSwapFile: f.holdSwap,
	}
	for _, text := range f.replicas {
		db, name, err := openDatabase(ctx, text)
		if err != nil {
			return fmt.Errorf("--replica: %w", err)
		}
		defer db.Close()
		m.Replicas = append(m.Replicas, migrate.Database{Name: name, DB: db})
	}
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
	if f.store != "" {
		s, err := openStore(ctx, f.store)
		switch {
		case err == nil:
			defer s.Close()
			m.Store, m.StoreName = s.Store, s.name
		case f.request.Action == migrate.Rollback: // it works without, and warns if that matters
		case f.needsStore, errors.Is(err, dsn.ErrNoSQLite): // unlike an outage, this will not pass
			return err
		case f.request.Action != "" && f.request.Action != migrate.Finish: // these two say so if they need it
			return err
		}
	}
	return use(m)
}

// isTerminal takes a reader or a writer.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
