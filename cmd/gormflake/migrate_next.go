package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gormflake/gormflake/internal/prose"
	"github.com/gormflake/gormflake/migrate"
)

// whatNext says what follows a plan, and with which command. An operator reads it last,
// so it must not contradict a warning.
func (f *migrateFlags) whatNext(cmd *cobra.Command, plan *migrate.Plan, done bool) (advice, command string) {
	reached := map[migrate.Stage]bool{}
	back := false
	for _, d := range plan.Databases {
		for _, t := range d.Tables {
			reached[t.To] = reached[t.To] || t.From != t.To
			back = back || t.From == migrate.StageSwitched && t.To == migrate.StageEnabled
		}
	}
	deploy := "deploy the code with db.Use(gormflake.New())"
	if len(plan.Databases) > 1 || f.store != "" {
		deploy = "deploy the code with one generator on the store that holds the leases, " +
			"and db.Use(gormflake.New(gormflake.WithGenerator(gen)))"
	}
	next, now := "Afterwards, ", "then"
	if done {
		next, now = "Next, ", "now"
	}
	then := func(verb string) string {
		flags := givenFlags(cmd, func(name string) bool { return name == "dsn" || name == "store" })
		if plan.Request.All {
			flags = append(flags, "--all")
		}
		return commandLine(verb, flags, plan.Request.Tables)
	}
	switch {
	case back:
		return "Old writers can " + now + " insert again. To go all the way back, deploy the old code and run:",
			then("rollback")
	case reached[migrate.StagePrepared]:
		return next + deploy + ". When every writer has it, run:", then("switch")
	case reached[migrate.StageSwitched]:
		return "New rows " + now + " get snowflakes. Once you will not go back, run:", then("finish")
	case reached[migrate.StageNoBand]:
		return next + "stop the old writers of the no-band tables, and only then " + deploy + ". Then run:",
			then("finish")
	case reached[migrate.StageEnabled]:
		return next + deploy + ". When no old writer is left, run:", then("finish")
	case reached[migrate.StageWidened] && plan.Request.WidenOnly:
		return "Once all code holds IDs in 64 bits, see what is left to do:", then("plan")
	}
	return "", ""
}

// sameCommand returns the command that carries out the plan which cmd only shows.
func sameCommand(cmd *cobra.Command) string {
	flags := givenFlags(cmd, func(name string) bool { return name != "verbose" })
	if cmd.Name() == "plan" {
		return commandLine("apply", flags, cmd.Flags().Args())
	}
	return commandLine(cmd.Name(), append(flags, "--yes"), cmd.Flags().Args())
}

func commandLine(verb string, flags, tables []string) string {
	words := append([]string{"gormflake migrate", verb}, flags...)
	if slices.ContainsFunc(tables, func(table string) bool { return strings.HasPrefix(table, "-") }) {
		words = append(words, "--")
	}
	for _, table := range tables {
		words = append(words, prose.ShellWord(table))
	}
	return strings.Join(words, " ")
}

// dsnVariables are the flags that take a DSN, with the shell variables that stand in for it.
var dsnVariables = map[string]string{"dsn": "DSN", "store": "STORE", "replica": "REPLICA"}

// plainDSN matches only what has no room for a secret: a path, or an SQL server's URL with no password or options.
var plainDSN = regexp.MustCompile(
	`^((sqlite:)?[\w./-]+|(mysql|mariadb|postgres|postgresql)://([\w.-]+@)?[\w.-]+(:\d+)?/[\w-]*(\?sslmode=[a-z-]+)?)$`)

// givenFlags returns the wanted flags of the command line, as a shell reads them.
func givenFlags(cmd *cobra.Command, wanted func(name string) bool) (words []string) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || !wanted(flag.Name) {
			return
		}
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for i, value := range values {
			word := "--" + flag.Name
			switch variable := dsnVariables[flag.Name]; {
			case flag.NoOptDefVal == value && value != "":
			case flag.NoOptDefVal != "":
				word += "=" + value
			case variable == "" || plainDSN.MatchString(value):
				word += " " + prose.ShellWord(value)
			case len(values) > 1:
				word += fmt.Sprintf(` "$%s%d"`, variable, i+1)
			default:
				word += ` "$` + variable + `"`
			}
			words = append(words, word)
		}
	})
	return words
}
