// Command gormflake migrates auto-increment tables to snowflake IDs, and issues,
// decodes and serves such IDs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // for a DSN with loc=Asia/Shanghai, on Windows without Go or in a bare container

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/internal/dsn"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C ends the process at once. A second SIGTERM must not,
	// because wrappers such as timeout(1) send two.
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil))) // so that a store's warnings look like newLogger's
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// usageError is a mistake in the command line that a command found itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// unknownShorthand matches pflag's error, which has no type in the oldest version that we take.
var unknownShorthand = regexp.MustCompile(`^unknown shorthand flag: '(.+?)' in -`)

// run returns the exit status: 0 done, 1 refused or failed, 2 wrong usage.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(maskMisplacedDSNs(args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletionCommand(root)
	started := false // until then, an error means that cobra refused the command line
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	message := strings.TrimPrefix(strings.TrimSpace(err.Error()), "snowflake: ")
	if unknown := unknownShorthand.FindStringSubmatch(message); unknown != nil {
		message = "unknown shorthand flag: -" + unknown[1] // the rest may be mysql's -pPASSWORD
	}
	fmt.Fprint(stderr, wrapperFor(stderr).message("gormflake: "+dsn.Redact(message, args...)))
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gormflake",
		Short: "Snowflake IDs for new and legacy tables",
		Long: `gormflake moves auto-increment tables onto snowflake IDs, above their current
maximum, while old rows and old code keep working.

A DSN is the one your application already has:
  mysql://user:password@host:3306/db     user:password@tcp(host:3306)/db
  jdbc:mysql://host/db?user=NAME         postgres://user:password@host/db
  'host=HOST dbname=DB'                  sqlite:PATH, or just the path
GORMFLAKE_DSN stands in for --dsn, and keeps the password out of the process list.

Exit status: 0 done, 1 refused or failed, 2 wrong usage.`,
		Example: `  gormflake migrate plan  --dsn mysql://app@db.internal/shop orders
  gormflake migrate apply --dsn mysql://app@db.internal/shop orders
  gormflake next --dsn shop.db -n 3
  gormflake decode 847291837461729280`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newMigrateCommand(), newNextCommand(), newDecodeCommand(), newWorkersCommand(), newServeCommand())
	return root
}

// release is set by the linker for archives and images. After go install, the module's version is known anyway.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// newLogger logs to the command's standard error.
func newLogger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
