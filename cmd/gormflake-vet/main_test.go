package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// TestMain lets go vet run the test binary as its tool.
func TestMain(m *testing.M) {
	if calledByGoVet(os.Args[1:]) {
		main()
	}
	m.Run()
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, text string, path ...string) {
	require.NoError(t, os.WriteFile(filepath.Join(path...), []byte(text), 0o600))
}

func goCommand(dir string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// newModule copies testdata into a module named shop, which has this checkout and its requirements.
func newModule(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	write(t, read(t, checkout, "go.mod"), dir, "go.mod")
	write(t, read(t, checkout, "go.sum")+read(t, "testdata/copier.sum"), dir, "go.sum")
	root, err := filepath.Abs(checkout)
	require.NoError(t, err)
	output, err := goCommand(dir, "mod", "edit", "-module=shop", "-require=github.com/jinzhu/copier@v0.4.0",
		"-require=github.com/gormflake/gormflake@v0.0.0", "-replace=github.com/gormflake/gormflake="+root)
	require.NoError(t, err, output)
	return dir
}

func vet(dir string, args ...string) (stdout, stderr string, status int) {
	var out, progress strings.Builder
	status = run(dir, args, &out, &progress)
	return out.String(), progress.String(), status
}

func findings(t *testing.T, dir string, args ...string) (all []printed) {
	stdout, stderr, _ := vet(dir, append(args, "-json")...)
	require.NoError(t, json.Unmarshal([]byte(stdout), &all), stderr)
	return all
}

var (
	wantComment = regexp.MustCompile("// want `(.*)`")
	findingLine = regexp.MustCompile(`(?m)^\S*?(faults\S+\.go:\d+):\d+: (.*)`)
)

// assertWanted compares the output with the want comments under faults.
func assertWanted(t *testing.T, dir, output string) {
	got := map[string]string{}
	for _, m := range findingLine.FindAllStringSubmatch(filepath.ToSlash(output), -1) {
		assert.Empty(t, got[m[1]], "a second finding at %s", m[0])
		got[m[1]] = m[2]
	}
	require.NotEmpty(t, got, output)
	files, err := fs.Glob(os.DirFS(dir), "faults/*/*.go")
	require.NoError(t, err)
	for _, file := range files {
		for i, line := range strings.Split(read(t, dir, file), "\n") {
			if want := wantComment.FindStringSubmatch(line); want != nil {
				at := fmt.Sprint(file, ":", i+1)
				assert.Regexp(t, want[1], got[at], at)
				delete(got, at)
			}
		}
	}
	assert.Empty(t, got, "false findings")
}

func TestEveryFaultIsFound(t *testing.T) {
	dir := newModule(t)
	stdout, stderr, status := vet(dir, "-model", "model.Invoice", "./faults/...")
	assert.Equal(t, exitFindings, status, stderr)
	assertWanted(t, dir, stdout)
}

func TestGoVetFindsTheSame(t *testing.T) {
	tool, err := os.Executable()
	require.NoError(t, err)
	// The second copy gets the cached facts of the first, which is gone by then.
	for range 2 {
		dir := newModule(t)
		write(t, read(t, dir, "faults/app/main.go")+"// "+dir, dir, "faults/app/main.go")
		output, err := goCommand(dir, "vet", "-trimpath", "-vettool="+tool,
			"-model=shop/faults/model.Invoice", "-model=model.Ticket", "./faults/...")
		require.Error(t, err)
		assertWanted(t, dir, output)
		require.NoError(t, os.RemoveAll(dir))
	}

	output, err := goCommand(newModule(t), "vet", "-vettool="+tool, "-model=models.Invoice", "./clean")
	require.Error(t, err)
	assert.Contains(t, output, "-model models.Invoice matches no struct")
}

func TestJSSafeSilencesOnlyJSON(t *testing.T) {
	dir := newModule(t)
	var others []printed
	all := findings(t, dir, "./faults/...")
	for _, f := range all {
		if !strings.Contains(f.Message, "JSON") {
			others = append(others, f)
		}
	}
	assert.Less(t, len(others), len(all))
	assert.Equal(t, others, findings(t, dir, "-jssafe", "./faults/..."))
}

func TestQuiet(t *testing.T) {
	dir := newModule(t)
	assert.Empty(t, findings(t, dir, "./clean"))
	assert.Empty(t, findings(t, checkout, "./examples/..."))

	// Without the call of WithModels, none of the faults concerns an ID.
	write(t, strings.Replace(read(t, dir, "faults/model/model.go"), ";snowflake", "", 1), dir, "faults/model/model.go")
	stdout, stderr, status := vet(dir, "./faults/api", "./faults/store", "./faults/model")
	assert.Equal(t, exitClean, status, stdout)
	assert.Contains(t, stderr, "no snowflake ID")
}

func TestBadInputIsAnError(t *testing.T) {
	dir := newModule(t)
	write(t, "package clean\nvar _ int = missing", dir, "clean/broken.go")
	for args, message := range map[string]string{
		"-model Order":                       "not PKG.TYPE",
		"-model models.order ./faults/model": "did you mean shop/faults/model.Order?",
		"-model model.Basket ./faults/model": "matches no struct",
		"-model store.Store ./faults/store":  "no single integer primary key",
		"-jsafe":                             "-jsafe",
		"./nowhere":                          "nowhere",
		"./clean":                            "undefined: missing",
	} {
		stdout, stderr, status := vet(dir, strings.Fields(args)...)
		assert.Equal(t, exitUnchecked, status, args)
		assert.Contains(t, stderr, message)
		assert.Empty(t, stdout)
	}
}
