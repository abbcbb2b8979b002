package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"
)

// No counter of this shop gets that far, and every snowflake is above it.
const lastCounted = math.MaxInt32

// report prints who wrote which IDs and what went wrong, and fails if anything did.
func (s *shop) report(out io.Writer) error {
	if err := s.printOrders(out); err != nil {
		return err
	}
	var err error
	count := func(query string, args ...any) (n int64) {
		err = errors.Join(err, s.QueryRow("SELECT COUNT(*) FROM "+query, args...).Scan(&n))
		return n
	}
	band, _ := layout.Band()
	for _, harm := range []struct {
		n    int64
		what string
	}{
		{s.failures.Load(), "failed inserts"},
		{s.repeatedHooks.Load(), "hooks that ran twice"},
		{count("orders WHERE id >= ?", band), "IDs in the legacy band"},
		{count("items WHERE order_id <= ?1 AND id > (SELECT MIN(id) FROM items WHERE order_id > ?1)", lastCounted),
			"counter rows after the first snowflake"},
		{count("orders") - oldOrders - s.polled.Load(), "orders that the poller missed"},
		{oldOrders - count(`orders o JOIN items i ON order_id = o.id
			WHERE writer = 'years of sales' AND product = 'tea no. ' || o.id`),
			"old orders that lost their ID or item"},
	} {
		fmt.Fprintf(out, "%d %s\n", harm.n, harm.what)
		if harm.n != 0 {
			err = errors.Join(err, errors.New("there are "+harm.what))
		}
	}
	return err
}

func (s *shop) printOrders(out io.Writer) error {
	rows, err := s.Query(`SELECT writer, IIF(id > ?, 'snowflake', 'counter') AS kind, COUNT(*), MIN(id), MAX(id)
		FROM orders GROUP BY writer, kind ORDER BY MIN(id)`, lastCounted)
	if err != nil {
		return err
	}
	defer rows.Close()
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nwritten by\tkind of ID\torders\tlowest ID\thighest ID")
	for rows.Next() {
		var writer, kind, count, lowest, highest string
		if err := rows.Scan(&writer, &kind, &count, &lowest, &highest); err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", writer, kind, count, lowest, highest)
	}
	fmt.Fprintln(table)
	return errors.Join(rows.Err(), table.Flush())
}
