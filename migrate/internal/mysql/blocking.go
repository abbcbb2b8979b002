package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// PlanBlocking implements engine.Engine. Neither end of a foreign key can change
// alone, so the keys are dropped and added again, under a lock that keeps orphans out.
func (e *Engine) PlanBlocking(ctx context.Context, g *engine.Group) (*engine.Proposal, error) {
	p := new(engine.Proposal)
	keys := g.ForeignKeys()
	locked, keysOf := g.Catalog.WithEnds(g.Names(), keys), map[schema.Name][]*schema.ForeignKey{}
	for _, fk := range keys {
		keysOf[fk.Table] = append(keysOf[fk.Table], fk)
	}
	var drops, changes, adds []string
	for _, name := range locked {
		t := g.Catalog.Table(name)
		var drop, add []string
		for _, fk := range keysOf[name] {
			defined := *fk
			if !fk.Dropped { // or else the journal has its definition
				constraint, keepIndexes, err := e.definitions.ForeignKey(ctx, fk)
				if err != nil {
					return nil, err
				}
				defined.Definition = "CONSTRAINT " + ddl.Quote(fk.Name) + " " + constraint.Clause.String()
				drop = ddl.AppendNew(append(drop, "DROP FOREIGN KEY "+ddl.Quote(fk.Name)), keepIndexes...)
			}
			p.Drops, add = append(p.Drops, &defined), append(add, "ADD "+defined.Definition)
		}
		change, err := e.definitions.Retype(ctx, g, t)
		if err != nil {
			return nil, err
		}
		if len(change) > 0 {
			p.ExtraBytes = max(p.ExtraBytes, t.Bytes*3/2)
		}
		drops = append(drops, ddl.AlterTable(name, drop...)...)
		changes = append(changes, ddl.AlterTable(name, change...)...)
		adds = append(adds, ddl.AlterTable(name, add...)...)
	}
	neighbours := g.Catalog.WithEnds(locked, g.Catalog.ForeignKeysAt(locked...))
	// MySQL's ALTER also locks the tables at the far end of any foreign key. So those are locked once
	// at the start, when a wait for them does not yet keep the application from the other tables.
	first, locks := locked, []string{ddl.LockTables(locked)}
	if !e.OnMariaDB() && len(neighbours) > len(locked) {
		first, locks = neighbours, []string{ddl.LockTables(neighbours), locks[0]}
	}
	checksOff, checksOn := setChecks(e.OnMariaDB()) // rows that were loaded without the checks must come through too
	if e.primaries {
		p.Steps = e.byHand(g, checksOff, e.forAllNodes(slices.Concat(drops, changes, adds)), checksOn)
		return p, nil
	}
	underLock := slices.Concat(drops, changes, adds, []string{"UNLOCK TABLES", checksOn})
	run := func(ctx context.Context) error {
		// If this host goes silent, the server should soon give the application its tables back.
		if err := engine.Exec(ctx, e.Conn, "SET SESSION wait_timeout = 60", checksOff); err != nil {
			return err
		}
		if err := e.LockTables(ctx, first); err != nil {
			return err
		}
		if err := e.ExecRetrying(ctx, neighbours, locks[1:]...); err != nil {
			return err
		}
		if err := e.definitions.CheckUnchanged(ctx, g.Names()); err != nil {
			return err
		}
		for i, statement := range underLock {
			if len(drops) <= i && i < len(drops)+len(changes) {
				e.Note("copying: " + engine.Abridge(statement))
			}
			if err := e.ExecRetrying(ctx, neighbours, statement); err != nil {
				return e.restoreAfterFailure(ctx, p.Drops, err)
			}
		}
		e.reportOrphans(ctx, keys)
		return engine.Exec(ctx, e.Conn, lock.LongWaitTimeout)
	}
	p.Steps = []engine.Step{{
		Summary: g.Summary(), Tables: neighbours, SQL: slices.Concat([]string{checksOff}, locks, underLock), Run: run,
		Locks: "reads and writes of " + engine.List(locked) + ", until the copy is done",
	}}
	p.Warnings = []hazard.Hazard{
		hazard.Deadlock.On("",
			"A transaction that is under way as the tables are locked can get a deadlock error, "+
				"as with any ALTER TABLE."),
	}
	if slices.ContainsFunc(keys, func(fk *schema.ForeignKey) bool { return fk.Dropped }) {
		p.Warnings = append(p.Warnings, hazard.New(hazard.Unenforced, locked,
			"An interrupted run left foreign keys of "+engine.List(locked)+
				" dropped, and this one restores them. They were not enforced meanwhile, and nothing cascaded. "+
				"This run counts the rows that have no parent, and leaves them to you."))
	}
	privileges := []string{"LOCK TABLES"}
	if len(keys) > 0 && !e.OnMariaDB() {
		privileges = append(privileges, "REFERENCES")
	}
	var err error
	p.Missing, err = e.lacks(ctx, neighbours, privileges...)
	return p, err
}

