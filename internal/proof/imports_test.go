package proof

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/gormflake/gormflake"

// A user who imports one package must not have to compile the others' libraries.
func TestPackagesPullInOnlyWhatTheyNeed(t *testing.T) {
	gorm := []string{"gorm.io/gorm", "github.com/jinzhu/inflection", "github.com/jinzhu/now", "golang.org/x/text"}
	for path, allowed := range map[string][]string{
		"":                gorm,
		"/migrate":        {"github.com/jinzhu/inflection", "golang.org/x/sync", "golang.org/x/text"},
		"/snowflake":      nil,
		"/lease":          nil,
		"/lease/sqllease": nil,
		"/sqlid":          nil,
		"/publicid":       nil,
		"/source/segment": nil,
		"/source/remote":  nil,
	} {
		output, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", module+path).Output()
		require.NoError(t, err, path)
		modules := strings.Fields(string(output))
		assert.Contains(t, modules, module)
		assert.Subset(t, append(allowed, module), modules, "the dependencies of %s", module+path)
	}
}
