package main

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/dsn"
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

var (
	dsnFlag = regexp.MustCompile(`^--(dsn|store|replica|segments)(=|$)`)
	// pathOrName matches a file or a table that merely has a colon and an @ in its name.
	// If it is a DSN after all, the error quotes it whole, and run redacts that.
	pathOrName = regexp.MustCompile(`^(--[\w-]+=)?(\.{0,2}/[^=]*|[^:=]*:[^/=@.,]*@[^/=(:@.]*)$`)
)

// maskMisplacedDSNs hides the password in every argument but the value of a flag
// that takes a DSN. No command then has one to print, whole or in pieces.
func maskMisplacedDSNs(args []string) []string {
	masked := make([]string, len(args)) // cobra reads os.Args in place of nil
	awaited := false
	for i, arg := range args {
		masked[i] = arg
		isFlag := !awaited && dsnFlag.MatchString(arg)
		isName := args[0] == "migrate" && pathOrName.MatchString(arg)
		if !awaited && !isFlag && !isName {
			masked[i] = dsn.Mask(arg)
		}
		awaited = isFlag && !strings.Contains(arg, "=")
	}
	return masked
}

// parsedFlag is a flag whose value is nil until it is given.
type parsedFlag[T any] struct {
	value       *T
	text        string
	placeholder string
	parse       func(text string) (T, error)
}

func (f *parsedFlag[T]) Type() string { return f.placeholder }

// String is what was given. Help shows it as the default, and there is none.
func (f *parsedFlag[T]) String() string { return f.text }

func (f *parsedFlag[T]) Set(text string) error {
	value, err := f.parse(dsn.Mask(text))
	f.value, f.text = &value, dsn.Mask(text)
	return err
}

func addLayoutFlag(cmd *cobra.Command, usage string) *parsedFlag[snowflake.Layout] {
	f := &parsedFlag[snowflake.Layout]{placeholder: "LAYOUT", parse: snowflake.ParseLayout}
	cmd.Flags().Var(f, "layout", usage)
	return f
}

type workerRange struct{ lo, hi int }

func addWorkersFlag(cmd *cobra.Command) *parsedFlag[workerRange] {
	f := &parsedFlag[workerRange]{placeholder: "LO-HI", parse: parseWorkers}
	cmd.Flags().Var(f, "workers", "take a worker from this range only, and leave the others to Leaf and the like")
	return f
}

func parseWorkers(text string) (workerRange, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	lo, loErr := strconv.Atoi(first)
	hi, hiErr := strconv.Atoi(last)
	if loErr != nil || hiErr != nil || lo > hi {
		return workerRange{}, errors.New("it must be a number or a range such as 512-1023")
	}
	return workerRange{lo, hi}, nil
}
