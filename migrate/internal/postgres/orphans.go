package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const foreignKeyViolation = "23503"

// runAroundOrphans runs a group's transaction. A change of type checks the
// foreign keys again, and rows that were loaded with triggers off can fail that.
// A second try then leaves the rows as they are, and their keys NOT VALID, which is the truth.
func (e *Engine) runAroundOrphans(ctx context.Context, step engine.Step, locks int, keys []*schema.ForeignKey) error {
	err := e.s.Run(ctx, step)
	if sqlState(err) != foreignKeyViolation {
		return err
	}
	var invalid []string
	err = e.s.Retry(ctx, step.Tables, func() error {
		return e.s.Transact(ctx, func(tx *sql.Tx) (err error) {
			if err := engine.Exec(ctx, tx, step.SQL[:locks]...); err != nil {
				return err
			}
			invalid, err = e.changeWithoutKeys(ctx, tx, step.SQL[locks:], keys)
			return err
		})
	})
	if err == nil {
		e.s.Note("rows that were there already break " + engine.List(invalid) + ": still enforced for new rows, and now marked NOT VALID")
	}
	return err
}

func (e *Engine) changeWithoutKeys(ctx context.Context, tx *sql.Tx, change []string, keys []*schema.ForeignKey) (invalid []string, err error) {
	type dropped struct {
		*schema.ForeignKey
		alter, definition, comment string
	}
	var all []dropped
	for _, fk := range keys {
		d := dropped{ForeignKey: fk, alter: "ALTER TABLE " + e.Quote(fk.Table)}
		err := engine.Query(ctx, tx, `SELECT pg_get_constraintdef(k.oid), quote_nullable(obj_description(k.oid, 'pg_constraint'))
			FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_class c ON c.oid = k.conrelid WHERE c.oid = $1::text::regclass AND k.conname = $2 AND k.convalidated AND c.relkind = 'r'`,
			[]any{&d.definition, &d.comment}, func() { all = append(all, d) }, e.Quote(fk.Table), fk.Name)
		if err != nil {
			return nil, err
		}
	}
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
		err := engine.Exec(ctx, tx, "SAVEPOINT validating", d.alter+" VALIDATE CONSTRAINT "+quote(d.Name))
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
