package migrate_test

import (
	"cmp"
	"encoding"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/migrate"
)

// jsonKeys lists the path of every value in a type's JSON form, with its kind and its tag's options.
func jsonKeys(path string, of reflect.Type, options string) (lines []string) {
	switch {
	case of.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{strings.TrimSpace(path + " text " + options)}
	case of.Kind() == reflect.Slice:
		return jsonKeys(path+"[]", of.Elem(), options)
	case of.Kind() == reflect.Pointer:
		return jsonKeys(path, of.Elem(), options)
	case of.Kind() != reflect.Struct:
		return []string{strings.TrimSpace(path + " " + of.Kind().String() + " " + options)}
	}
	for _, field := range reflect.VisibleFields(of) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && key != "-" {
			lines = append(lines, jsonKeys(path+"."+cmp.Or(key, field.Name), field.Type, options)...)
		}
	}
	return lines
}

// publicJSON covers every exported type with JSON tags, which apidiff does not compare.
func publicJSON() (lines []string) {
	for _, value := range []any{migrate.Plan{}, migrate.TableStatus{}, lease.Worker{}, lease.Space{}} {
		of := reflect.TypeOf(value)
		lines = append(lines, jsonKeys(of.Name(), of, "")...)
	}
	return lines
}

// The list is what publicJSON returned at 07fe940. A release adds lines to it, and never changes one.
func TestReleasedJSONKeysRemain(t *testing.T) {
	released, err := os.ReadFile("testdata/released-json.txt")
	require.NoError(t, err)
	now := publicJSON()
	for line := range strings.SplitSeq(strings.TrimSpace(string(released)), "\n") {
		assert.Contains(t, now, line)
	}
}

func TestReleasedConstantsKeepTheirValues(t *testing.T) {
	assert.Equal(t, []migrate.Stage{"legacy", "started", "widened", "no-band", "enabled", "finished"}, []migrate.Stage{
		migrate.StageLegacy, migrate.StageStarted, migrate.StageWidened,
		migrate.StageNoBand, migrate.StageEnabled, migrate.StageFinished,
	})
	assert.Equal(t, []migrate.Mode{"auto", "online", "blocking"},
		[]migrate.Mode{migrate.Auto, migrate.Online, migrate.Blocking})
	assert.Equal(t, []migrate.Action{"enable", "finish", "rollback"},
		[]migrate.Action{migrate.Enable, migrate.Finish, migrate.Rollback})
}
