package postgres

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// rewrite is a group's transaction.
type rewrite struct {
	locks, change []string
	// unforce and force surround each check of a foreign key, from which a policy would hide rows.
	unforce, force []string
}

// foreignKey is a key as the transaction finds it, under its locks.
type foreignKey struct {
	*schema.ForeignKey
	oid                 int64
	definition, comment string
	partitioned         bool // its own table
}

// runRewrite runs the transaction. If the server kept a foreign key, it would check it again
// for each end that changes, and the key would lose its place in the order in which cascades run.
// So the keys are dropped first, and added again in the order in which they were created.
func (e *Engine) runRewrite(ctx context.Context, g *engine.Group, locked []schema.Name, r rewrite) error {
	var invalid []string
	err := e.s.Retry(ctx, locked, func() error {
		return e.s.Transact(ctx, func(tx *sql.Tx) error {
			if err := e.s.ExecTogether(ctx, tx, r.locks...); err != nil {
				return err
			}
			keys, err := e.movableKeys(ctx, tx, g)
			if err != nil {
				return err
			}
			invalid, err = e.changeWithout(ctx, tx, keys, r)
			return err
		})
	})
	if err == nil && len(invalid) > 0 {
		e.s.Note(pgcatalog.NotValidNote(engine.List(invalid)))
	}
	return err
}

// movableKeys returns the group's keys oldest first. It leaves out those
// that are recreated as dependants, and those of other owners' tables, which only the server may move.
func (e *Engine) movableKeys(ctx context.Context, tx *sql.Tx, g *engine.Group) (keys []foreignKey, err error) {
	for _, fk := range g.ForeignKeys() {
		k := foreignKey{ForeignKey: fk}
		err := engine.Query(ctx, tx, `SELECT k.oid::int8, pg_get_constraintdef(k.oid),
			quote_nullable(obj_description(k.oid, 'pg_constraint')), c.relkind = 'p'
			FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid
				WHERE c.oid = $1::text::regclass AND k.conname = $2`,
			[]any{&k.oid, &k.definition, &k.comment, &k.partitioned},
			func() { keys = append(keys, k) }, e.Quote(fk.Table), fk.Name)
		if err != nil {
			return nil, err
		}
	}
	dependants := e.DependantsOf(g)
	keys = slices.DeleteFunc(keys, func(k foreignKey) bool {
		return !e.Relations[k.Table].Owned ||
			slices.Contains(dependants, e.Graph.Objects[fmt.Sprint("pg_constraint:", k.oid)])
	})
	slices.SortFunc(keys, func(a, b foreignKey) int { return cmp.Compare(a.oid, b.oid) })
	return keys, nil
}

// changeWithout drops the keys, makes the change, and adds them again. It returns those
// that had to come back as NOT VALID, because existing rows break them.
func (e *Engine) changeWithout(ctx context.Context, tx *sql.Tx, keys []foreignKey, r rewrite) ([]string, error) {
	var drops, invalid []string
	for _, k := range keys {
		drops = append(drops, "ALTER TABLE "+e.Quote(k.Table)+" DROP CONSTRAINT "+quote(k.Name))
	}
	if err := engine.Exec(ctx, tx, slices.Concat(drops, r.change, r.unforce)...); err != nil {
		return nil, err
	}
	for _, k := range keys {
		table, name := e.Quote(k.Table), quote(k.Name)
		err := e.s.ExecTogether(ctx, tx, "SAVEPOINT adding",
			"ALTER TABLE "+table+" ADD CONSTRAINT "+name+" "+k.definition, "RELEASE SAVEPOINT adding")
		// Before PostgreSQL 18, a partitioned table's key cannot be NOT VALID.
		if dialect.Is(err, dialect.ForeignKeyViolation) && !k.partitioned {
			invalid = append(invalid, pgcatalog.ConstraintName{Name: k.Table, Constraint: k.Name}.String())
			err = engine.Exec(ctx, tx, "ROLLBACK TO SAVEPOINT adding",
				pgcatalog.AddNotValid(table, k.Name, k.definition))
		}
		if err == nil && k.comment != "NULL" {
			err = engine.Exec(ctx, tx, fmt.Sprintf("COMMENT ON CONSTRAINT %s ON %s IS %s", name, table, k.comment))
		}
		if err != nil {
			return nil, err
		}
	}
	return invalid, engine.Exec(ctx, tx, r.force...)
}

var (
	//go:embed remember.sql
	rememberQuery string
	//go:embed restore.sql
	restoreBlock string
)

// keepRebuilt surrounds a group's change with statements that save and restore what the
// server forgets when it rebuilds extended statistics, indexes on expressions or the indexes of partitions.
func (e *Engine) keepRebuilt(g *engine.Group, change []string) []string {
	rebuilds := func(t *schema.Table) bool {
		return t.Partitioned || e.Relations[t.Name].HasStatistics || e.Relations[t.Name].TypedIndexes != ""
	}
	if !slices.ContainsFunc(g.Tables, rebuilds) {
		return change
	}
	var tables []string
	for _, t := range g.Tables {
		tables = append(tables, dialect.Postgres.Literal(e.Quote(t.Name)))
	}
	array := "ARRAY[" + strings.Join(tables, ", ") + "]::regclass[]"
	remember := strings.ReplaceAll(strings.TrimSpace(rememberQuery), "$1", array)
	return slices.Concat([]string{remember}, change, []string{strings.TrimSpace(restoreBlock)})
}
