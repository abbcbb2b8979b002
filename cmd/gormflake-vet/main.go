// Command gormflake-vet finds Go code that would damage snowflake IDs. It runs alone, or as
// go vet -vettool. See docs/vet.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/analyzer"
	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/check"
)

const usage = `gormflake-vet finds Go code that would damage snowflake IDs.

Usage:
  gormflake-vet [-model PKG.TYPE]... [-jssafe] [-fix] [PACKAGES]
  go vet -vettool="$(which gormflake-vet)" [-model PKG.TYPE]... [-jssafe] PACKAGES

It knows an ID by the type gormflake.SnowflakeID, the tag snowflake, WithModels or -model.
PACKAGES is ./... unless given. The comment //gormflake:ignore silences its line, or the next.
The exit status is 0 with no finding, 1 with findings, and 2 if the code could not be checked.

Flags:
`

const (
	exitClean = iota
	exitFindings
	exitUnchecked
)

func main() {
	if calledByGoVet(os.Args[1:]) {
		singlechecker.Main(analyzer.New())
	}
	os.Exit(run(".", os.Args[1:], os.Stdout, os.Stderr))
}

func calledByGoVet(args []string) bool {
	return len(args) > 0 &&
		(args[0] == "-flags" || args[0] == "-V=full" || strings.HasSuffix(args[len(args)-1], ".cfg"))
}

type command struct {
	check.Options
	dir, tags      string
	fix, json      bool
	patterns       []string
	stdout, stderr io.Writer
}

func run(dir string, args []string, stdout, stderr io.Writer) int {
	c := command{dir: dir, stdout: stdout, stderr: stderr}
	err := c.parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return exitClean
	}
	var findings []check.Finding
	if err == nil {
		findings, err = c.check()
	}
	if err == nil && c.fix {
		findings, err = c.applyFixes(findings)
	}
	if err == nil {
		err = c.print(findings)
	}
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "gormflake-vet:", err)
		return exitUnchecked
	case len(findings) > 0:
		return exitFindings
	}
	return exitClean
}

// parse takes flags after the packages too.
func (c *command) parse(args []string) error {
	flags := flag.NewFlagSet("gormflake-vet", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	c.Register(flags)
	flags.BoolVar(&c.fix, "fix", false, "apply the fixes that are safe, and report what is left")
	flags.BoolVar(&c.json, "json", false, "print the findings as a JSON array")
	flags.StringVar(&c.tags, "tags", "", "build `tags`, with commas between them")
	for len(args) > 0 {
		err := flags.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			fmt.Fprint(c.stdout, usage)
			flags.SetOutput(c.stdout)
			flags.PrintDefaults()
			return err
		}
		if err != nil {
			return fmt.Errorf("%w (see gormflake-vet -help)", err)
		}
		taken := min(1, flags.NArg())
		c.patterns, args = append(c.patterns, flags.Args()[:taken]...), flags.Args()[taken:]
	}
	if c.patterns == nil {
		c.patterns = []string{"./..."}
	}
	return nil
}

// check returns the findings that the named packages hold or cause.
func (c *command) check() ([]check.Finding, error) {
	named, imported, err := c.load()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(imported, named)
	for _, model := range c.Models {
		if _, err := model.Find(all); err != nil {
			return nil, err
		}
	}
	findings, hasIDs := check.Run(all, c.Options)
	if !hasIDs {
		fmt.Fprintln(c.stderr,
			"These packages have no snowflake ID. Name the models to be migrated with -model PKG.TYPE.")
	}
	elsewhere, _ := check.Run(imported, c.Options)
	return slices.DeleteFunc(findings, func(f check.Finding) bool {
		return slices.ContainsFunc(elsewhere, func(other check.Finding) bool { return other.Key == f.Key })
	}), nil
}
