package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const foreignKeyViolation = "23503"

// runAroundKeys runs a group's transaction, whose first statements take the locks.
//
// The server checks a foreign key again for each end that changes. So those within
// the group are set aside meanwhile, and checked once. The others are set aside only
// if their check fails, since that takes the ownership of their tables.
func (e *Engine) runAroundKeys(ctx context.Context, step engine.Step, locks int, g *engine.Group) error {
	all := slices.DeleteFunc(g.ForeignKeys(), func(fk *schema.ForeignKey) bool { // these are dependants, which the step recreates
		return slices.ContainsFunc(g.Catalog.Pairs(fk), func(p [2]*schema.Column) bool { return p[0].Generated+p[1].Generated != "" })
	})
	names := g.Names()
	inner := slices.DeleteFunc(slices.Clone(all), func(fk *schema.ForeignKey) bool {
		// VALIDATE would leave a key's copies for the parent's partitions marked NOT VALID.
		return !slices.Contains(names, fk.Table) || !slices.Contains(names, fk.Parent) || g.Catalog.Table(fk.Parent).Partitioned
	})
	var invalid []string
	runWithout := func(keys []*schema.ForeignKey) error {
		return e.s.Retry(ctx, step.Tables, func() error {
			return e.s.Transact(ctx, func(tx *sql.Tx) (err error) {
				if err := engine.Exec(ctx, tx, step.SQL[:locks]...); err != nil {
					return err
				}
				invalid, err = e.changeWithoutKeys(ctx, tx, step.SQL[locks:], keys)
				return err
			})
		})
	}
	err := runWithout(inner)
	if sqlState(err) == foreignKeyViolation {
		err = runWithout(all)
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

// changeWithoutKeys returns the keys that come back NOT VALID, which is the truth about them.
func (e *Engine) changeWithoutKeys(ctx context.Context, tx *sql.Tx, change []string, keys []*schema.ForeignKey) (invalid []string, err error) {
	type dropped struct {
		*schema.ForeignKey
		oid                        int64
		alter, definition, comment string
	}
	var all []dropped
	for _, fk := range keys {
		d := dropped{ForeignKey: fk, alter: "ALTER TABLE " + e.Quote(fk.Table)}
		err := engine.Query(ctx, tx, `SELECT k.oid::int8, pg_get_constraintdef(k.oid), quote_nullable(obj_description(k.oid, 'pg_constraint'))
			FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid
			WHERE c.oid = $1::text::regclass AND k.conname = $2 AND k.convalidated AND c.relkind = 'r'`,
			[]any{&d.oid, &d.definition, &d.comment}, func() { all = append(all, d) }, e.Quote(fk.Table), fk.Name)
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b dropped) int { return cmp.Compare(a.oid, b.oid) }) // cascades run in the order of their making
	var drops, adds []string
	for _, d := range all {
		drops = append(drops, d.alter+" DROP CONSTRAINT "+quote(d.Name))
		adds = append(adds, fmt.Sprintf("%s ADD CONSTRAINT %s %s NOT VALID", d.alter, quote(d.Name), d.definition),
			fmt.Sprintf("COMMENT ON CONSTRAINT %s ON %s IS %s", quote(d.Name), e.Quote(d.Table), d.comment))
	}
	if err := engine.Exec(ctx, tx, slices.Concat(drops, change, adds)...); err != nil {
		return nil, err
	}
	for _, d := range all {
		err := engine.Exec(ctx, tx, "SAVEPOINT validating", d.alter+" VALIDATE CONSTRAINT "+quote(d.Name), "RELEASE SAVEPOINT validating")
		if sqlState(err) == foreignKeyViolation {
			invalid = append(invalid, d.Name+" of "+d.Table.String())
			err = engine.Exec(ctx, tx, "ROLLBACK TO SAVEPOINT validating")
		}
		if err != nil {
			return nil, err
		}
	}
	return invalid, nil
}
