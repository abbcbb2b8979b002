package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/snowflake"
)

const dsnVariable = "GORMFLAKE_DSN"

// dsnOrEnv returns the flag's value, or else the environment's. The variable is
// not the flag's default, because help would print it.
func dsnOrEnv(flag string) (string, error) {
	text := cmp.Or(flag, os.Getenv(dsnVariable))
	if text == "" {
		return "", usagef("no database is given: use --dsn or set %s", dsnVariable)
	}
	return text, nil
}

// layoutFlag is --layout. Its layout is nil until the flag is given.
type layoutFlag struct{ layout *snowflake.Layout }

func addLayoutFlag(cmd *cobra.Command, usage string) *layoutFlag {
	f := new(layoutFlag)
	cmd.Flags().Var(f, "layout", usage)
	return f
}

func (f *layoutFlag) Type() string { return "LAYOUT" }

func (f *layoutFlag) String() string {
	if f.layout == nil {
		return ""
	}
	return f.layout.String()
}

func (f *layoutFlag) Set(text string) error {
	layout, err := snowflake.ParseLayout(text)
	if err == nil {
		f.layout = &layout
	}
	return err
}

// workersFlag is --workers.
type workersFlag struct {
	lo, hi int
	given  bool
}

func addWorkersFlag(cmd *cobra.Command) *workersFlag {
	f := new(workersFlag)
	cmd.Flags().Var(f, "workers", "take a worker from this range only, and leave the others to Leaf and the like")
	return f
}

func (f *workersFlag) Type() string { return "LO-HI" }

func (f *workersFlag) String() string {
	if !f.given {
		return ""
	}
	return fmt.Sprintf("%d-%d", f.lo, f.hi)
}

func (f *workersFlag) Set(text string) error {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	lo, loErr := strconv.Atoi(first)
	hi, hiErr := strconv.Atoi(last)
	if loErr != nil || hiErr != nil || lo > hi {
		return errors.New("it must be a number or a range such as 512-1023")
	}
	*f = workersFlag{lo, hi, true}
	return nil
}
