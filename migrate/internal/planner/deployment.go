package planner

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/writers"
	"github.com/gormflake/gormflake/migrate/internal/rekey"
)

// checkDeployment refuses a script with steps that this server's topology leaves to the user.
func checkDeployment(ctx context.Context, action Action, s *Script) error {
	var why, statements string
	for _, step := range s.plan.Steps {
		if step.Session == s.Session && step.ByHand != "" {
			why, statements = step.ByHand, statements+"\n  "+strings.Join(step.SQL, ";\n  ")+";"
		}
	}
	if why != "" {
		return fmt.Errorf("%s:\n  %s;%s\nThen run this command again, which does the rest",
			why, strings.Join(s.Setup, ";\n  "), statements)
	}
	tables, err := ownTables(ctx, action, s)
	if err != nil {
		return err
	}
	return s.Dialect.CheckCreate(ctx, s.Pool, tables...)
}

// ownTables returns the tables of gormflake's that an action writes. An engine answers for those of gormflake_next().
func ownTables(ctx context.Context, action Action, s *Script) ([]dialect.NewTable, error) {
	pool := dialect.Pool{DB: s.Pool, Engine: s.Dialect}
	define := func(name, create string) dialect.NewTable {
		_, definition, _ := strings.Cut(create, name+" ")
		return dialect.NewTable{Name: name, Definition: definition}
	}
	tables := []dialect.NewTable{define(journal.Table, journal.Create(s.Dialect))}
	if action == Rekey {
		tables = append(tables, define(rekey.Table, rekey.Create(s.Dialect)))
	}
	own := len(tables)
	if s.plan.Layout != nil {
		workers := s.Dialect.LeaseTable("", dialect.WorkersTable)
		workers.Later = action != Prepare
		tables = append(tables, s.Dialect.LeaseTable("", dialect.SpaceTable), workers)
	}
	if action == Prepare {
		tables = append(tables, writers.Define(s.Dialect, ""))
	}
	for i, t := range tables {
		if t.Name == dialect.WorkersTable { // the store keeps its two tables together
			t.Name = dialect.SpaceTable
		}
		var err error
		if tables[i].Schema, err = pool.Locate(ctx, t.Name, i >= own); err != nil {
			return nil, err
		}
	}
	return tables, nil
}
