// Package mysql is the engine for MySQL and MariaDB. It reads the catalog and the user's grants, and plans
// blocking changes. Its subpackages hold DDL text (ddl), connections and locks (lock), and the online change.
package mysql

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/mysql/lock"
	"github.com/gormflake/gormflake/migrate/internal/mysql/online"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Engine is MySQL or MariaDB.
type Engine struct {
	*lock.Locker
	engine.Online
	engine.StrayFinder
	definitions *ddl.Reader             // as of the latest Inspect
	catalog     *schema.Catalog         // likewise
	fences      map[schema.Name]fence   // likewise
	rehearsed   map[*schema.Column]bool // what Rehearse has accepted since the latest Inspect
	recomputed  map[*schema.Table]bool  // likewise for Recomputes
	grants      grants                  // read once
	galera      bool                    // the server is a node of such a cluster
	primaries   bool                    // it is one of several that take writes, by Galera or group replication
}

// New returns the engine of a session.
func New(s *engine.Session) *Engine {
	e := &Engine{Locker: &lock.Locker{Session: s}, definitions: ddl.NewReader(s)}
	server := online.Server{Locker: e.Locker, Definitions: e.definitions, Grants: e}
	e.Online, e.StrayFinder = server, server
	return e
}

// Quote implements engine.Engine.
func (*Engine) Quote(table schema.Name) string { return ddl.QuoteTable(table) }

var (
	typeName    = regexp.MustCompile(`^(\w+)(\(\d+\))?`)
	integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
)

// WideType implements engine.Engine. It keeps the sign, and the display width if ZEROFILL makes that visible.
func (*Engine) WideType(c *schema.Column) string {
	switch {
	case c.Wide:
		return c.Type
	case strings.Contains(c.Type, "zerofill"):
		return typeName.ReplaceAllString(c.Type, "bigint$2")
	}
	return typeName.ReplaceAllString(c.Type, "bigint")
}

// Bounds implements engine.Engine.
func (*Engine) Bounds(integerType string) (lo, hi int64) {
	var c schema.Column
	name, _, _ := strings.Cut(typeName.FindString(integerType), "(")
	c.SetInteger(cmp.Or(integerBits[name], 64), strings.Contains(integerType, "unsigned"))
	return c.Min, c.Max
}

// TiesWidths implements engine.Engine.
func (*Engine) TiesWidths() bool { return true }
