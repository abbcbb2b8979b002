package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gen"

	"github.com/gormflake/gormflake/compat/models"
)

// The generated code and the program in testdata/genapp form one package, which
// must lie inside this module. The go command ignores folders that start with _.
func TestGeneratedQueries(t *testing.T) {
	dir, err := os.MkdirTemp(".", "_gen")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "main")
	require.NoError(t, os.CopyFS(program, os.DirFS("testdata/genapp")))

	generator := gen.NewGenerator(gen.Config{OutPath: program, Mode: gen.WithoutContext})
	generator.ApplyBasic(models.Order{}, models.Item{})
	generator.Execute()

	out, err := exec.CommandContext(t.Context(), "go", "run", "./"+filepath.ToSlash(program)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "snowflakes: true\nupsert: true\nfound: a with 2 items\nlater items: 1\n", string(out))
}
