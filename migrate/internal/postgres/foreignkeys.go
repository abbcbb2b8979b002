package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const foreignKeyViolation, dependantsRemain = "23503", "2BP01"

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
	valid               bool
}

// runRewrite runs the transaction. The server checks a foreign key again for each end
// that changes, so the keys are set aside and checked once. That is for all or none,
// because cascades run in the order in which their keys were made. Only if the server
// fails on a key does a second try set aside those that it can.
func (e *Engine) runRewrite(ctx context.Context, g *engine.Group, locked []schema.Name, r rewrite) error {
	var invalid []string
	run := func(choose func(movable []foreignKey) []foreignKey) error {
		return e.s.Retry(ctx, locked, func() error {
			return e.s.Transact(ctx, func(tx *sql.Tx) error {
				if err := engine.Exec(ctx, tx, r.locks...); err != nil {
					return err
				}
				keys, err := e.movableKeys(ctx, tx, g)
				if err != nil {
					return err
				}
				invalid, err = e.changeWithout(ctx, tx, choose(keys), r)
				return err
			})
		})
	}
	err := run(func(keys []foreignKey) []foreignKey {
		// VALIDATE would leave a key's copies for the parent's partitions marked NOT VALID.
		if len(keys) < len(g.ForeignKeys()) || slices.ContainsFunc(keys, func(k foreignKey) bool {
			return !e.relations[k.Table].owned || !e.relations[k.Parent].owned || g.Catalog.Table(k.Parent).Partitioned
		}) {
			return nil
		}
		return keys
	})
	if state := sqlState(err); state == foreignKeyViolation || state == dependantsRemain {
		err = run(func(keys []foreignKey) []foreignKey { return keys })
	}
	if err == nil && len(invalid) > 0 {
		e.noteBroken(engine.List(invalid))
	}
	return err
}

// noteBroken is for constraints that rows break which were loaded with triggers off.
func (e *Engine) noteBroken(constraints string) {
	e.s.Note("rows that were there already break " + constraints + ": still enforced for new rows, and now marked NOT VALID")
}

// movableKeys returns the group's keys in the order of their making. It leaves out those
// that are recreated as dependants, and those of partitioned tables, which cannot be NOT VALID.
func (e *Engine) movableKeys(ctx context.Context, tx *sql.Tx, g *engine.Group) (keys []foreignKey, err error) {
	for _, fk := range g.ForeignKeys() {
		k := foreignKey{ForeignKey: fk}
		err := engine.Query(ctx, tx, `SELECT k.oid::int8, pg_get_constraintdef(k.oid), quote_nullable(obj_description(k.oid, 'pg_constraint')), k.convalidated
			FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid WHERE c.oid = $1::text::regclass AND k.conname = $2 AND c.relkind = 'r'`,
			[]any{&k.oid, &k.definition, &k.comment, &k.valid}, func() { keys = append(keys, k) }, e.Quote(fk.Table), fk.Name)
		if err != nil {
			return nil, err
		}
	}
	dependants := e.dependantsOf(g)
	keys = slices.DeleteFunc(keys, func(k foreignKey) bool {
		return slices.Contains(dependants, e.dependants.objects[fmt.Sprint("pg_constraint:", k.oid)])
	})
	slices.SortFunc(keys, func(a, b foreignKey) int { return cmp.Compare(a.oid, b.oid) })
	return keys, nil
}

// changeWithout returns the keys that were valid and come back NOT VALID, which is the truth about them.
func (e *Engine) changeWithout(ctx context.Context, tx *sql.Tx, keys []foreignKey, r rewrite) (invalid []string, err error) {
	var drops, adds []string
	for _, k := range keys {
		table, name := e.Quote(k.Table), quote(k.Name)
		drops = append(drops, "ALTER TABLE "+table+" DROP CONSTRAINT "+name)
		adds = append(adds, addUnchecked(table, k.Name, k.definition), fmt.Sprintf("COMMENT ON CONSTRAINT %s ON %s IS %s", name, table, k.comment))
	}
	if err := engine.Exec(ctx, tx, slices.Concat(drops, r.change, adds, r.unforce)...); err != nil {
		return nil, err
	}
	for _, k := range keys {
		if !k.valid {
			continue
		}
		name := constraintName{k.Table, k.Name}
		err := engine.Exec(ctx, tx, "SAVEPOINT validating", e.validationSQL(name), "RELEASE SAVEPOINT validating")
		if sqlState(err) == foreignKeyViolation {
			invalid = append(invalid, name.String())
			err = engine.Exec(ctx, tx, "ROLLBACK TO SAVEPOINT validating")
		}
		if err != nil {
			return nil, err
		}
	}
	return invalid, engine.Exec(ctx, tx, r.force...)
}

// addUnchecked returns the statement that adds a constraint to a quoted table without reading its rows.
func addUnchecked(table, name, definition string) string {
	return "ALTER TABLE " + table + " ADD CONSTRAINT " + quote(name) + " " + strings.TrimSuffix(definition, " NOT VALID") + " NOT VALID"
}
