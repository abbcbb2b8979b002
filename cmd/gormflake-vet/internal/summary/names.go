package summary

import (
	"regexp"
	"strings"
)

var wordStart = regexp.MustCompile(`([a-z\d])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// SnakeCase returns GORM's default name for a column, or the singular of that for a table.
func SnakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}
