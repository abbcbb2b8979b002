package proof

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the output of the tutorial's commands into docs/tutorial.md")

const (
	tutorialPath = "../../docs/tutorial.md"
	// readersFolder stands in the page for the folder in which the test ran.
	readersFolder = "/home/you/shop"
	// elision begins an output of which the page shows only the last lines.
	elision = "...\n"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// transcriptEntry is a command, which may go on inside double quotes, and the lines up to the next one.
	transcriptEntry = regexp.MustCompile(`(?m)^\$ ((?:[^"\n]|"[^"]*")+)\n((?:[^$\n].*\n|\n)*)`)
	shellWord       = regexp.MustCompile(`"[^"]*"|\S+`)
	// snowflakeText matches no ID of the legacy band, nor the number before its first.
	snowflakeText = regexp.MustCompile(`\b(\d{18}|[1-7]\d{18})\b`)
	// varying is what else differs from run to run.
	varying = regexp.MustCompile(`Done in \S+|\d{4}-\d\d-\d\dT\S+|worker \d+ \(.*\) +sequence \d+|[\d.]+%`)
)

// TestTutorialShowsRealOutput runs the commands of the console blocks in order. After a change, run it with -update.
func TestTutorialShowsRealOutput(t *testing.T) {
	page := read(t, tutorialPath)
	code := goBlock.FindAllStringSubmatch(page, -1)
	require.Len(t, code, 2, "the page has a program, and a file for gormflake-vet")
	// The path is short, because the plan's lines wrap around it.
	dir, err := os.MkdirTemp("", "shop")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	dir, err = filepath.EvalSymlinks(dir)
	require.NoError(t, err)
	s := shell{dir: dir, gormflake: build(t, module+"/cmd/gormflake"), program: buildProgram(t, code[0][1])}
	s.vet = filepath.Join(t.TempDir(), "vet.exe")
	goCommand(t, "../../cmd/gormflake-vet", "build", "-o", s.vet)
	writeModule(t, dir, map[string]string{"main.go": code[0][1], "receipt.go": code[1][1]})

	latest, commands := "", 0
	updated := consoleBlock.ReplaceAllStringFunc(page, func(block string) string {
		transcript := consoleBlock.FindStringSubmatch(block)[1]
		transcript = transcriptEntry.ReplaceAllStringFunc(transcript, func(e string) string {
			entry := transcriptEntry.FindStringSubmatch(e)
			// A reader pastes the snowflake that was printed last.
			command, shown := snowflakeText.ReplaceAllString(entry[1], latest), entry[2]
			output := strings.ReplaceAll(s.run(t, command), dir, readersFolder)
			if ids := snowflakeText.FindAllString(output, -1); ids != nil {
				latest = ids[len(ids)-1]
			}
			if strings.HasPrefix(shown, elision) {
				lines := strings.SplitAfter(output, "\n")
				output = elision + strings.Join(lines[max(0, len(lines)-strings.Count(shown, "\n")):], "")
			}
			if !*update {
				assert.Equal(t, lastingText(shown), lastingText(output), "$ %s", command)
			}
			commands++
			return "$ " + command + "\n" + output
		})
		return "```console\n" + transcript + "```"
	})
	require.Equal(t, strings.Count(page, "\n$ "), commands, "every command of the page is run")
	if *update {
		require.NoError(t, os.WriteFile(tutorialPath, []byte(updated), 0o600))
	}
}

// goCommand runs in another module than this one, so it drops a -modfile that the test was given.
func goCommand(t *testing.T, dir string, args ...string) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, withoutModfile()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func withoutModfile() []string {
	return append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -modfile=")
}

// writeModule makes dir the reader's module, with this checkout and its requirements.
func writeModule(t *testing.T, dir string, files map[string]string) {
	files["go.mod"], files["go.sum"] = read(t, "../../go.mod"), read(t, "../../go.sum")
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	goCommand(t, dir, "mod", "edit", "-module=shop", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
}

// lastingText masks what differs between runs, and the spacing that depends on it.
func lastingText(output string) string {
	output = varying.ReplaceAllString(snowflakeText.ReplaceAllString(output, "SNOWFLAKE"), "*")
	return strings.Join(strings.Fields(output), " ")
}

// shell runs the four commands that the tutorial uses, so that the test needs no tool but Go.
type shell struct{ dir, gormflake, vet, program string }

func (s shell) run(t *testing.T, command string) string {
	words := shellWord.FindAllString(command, -1)
	for i := range words {
		words[i] = strings.Trim(words[i], `"`)
	}
	var cmd *exec.Cmd
	switch {
	case words[0] == "sqlite3" && len(words) == 3:
		return runSQL(t, filepath.Join(s.dir, words[1]), words[2])
	case words[0] == "gormflake":
		cmd = exec.Command(s.gormflake, words[1:]...)
	case words[0] == "gormflake-vet":
		cmd = exec.Command(s.vet, words[1:]...)
		cmd.Dir, cmd.Env = s.dir, withoutModfile()
		output, _ := cmd.CombinedOutput()
		require.Equal(t, 1, cmd.ProcessState.ExitCode(), "$ %s has findings\n%s", command, output)
		return string(output)
	default:
		require.Equal(t, "go run .", command, "the test cannot run this command")
		cmd = exec.Command(s.program)
	}
	cmd.Dir = s.dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "$ %s\n%s", command, output)
	return string(output)
}

// runSQL prints what the sqlite3 shell does. It takes statements that hold no semicolon.
func runSQL(t *testing.T, path, script string) string {
	db, err := sql.Open("sqlite3", path)
	require.NoError(t, err)
	defer db.Close()
	var out strings.Builder
	for statement := range strings.SplitSeq(script, ";") {
		err := printRows(&out, db, statement)
		var refusal sqlite3.Error
		if errors.As(err, &refusal) && refusal.Code == sqlite3.ErrConstraint {
			return fmt.Sprintf("%sError: stepping, %v (%d)\n", &out, err, refusal.Code)
		}
		require.NoError(t, err, statement)
	}
	return out.String()
}

func printRows(out *strings.Builder, db *sql.DB, statement string) error {
	rows, err := db.Query(statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	values, err := rows.Columns()
	targets := make([]any, len(values))
	for i := range values {
		targets[i] = &values[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		fmt.Fprintln(out, strings.Join(values, "|"))
	}
	return errors.Join(err, rows.Err())
}
