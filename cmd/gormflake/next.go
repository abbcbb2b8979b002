package main

import (
	"bufio"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/snowflake"
)

const maxNextCount = 100_000_000

func newNextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "next --dsn DSN [-n COUNT]",
		Short: "Print new IDs, one a line",
		Long: `Lease a worker from the database and print new IDs, one decimal number a line.
The first use creates the gormflake_* tables there.`,
		Example: `  gormflake next --dsn shop.db
  gormflake next --dsn postgres://app@db.internal/shop -n 1000 > ids.txt`,
		Args: cobra.NoArgs,
	}
	address := cmd.Flags().String("dsn", "", "`DSN` of the store that holds the leases (default $"+dsnVariable+")")
	count := cmd.Flags().IntP("count", "n", 1, "how many IDs to print")
	layout := addLayoutFlag(cmd, "layout of a new ID space (default: the recorded one)")
	workers := addWorkersFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *count < 1 || *count > maxNextCount {
			return usagef("-n is %d, and must be from 1 to %d", *count, maxNextCount)
		}
		s, err := openStore(cmd.Context(), *address)
		if err != nil {
			return err
		}
		defer s.Close()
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
		return errors.Join(printIDs(cmd, gen, *count), gen.Close())
	}
	return cmd
}

func printIDs(cmd *cobra.Command, gen *snowflake.Generator, count int) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	for ids := make([]int64, min(count, 4096)); count > 0; count -= len(ids) {
		ids = ids[:min(count, len(ids))]
		if err := errors.Join(cmd.Context().Err(), gen.Fill(cmd.Context(), ids)); err != nil {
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
