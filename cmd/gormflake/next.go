package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

const maxNextCount = 100_000_000

func newNextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "next --dsn DSN [-n COUNT] [--shard-key KEY]",
		Short: "Print new IDs, one a line",
		Long: `Lease a worker from the database and print new IDs, one decimal number a line.
The first use creates the gormflake_* tables there.`,
		Example: `  gormflake next --dsn shop.db
  gormflake next --dsn postgres://app@db.internal/shop -n 1000 > ids.txt
  gormflake next --dsn mysql://app@db.internal/shop --shard-key 1042`,
		Args: cobra.NoArgs,
	}
	address := cmd.Flags().String("dsn", "", "`DSN` of the store that holds the leases (default $"+dsnVariable+")")
	count := cmd.Flags().IntP("count", "n", 1, "how many IDs to print")
	layout := addLayoutFlag(cmd, "layout of a new ID space (default: the recorded one)")
	workers := addWorkersFlag(cmd)
	key := &parsedFlag[int64]{placeholder: "KEY", parse: idtext.ParseShardKey}
	cmd.Flags().Var(key, "shard-key", "give the IDs the shard bits of this number, such as a customer's ID")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *count < 1 || *count > maxNextCount {
			return usagef("-n is %d, and must be from 1 to %d", *count, maxNextCount)
		}
		s, err := openStore(cmd.Context(), *address)
		if err != nil {
			return err
		}
		defer s.Close()
		if key.value != nil {
			if err := checkShardBits(cmd.Context(), s.Store, layout.value); err != nil {
				return err
			}
		}
		options := []snowflake.Option{snowflake.WithLogger(newLogger(cmd))}
		if layout.value != nil {
			options = append(options, snowflake.WithLayout(*layout.value))
		}
		if r := workers.value; r != nil {
			options = append(options, snowflake.WithWorkers(r.lo, r.hi))
		}
		gen, err := snowflake.New(cmd.Context(), s.Store, options...)
		if err != nil {
			return err
		}
		return errors.Join(printIDs(cmd, gen, *count, key.value), gen.Close())
	}
	return cmd
}

// checkShardBits comes before the generator, whose start would fix a layout without shard bits for good.
func checkShardBits(ctx context.Context, store lease.Store, asked *snowflake.Layout) error {
	if asked == nil {
		space, err := snowflake.ReadSpace(ctx, store)
		if err != nil && !errors.Is(err, snowflake.ErrNoSpace) {
			return err
		}
		asked = &space.Layout
	}
	if asked.ShardBits == 0 {
		return fmt.Errorf("%w, which --shard-key needs: leave it out or, for a new ID space, "+
			"give a layout such as --layout default,worker=8,sequence=10,shard=4", snowflake.ErrNoShardBits)
	}
	return nil
}

func printIDs(cmd *cobra.Command, gen *snowflake.Generator, count int, key *int64) error {
	fill := gen.Fill
	if key != nil {
		fill = func(ctx context.Context, ids []int64) error {
			return gen.FillFor(ctx, ids, slices.Repeat([]int64{*key}, len(ids)))
		}
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for ids := make([]int64, min(count, 4096)); count > 0; count -= len(ids) {
		ids = ids[:min(count, len(ids))]
		if err := errors.Join(cmd.Context().Err(), fill(cmd.Context(), ids)); err != nil {
			return errors.Join(err, out.Flush()) // never end on half an ID
		}
		for _, id := range ids {
			line := append(strconv.AppendInt(out.AvailableBuffer(), id, 10), '\n')
			if _, err := out.Write(line); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
