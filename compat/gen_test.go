package compat

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gen"

	"github.com/gormflake/gormflake/compat/models"
)

func TestGeneratedQueries(t *testing.T) {
	program := copyProgram(t, "testdata/genapp")
	generator := gen.NewGenerator(gen.Config{OutPath: program, Mode: gen.WithoutContext})
	generator.ApplyBasic(models.Order{}, models.Item{}, models.Refund{})
	generator.Execute()

	out, err := exec.CommandContext(t.Context(), "go", "run", "./"+filepath.ToSlash(program)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "snowflakes: true\nupsert: true\nfound: a with 2 items\nlater items: 1\n"+
		"converted: 2\nas integers: 1\n", string(out))
}
