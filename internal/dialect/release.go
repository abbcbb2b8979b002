package dialect

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Release is what a database says it is.
type Release struct {
	Engine Engine
	// Version is as the server prints it. Comment is MySQL's version_comment.
	Version, Comment string
}

// Release asks with one query that every version of the engine answers, and so do the products that pass for it.
func (e Engine) Release(ctx context.Context, db Querier) (Release, error) {
	query := "SELECT version(), COALESCE(@@version_comment, '')"
	switch e {
	case SQLite:
		query = "SELECT sqlite_version(), ''"
	case Postgres:
		query = "SELECT version(), ''"
	}
	r := Release{Engine: e}
	if err := db.QueryRowContext(ctx, query).Scan(&r.Version, &r.Comment); err != nil {
		return r, fmt.Errorf("cannot ask the database for its version: %w", err)
	}
	return r, nil
}

// lookalikes speak an engine's protocol, and have other locks, catalogs and counters.
var lookalikes = []struct {
	name string
	mark *regexp.Regexp
}{
	{"TiDB", regexp.MustCompile(`(?i)\bTiDB\b`)},
	{"OceanBase", regexp.MustCompile(`(?i)OceanBase`)},
	{"YugabyteDB", regexp.MustCompile(`-YB-\d`)},
}

// support is what a migration asks of an engine's version. One that is not tested may well work.
var support = map[Engine]struct {
	name string
	// Versions before oldest lack something. Those from first to last are tested.
	oldest, lacks, first, last string
}{
	MySQL:    {"MySQL", "8.0.16", "information_schema.check_constraints", "8.0.32", "9.6"},
	MariaDB:  {"MariaDB", "10.3.10", "information_schema.check_constraints", "10.11", "10.11"},
	Postgres: {"PostgreSQL", "13", "the type regcollation", "14", "18"},
	SQLite:   {"SQLite", "3.26", "PRAGMA table_xinfo", "3.26", "3"},
}

// MariaDB has put 5.5.5- before its version for the sake of old replicas, and proxies pass that on.
var versionNumber = regexp.MustCompile(`(?:5\.5\.5-)?(\d+(?:\.\d+)*)`)

// CheckMigrates refuses a release on which a migration cannot work. For one that is merely
// not tested, it returns a sentence that says so.
func (r Release) CheckMigrates() (untested string, err error) {
	s := support[r.Engine]
	for _, other := range lookalikes {
		if other.mark.MatchString(r.Version + " " + r.Comment) {
			return "", fmt.Errorf("the database is %s (%s), and a migration needs the locks, catalog and counters of "+
				"%s itself: change keys and their references to BIGINT with that product's own tools. The plugin, "+
				"`gormflake next` and `gormflake workers` need no migration and are not refused: see docs/servers.md",
				other.name, r.Version, s.name)
		}
	}
	version := r.Version
	if m := versionNumber.FindStringSubmatch(version); m != nil {
		version = m[1]
	}
	tested := s.name + " " + strings.Join(slices.Compact([]string{s.first, s.last}), " to ")
	switch {
	case compareVersions(version, s.oldest) < 0:
		return "", fmt.Errorf("the database is %s %s, and a migration needs %s, which came with %s: "+
			"upgrade to %s %s first", s.name, version, s.lacks, s.oldest, s.name, s.first)
	case compareVersions(version, s.first) < 0 || compareVersions(version, s.last) > 0:
		return fmt.Sprintf("%s %s is not among the tested versions (%s): try the migration on a copy first.",
			s.name, version, tested), nil
	}
	return "", nil
}

// compareVersions looks at as many numbers as the bound has, so that 9.6.1 is within 9.6.
func compareVersions(version, bound string) int {
	have, want := numbers(version), numbers(bound)
	return slices.Compare(have[:min(len(have), len(want))], want)
}

func numbers(version string) (all []int) {
	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(part) // what is no number counts as 0
		all = append(all, n)
	}
	return all
}
