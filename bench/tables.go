package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

var tableCount = flag.Int("tables", 4, "the part \"tables\" migrates `N` tables, and a quarter as many")

// shapes say which table the i-th refers to, if any.
var shapes = []struct {
	name   string
	parent func(i int) (int, bool)
}{
	{"unrelated", func(int) (int, bool) { return 0, false }},
	{"pairs", func(i int) (int, bool) { return i - 1, i%2 == 1 }},
	{"one hub", func(i int) (int, bool) { return 0, i > 0 }},
}

// handwork is an engine's SQL for a table. In it, {t} is the table and {p} its parent.
type handwork struct {
	key   string
	setup []string
	// A migration runs each of these lists on all tables before the next. Those for children skip the others.
	untieChild, widenOther, widenChild, tieChild, moveCounter []string
}

const foreignKey = "CONSTRAINT {t}_up FOREIGN KEY (up) REFERENCES {p} (id)"

var mysqlHandwork = handwork{
	key:         "int AUTO_INCREMENT PRIMARY KEY",
	setup:       []string{"SET foreign_key_checks = 0"},
	untieChild:  []string{"ALTER TABLE {t} DROP FOREIGN KEY {t}_up"},
	widenOther:  []string{"ALTER TABLE {t} MODIFY id bigint AUTO_INCREMENT"},
	widenChild:  []string{"ALTER TABLE {t} MODIFY id bigint AUTO_INCREMENT, MODIFY up bigint"},
	tieChild:    []string{"ALTER TABLE {t} ADD " + foreignKey},
	moveCounter: []string{"ALTER TABLE {t} AUTO_INCREMENT = 9000000000000000000"},
}

var handworks = map[dialect.Engine]handwork{
	dialect.MySQL: mysqlHandwork, dialect.MariaDB: mysqlHandwork,
	dialect.Postgres: {
		key:         "serial PRIMARY KEY",
		widenOther:  []string{"ALTER TABLE {t} ALTER id TYPE bigint"},
		widenChild:  []string{"ALTER TABLE {t} ALTER id TYPE bigint, ALTER up TYPE bigint"},
		moveCounter: []string{"ALTER SEQUENCE {t}_id_seq AS bigint"},
	},
	dialect.SQLite: {
		key:         "INTEGER PRIMARY KEY AUTOINCREMENT",
		setup:       []string{"PRAGMA synchronous = NORMAL"}, // as the command has it
		moveCounter: []string{"UPDATE sqlite_sequence SET seq = 8999999999999999999 WHERE name = '{t}'"},
	},
}

// manyTables is a schema of small tables.
type manyTables struct {
	engine dialect.Engine
	count  int
	parent func(i int) (int, bool)
}

// measureTables times `migrate apply --all` beside the least SQL that makes the same changes.
func measureTables(b *harness.Bench) error {
	program, err := b.Command()
	if err != nil {
		return err
	}
	applyAll := func(db *testdb.DB) error {
		output, err := exec.CommandContext(b.Ctx, program, "migrate", "apply", "--all", "--yes", "--dsn", db.URL).
			CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output[max(0, len(output)-1000):]))
		}
		return nil
	}
	engines := b.Engines()
	fmt.Fprint(b.Out, "\nMany tables\n\n| Engine | Shape | Tables | By hand | apply --all | Ratio |\n")
	fmt.Fprintln(b.Out, "|---|---|---|---|---|---|")
	for _, engine := range engines {
		for _, shape := range shapes {
			for _, count := range []int{max(1, *tableCount/4), *tableCount} {
				s := manyTables{engine, count, shape.parent}
				hand, command, err := s.compare(b, applyAll)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", engine, shape.name, err)
				}
				fmt.Fprintf(b.Out, "| %s | %s | %d | %.2f s | %.2f s | %.2f |\n",
					engine, shape.name, count, hand.Seconds(), command.Seconds(), command.Seconds()/hand.Seconds())
			}
		}
	}
	return nil
}

// compare returns the median times by hand and of the command.
func (s manyTables) compare(b *harness.Bench, applyAll func(*testdb.DB) error) (hand, command time.Duration, _ error) {
	h := handworks[s.engine]
	script := slices.Concat(h.setup, s.each(nil, h.untieChild), s.each(h.widenOther, h.widenChild),
		s.each(nil, h.tieChild), s.each(h.moveCounter, h.moveCounter))
	byHand := func(db *testdb.DB) error { return runScript(b, db, script) }
	var times [2][]time.Duration
	for range b.Rounds {
		for i, migrate := range []func(*testdb.DB) error{byHand, applyAll} {
			took, err := s.time(b, migrate)
			if err != nil {
				return 0, 0, err
			}
			times[i] = append(times[i], took)
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times[0][b.Rounds/2], times[1][b.Rounds/2], nil
}

// time migrates a fresh copy of the schema.
func (s manyTables) time(b *harness.Bench, migrate func(*testdb.DB) error) (time.Duration, error) {
	db, drop, err := b.Database(s.engine)
	if err != nil {
		return 0, err
	}
	create := "CREATE TABLE {t} (id " + handworks[s.engine].key + ", note varchar(20)"
	err = runScript(b, db, s.each(
		[]string{create + ")", "INSERT INTO {t} (note) VALUES ('a'), ('b')"},
		[]string{create + ", up int, " + foreignKey + ")", "INSERT INTO {t} (note, up) VALUES ('a', 1), ('b', 2)"}))
	start := time.Now()
	if err == nil {
		err = migrate(db)
	}
	took := time.Since(start)
	return took, errors.Join(err, drop())
}

// each spells statements for every table: one list for those without a parent, and one for the children.
func (s manyTables) each(forOther, forChild []string) (script []string) {
	for i := range s.count {
		statements := forOther
		parent, isChild := s.parent(i)
		if isChild {
			statements = forChild
		}
		names := strings.NewReplacer("{t}", fmt.Sprint("t", i), "{p}", fmt.Sprint("t", parent))
		for _, statement := range statements {
			script = append(script, names.Replace(statement))
		}
	}
	return script
}

func runScript(b *harness.Bench, db *testdb.DB, script []string) error {
	db.SetMaxOpenConns(1)
	for _, statement := range script {
		if _, err := db.ExecContext(b.Ctx, statement); err != nil {
			return fmt.Errorf("%w (in: %s)", err, statement)
		}
	}
	return nil
}
