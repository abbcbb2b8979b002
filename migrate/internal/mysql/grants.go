package mysql

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
	"github.com/gormflake/gormflake/migrate/internal/engine"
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

// lockPrivileges lists what a blocking change lacks beyond Missing.
func (e *Engine) lockPrivileges(ctx context.Context, tables []schema.Name, keys []*schema.ForeignKey) ([]string, error) {
	if len(keys) > 0 && e.s.Dialect == dialect.MySQL {
		return e.lacks(ctx, tables, "LOCK TABLES", "REFERENCES")
	}
	return e.lacks(ctx, tables, "LOCK TABLES")
}

// lacks returns, as "PRIVILEGE on DATABASE", those of the privileges that the
// user lacks on any of the tables. SHOW GRANTS alone includes those of roles.
func (e *Engine) lacks(ctx context.Context, tables []schema.Name, privileges ...string) (missing []string, err error) {
	if e.grants == nil {
		lines, err := engine.Strings(ctx, e.s.Conn, "SHOW GRANTS")
		if err != nil {
			return nil, err
		}
		e.grants = parseGrants(lines)
	}
	for _, t := range tables {
		database := cmp.Or(t.Schema, e.database)
		for _, privilege := range privileges {
			if text := privilege + " on " + database; !e.grants.allow(privilege, database, t.Table) && !slices.Contains(missing, text) {
				missing = append(missing, text)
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

type grants []grant

var (
	grantLine    = regexp.MustCompile("(?s)^(GRANT|REVOKE) (.+?) ON (\\*|`(?:[^`]|``)+`)\\.(\\*|`(?:[^`]|``)+`) (?:TO|FROM) ")
	patternPiece = regexp.MustCompile(`(?s)\\?.`)
)

func unquote(name string) string { return strings.ReplaceAll(name[1:len(name)-1], "``", "`") }

func parseGrants(lines []string) grants {
	all := grants{}
	for _, line := range lines {
		m := grantLine.FindStringSubmatch(strings.ToValidUTF8(line, "?"))
		if m == nil {
			continue
		}
		g := grant{revoked: m[1] == "REVOKE", privileges: strings.Split(m[2], ", ")}
		if m[3] != "*" {
			g.database = regexp.MustCompile("(?is)^" + patternPiece.ReplaceAllStringFunc(unquote(m[3]), func(piece string) string {
				return cmp.Or(map[string]string{"%": ".*", "_": "."}[piece], regexp.QuoteMeta(strings.TrimPrefix(piece, `\`)))
			}) + "$")
		}
		if m[4] != "*" {
			g.table = unquote(m[4])
		}
		all = append(all, g)
	}
	return all
}

// global reports whether the user has any of the privileges on the whole server.
func (gs grants) global(privileges ...string) bool {
	return slices.ContainsFunc(gs, func(g grant) bool {
		names := splitCommas(strings.Join(g.privileges, ",")) // MySQL lists its dynamic privileges without spaces
		return g.database == nil && slices.ContainsFunc(names, func(p string) bool { return p == "ALL PRIVILEGES" || slices.Contains(privileges, p) })
	})
}

// allow follows MySQL's partial revokes, which take back a global grant only.
func (gs grants) allow(privilege, database, table string) bool {
	var global, revoked bool
	for _, g := range gs {
		switch {
		case !slices.Contains(g.privileges, privilege) && !slices.Contains(g.privileges, "ALL PRIVILEGES"):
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