// setChecks returns the statements that turn foreign key checks off and on, and if asked MariaDB's CHECKs too.
func setChecks(constraintsToo bool) (off, on string) {
	statement := "SET SESSION foreign_key_checks = %d"
	if constraintsToo {
		statement += ", check_constraint_checks = %[1]d"
	}
	return fmt.Sprintf(statement, 0), fmt.Sprintf(statement, 1)
}

// restoreAfterFailure puts back the foreign keys whose ends still match, and names the others in the error.
func (e *Engine) restoreAfterFailure(ctx context.Context, keys []*schema.ForeignKey, cause error) error {
	if len(keys) == 0 {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	var c *schema.Catalog
	err := engine.Checkpoint(ctx, "restore the foreign keys")
	if err == nil {
		err = e.Reconnect(ctx)
	}
	if err == nil {
		c, err = e.Inspect(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w. FOREIGN KEYS MAY BE MISSING until the migration is run again", cause)
	}
	var missing []string
	for _, fk := range keys {
		same := func(o *schema.ForeignKey) bool { return o.Table == fk.Table && o.Name == fk.Name }
		if slices.ContainsFunc(c.ForeignKeys, same) {
			continue
		}
		mismatch := slices.ContainsFunc(c.Pairs(fk), func(p [2]*schema.Column) bool { return p[0].Wide != p[1].Wide })
		if !mismatch {
			add := ddl.AlterTable(fk.Table, "ADD "+fk.Definition)[0]
			err = e.ExecRetrying(ctx, nil, "SET SESSION foreign_key_checks = 0", add)
		}
		if mismatch || err != nil {
			missing = append(missing, fk.Name+" of "+fk.Table.String())
		}
	}
	if len(missing) == 0 {
		return cause
	}
	return fmt.Errorf("%w. FOREIGN KEYS ARE MISSING until the migration is run again or rolled back: %s",
		cause, engine.List(missing))
}

// reportOrphans counts the rows that break the foreign keys which an interrupted
// run had left dropped. It runs after the locks are gone, and changes no row.
func (e *Engine) reportOrphans(ctx context.Context, keys []*schema.ForeignKey) {
	for _, fk := range keys {
		if !fk.Dropped {
			continue
		}
		var given, same []string
		for i, column := range fk.Columns {
			given = append(given, "c."+ddl.Quote(column)+" IS NOT NULL")
			same = append(same, "p."+ddl.Quote(fk.ParentColumns[i])+" = c."+ddl.Quote(column))
		}
		from := fmt.Sprintf(" FROM %s c WHERE %s AND NOT EXISTS (SELECT 1 FROM %s p WHERE %s)",
			e.Quote(fk.Table), strings.Join(given, " AND "), e.Quote(fk.Parent), strings.Join(same, " AND "))
		var orphans int64
		err := e.Conn.QueryRowContext(ctx, "SELECT COUNT(*)"+from).Scan(&orphans)
		hint := "This lists them: SELECT c.*" + from
		if err != nil {
			e.Note(fmt.Sprintf("cannot look for orphans in %s (%v). %s", fk.Table, err, hint))
		} else if orphans > 0 {
			e.Note(fmt.Sprintf("ORPHANS: %s is back, and %s has %s without a parent, perhaps from while it was gone."+
				" %s", fk.Name, fk.Table, engine.Count(orphans, "row"), hint))
		}
	}
}
