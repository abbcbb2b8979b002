package mysql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// triggerPlan is what happens to a fence's trigger. stays means that there is one afterwards.
type triggerPlan struct {
	create, drop []string
	stays        bool
}

// planFenceTrigger also tells the step what the user must know or have. The trigger is the better guard too,
// since IGNORE skips a row that breaks a CHECK. But where no new guard is needed, the CHECK is valid alone.
func (e *Engine) planFenceTrigger(ctx context.Context, change engine.KeyChange, newGuard bool,
	step *engine.Step) (p triggerPlan, err error) {
	key, table := change.Column, change.Column.Table.Name
	if !e.OnMariaDB() || !change.Fence && !change.Guard && !key.Table.Fenced {
		return p, nil
	}
	standing, belongs := e.fences[table], key.Counter != nil && (!isUnsigned(key) || key.Table.Partitioned)
	unseen, err := e.lacks(ctx, []schema.Name{table}, "TRIGGER") // without which the server can hide a trigger
	if err != nil {
		return p, err
	}
	likely := belongs && key.Table.Fenced || change.Guard && key.Counter == nil
	stands := standing.trigger != "" || likely && len(unseen) > 0
	switch {
	case !change.Fence && !change.Guard:
		if stands {
			p.drop = []string{"DROP TRIGGER " + dialect.MySQL.Quote(table.Schema, standing.triggerOf(table))}
			step.Missing = unseen
		}
		return p, nil
	case stands && e.canDefine(ctx, standing.definer, table):
		return triggerPlan{stays: true}, nil
	case stands:
		step.Fault = fmt.Sprintf("every insert fails, because the trigger %s runs as %s, "+
			"who is gone or has lost TRIGGER or SELECT", standing.trigger, standing.definer)
	case change.Fence && !belongs, change.Guard && !newGuard:
		return p, nil
	}
	missing, err := e.missingForTrigger(ctx, table)
	if len(missing) > 0 && change.Guard && !stands { // finish has never asked for these privileges
		step.Warning = hazard.Unprivileged.On(table.String(),
			fmt.Sprintf("An INSERT IGNORE into %s that gives no ID will store nothing and report no error. "+
				"A trigger would make it fail, and save a copy of the table, but this user lacks %s.",
				table, engine.List(missing)))
		return p, err
	}
	for _, privilege := range missing {
		step.Missing = append(step.Missing, privilege+" (on MariaDB the fence needs a trigger)")
	}
	step.Warning = hazard.Definer.On("",
		"MariaDB runs the triggers named "+ddl.FenceTrigger+"* as the account that creates them. "+
			"Keep that account, with TRIGGER and SELECT, also on replicas and where dumps are loaded: "+
			"without it every insert fails, until this command is run again.")
	return triggerPlan{create: []string{createFenceTrigger(key, standing.triggerOf(table))}, stays: true}, err
}

// triggerOf returns the name that the fence's trigger has, or is to have.
func (f fence) triggerOf(table schema.Name) string {
	return cmp.Or(f.trigger, fmt.Sprintf("%s%.6x", ddl.FenceTrigger, sha256.Sum256([]byte(table.Table))))
}

// createFenceTrigger returns the statement for a trigger that fails an insert without a key, even one with IGNORE.
// It is wrapped in a string, so that a script needs no DELIMITER.
func createFenceTrigger(key *schema.Column, name string) string {
	table := key.Table.Name
	message := dialect.FenceMessage + " for " + key.String() + ", which takes only snowflakes now"
	return "EXECUTE IMMEDIATE " + ddl.Literal(fmt.Sprintf("CREATE OR REPLACE TRIGGER %s BEFORE INSERT ON %s "+
		"FOR EACH ROW IF COALESCE(NEW.%s, 0) = 0 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = %s; END IF",
		dialect.MySQL.Quote(table.Schema, name), ddl.QuoteTable(table), ddl.Quote(key.Name), ddl.Literal(message)))
}

// missingForTrigger lists what the user lacks for giving the table a trigger that works.
func (e *Engine) missingForTrigger(ctx context.Context, table schema.Name) ([]string, error) {
	missing, err := e.lacksOwn(ctx, []schema.Name{table}, "TRIGGER", "SELECT")
	if err != nil {
		return nil, err
	}
	var restricted bool
	err = e.Conn.QueryRowContext(ctx, "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").Scan(&restricted)
	if restricted && !e.HasGlobal("SUPER") {
		missing = append(missing, "SUPER, or a server with log_bin_trust_function_creators = 1")
	}
	return missing, err
}

// canDefine reports whether a trigger on the table can run as the account. If this user may not look, it assumes so.
func (e *Engine) canDefine(ctx context.Context, account string, table schema.Name) bool {
	at := strings.LastIndex(account, "@")
	if at < 0 || at == len(account)-1 { // a role, or hidden from this user
		return true
	}
	lines, err := engine.Strings(ctx, e.Conn, "SHOW GRANTS FOR "+ddl.Quote(account[:at])+"@"+ddl.Quote(account[at+1:]))
	if err != nil {
		return !dialect.Is(err, dialect.MissingAccount)
	}
	has, database := parseGrants(lines), cmp.Or(table.Schema, e.Database)
	return has.allow("TRIGGER", database, table.Table) && has.allow("SELECT", database, table.Table)
}
