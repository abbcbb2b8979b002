package main

import (
	"cmp"
	"os"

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

// options returns what a generator of this command needs.
func (f *layoutFlag) options(cmd *cobra.Command) []snowflake.Option {
	options := []snowflake.Option{snowflake.WithLogger(newLogger(cmd))}
	if f.layout != nil {
		options = append(options, snowflake.WithLayout(*f.layout))
	}
	return options
}
