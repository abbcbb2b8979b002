package proof

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func pages(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob("../../" + pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// build compiles a package or a file against this checkout, and returns the program's path.
func build(t *testing.T, source string) string {
	program := filepath.Join(t.TempDir(), "program.exe")
	output, err := exec.Command("go", "build", "-o", program, source).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func buildProgram(t *testing.T, code string) string {
	source := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(source, []byte(code), 0o600))
	return build(t, source)
}

func TestREADMECodeInsertsAnOrder(t *testing.T) {
	for _, readme := range pages(t, "README*.md") {
		blocks := goBlock.FindAllStringSubmatch(read(t, readme), -1)
		require.Len(t, blocks, 1, "each block of %s needs a check", readme)
		dir := t.TempDir()
		program := buildProgram(t, blocks[0][1])

		db, err := sql.Open("sqlite3", filepath.Join(dir, "shop.db"))
		require.NoError(t, err)
		_, err = db.Exec("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)")
		require.NoError(t, err)
		run := exec.Command(program)
		run.Dir = dir
		output, err := run.Output()
		require.NoError(t, err)
		var id int64
		require.NoError(t, db.QueryRow("SELECT id FROM orders").Scan(&id))
		require.NoError(t, db.Close())
		assert.Equal(t, strconv.FormatInt(id, 10)+"\n", string(output))
		assert.Greater(t, id, int64(1<<53))
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\pL\pN\n# _-]`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for _, page := range append(pages(t, "*.md"), pages(t, "docs/*.md")...) {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, "in %s", page) || m[2] == "" {
				continue
			}
			slugs := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(read(t, target)), ""), " ", "-")
			assert.True(t, strings.Contains(slugs, "#-"+m[2]+"\n"), "%s links to a missing heading: %s", page, m[0])
		}
	}
}
