package main

import (
	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/migrate"
)

func newPrepareCommand() *cobra.Command {
	return newChangeCommand(migrate.Prepare, &cobra.Command{
		Use:   "prepare --dsn DSN [TABLE... | --all] --layout LAYOUT",
		Short: "Make tables ready for snowflake IDs, and keep their IDs small",
		Long: `Widen each table's key and the columns that hold it, record the ID space, and
create gormflake's tables. Old code notices nothing, and the plugin lies dormant
until switch. It shows the plan and asks first. Running it again finishes an
interrupted run, repairs drift, or does nothing. rollback undoes it.

A new ID space needs a layout, which is for ever:
  jssafe   if IDs reach browsers as numbers: no API changes with int64 keys,
           and at most 64 processes
  default  otherwise: IDs travel as strings`,
		Example: `  gormflake migrate prepare --dsn shop.db orders --layout jssafe
  gormflake migrate prepare --dsn "$SHARD1" --dsn "$SHARD2" --all --layout default --yes`,
	})
}

func newSwitchCommand() *cobra.Command {
	return newChangeCommand(migrate.Switch, &cobra.Command{
		Use:   "switch --dsn DSN [TABLE... | --all]",
		Short: "Give prepared tables snowflake IDs, for all processes at one instant",
		Long: `Fence each table's counter, which wakes the plugin in every process. It takes a
moment at any size, and needs no restart. On PostgreSQL every other writer gets
snowflakes too. Elsewhere such a writer fails, so switch first watches for one,
and refuses if it sees any. It also installs the SQL function gormflake_next(),
and gormflake_next_for(key) for a layout with shard bits.
Running it again repairs drift. apply is the way back.`,
		Example: `  gormflake migrate switch --dsn "$DSN" orders`,
	})
}

func newApplyCommand() *cobra.Command {
	return newChangeCommand(migrate.Enable, &cobra.Command{
		Use:   "apply --dsn DSN [TABLE... | --all]",
		Short: "Make tables take snowflake IDs beside writers that cannot be changed",
		Long: `Widen each table's key and the columns that hold it, raise the ID space above the
highest key, and move old writers out of the snowflakes' way. It shows the plan
and asks first. Running it again finishes an interrupted run, repairs drift, or
does nothing.

Old writers then get IDs in the legacy band, which sort last for good. If all
writers can be changed, prepare and switch avoid that.

Several --dsn put every shard into one ID space. With those or --store, and no
table, it only gathers the databases or moves the leases.`,
		Example: `  gormflake migrate apply --dsn shop.db orders
  gormflake migrate apply --dsn "$DSN" --all --widen-only --yes
  gormflake migrate apply --dsn "$SHARD1" --dsn "$SHARD2" orders
  gormflake migrate apply --dsn "$DSN" --plan plan.json`,
	})
}

func newFinishCommand() *cobra.Command {
	return newChangeCommand(migrate.Finish, &cobra.Command{
		Use:   "finish --dsn DSN [TABLE... | --all]",
		Short: "Remove auto-increment once the old writers are gone",
		Long: `Remove auto-increment, so that a stray old writer fails and no longer adds rows
out of order. It shows the plan and asks first. rollback undoes it.`,
		Example: `  gormflake migrate finish --dsn "$DSN" orders`,
	})
}

func newRollbackCommand() *cobra.Command {
	return newChangeCommand(migrate.Rollback, &cobra.Command{
		Use:   "rollback --dsn DSN [TABLE... | --all]",
		Short: "Return tables to auto-increment",
		Long: `Return tables to auto-increment, and to their original column types where the data
still fit. It never rewrites or deletes a row. It shows the plan, with whatever it
cannot undo, and asks first. Stop the writers of snowflakes before you run it.`,
		Example: `  gormflake migrate rollback --dsn "$DSN" orders`,
	})
}

func newRekeyCommand() *cobra.Command {
	return newChangeCommand(migrate.Rekey, &cobra.Command{
		Use:   "rekey --dsn DSN TABLE...",
		Short: "Give the rows in the legacy band snowflake IDs",
		Long: `Give band rows fresh snowflakes in their old order, with every reference that the
plan knows. The table gormflake_rekeyed keeps the old and new IDs, for links that
have left the database. It needs switched or finished tables, and every shard.
It shows the plan and asks first, and works in small transactions while the
application runs. Running it again finishes an interrupted run. Nothing undoes it.
If the layout has shard bits, each table needs a --shard-key for its new IDs.`,
		Example: `  gormflake migrate rekey --dsn "$DSN" orders
  gormflake migrate rekey --dsn "$SHARD1" --dsn "$SHARD2" orders --max-rate 1000
  gormflake migrate rekey --dsn "$DSN" orders --shard-key orders.customer_id`,
	})
}
