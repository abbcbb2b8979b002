package mysql

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/internal/sqlscan"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Missing implements engine.Engine.
func (e *Engine) Missing(ctx context.Context, tables []schema.Name) ([]string, error) {
	missing, err := e.lacks(ctx, tables, "SELECT", "ALTER", "CREATE", "INSERT")
	if err != nil {
		return nil, err
	}
	own, err := e.lacks(ctx, []schema.Name{{Table: journal.Table}}, "SELECT", "CREATE", "INSERT", "UPDATE", "DELETE")
	return append(missing, own...), err
}

// MissingOnline implements online.Grants.
func (e *Engine) MissingOnline(ctx context.Context, tables []schema.Name) ([]string, error) {
	needed := []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "TRIGGER", "LOCK TABLES"}
	if !e.OnMariaDB() {
		return e.lacks(ctx, tables, append(needed, "REFERENCES")...)
	}
	missing, err := e.lacks(ctx, tables, needed...)
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	return e.lacksOwn(ctx, tables, "TRIGGER", "SELECT", "INSERT")
}

// lacksOwn is lacks without roles. On MariaDB a trigger runs without its definer's, and would fail every write.
func (e *Engine) lacksOwn(ctx context.Context, tables []schema.Name, privileges ...string) ([]string, error) {
	var missing []string
	lines, err := engine.Strings(ctx, e.Conn, "SHOW GRANTS FOR CURRENT_USER")
	own := parseGrants(lines)
	for _, privilege := range privileges {
		if slices.ContainsFunc(tables, func(t schema.Name) bool { return !own.allow(privilege, e.Database, t.Table) }) {
			missing = append(missing, privilege+" on "+e.Database+" as a grant of its own, not a role's")
		}
	}
	return missing, err
}

// HasWithoutRoles implements online.Grants.
func (e *Engine) HasWithoutRoles(ctx context.Context, privileges ...string) (bool, error) {
	missing, err := e.lacksOwn(ctx, []schema.Name{{}}, privileges...)
	return len(missing) == 0, err
}

// HasGlobal implements online.Grants.
func (e *Engine) HasGlobal(privileges ...string) bool {
	return slices.ContainsFunc(e.grants, func(g grant) bool {
		return g.database == nil && slices.ContainsFunc(privileges, g.covers)
	})
}

// lacks returns, as "PRIVILEGE on DATABASE", those of the privileges that the
// user lacks on any of the tables. Only SHOW GRANTS includes the privileges of roles.
func (e *Engine) lacks(ctx context.Context, tables []schema.Name, privileges ...string) (missing []string, err error) {
	if e.grants == nil {
		lines, err := engine.Strings(ctx, e.Conn, "SHOW GRANTS")
		if err != nil {
			return nil, err
		}
		e.grants = parseGrants(lines)
	}
	for _, t := range tables {
		database := cmp.Or(t.Schema, e.Database)
		for _, privilege := range privileges {
			if !e.grants.allow(privilege, database, t.Table) {
				missing = ddl.AppendNew(missing, privilege+" on "+database)
			}
		}
	}
	return missing, nil
}

// grant is a line of SHOW GRANTS.
type grant struct {
	revoked    bool
	privileges []string
	database   *regexp.Regexp // nil for all
	table      string         // empty for all
}

func (g grant) covers(privilege string) bool {
	return slices.Contains(g.privileges, privilege) || slices.Contains(g.privileges, "ALL PRIVILEGES")
}

type grants []grant

// parseGrants reads the lines "GRANT privileges ON database.table ...", and the like with REVOKE.
// It leaves out those about roles, routines and proxies.
func parseGrants(lines []string) grants {
	all := grants{}
	for _, line := range lines {
		tokens := ddl.Scan(strings.ToValidUTF8(line, "?"))
		on := tokens.Index(" ", "ON", " ")
		if on < 1 || on+5 >= len(tokens) || !tokens[on+4].Is(".") || !tokens[0].Is("GRANT") && !tokens[0].Is("REVOKE") {
			continue
		}
		g := grant{revoked: tokens[0].Is("REVOKE"), privileges: ddl.Map(ddl.Split(tokens[1:on]), sqlscan.Tokens.String)}
		if database := tokens[on+3]; !database.Is("*") {
			g.database = likePattern(database.Value)
		}
		if table := tokens[on+5]; !table.Is("*") {
			g.table = table.Value
		}
		all = append(all, g)
	}
	return all
}

// patternCharacter matches one character of a LIKE pattern, with the backslash that may escape it.
var patternCharacter = regexp.MustCompile(`(?s)\\?.`)

// likePattern translates the name of a database in a grant, which can have the wildcards of LIKE.
func likePattern(name string) *regexp.Regexp {
	return regexp.MustCompile("(?is)^" + patternCharacter.ReplaceAllStringFunc(name, func(c string) string {
		return cmp.Or(map[string]string{"%": ".*", "_": "."}[c], regexp.QuoteMeta(strings.TrimPrefix(c, `\`)))
	}) + "$")
}

// allow follows MySQL's partial revokes, which take back a global grant only.
func (gs grants) allow(privilege, database, table string) bool {
	var global, revoked bool
	for _, g := range gs {
		switch {
		case !g.covers(privilege):
		case g.database == nil:
			global = true
		case !g.database.MatchString(database) || g.table != "" && !strings.EqualFold(g.table, table):
		case g.revoked:
			revoked = true
		default:
			return true
		}
	}
	return global && !revoked
}
