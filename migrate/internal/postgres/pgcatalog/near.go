package pgcatalog

import (
	"context"
	"database/sql"
	_ "embed"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/migrate/internal/engine"
)

//go:embed near.sql
var nearQuery string

// mostNear is the number of objects from which on it is no slower to read the whole database.
const mostNear = 1000

// Refresh reads a group's dependants again, as they are now. Afterwards the Graph may know no
// others. Only if some have come or gone does it inspect the whole database, as their tables may have changed too.
func (db *Database) Refresh(ctx context.Context, g *engine.Group) error {
	before := len(db.DependantsOf(g))
	graph, err := db.readGraphNear(ctx, g)
	if err != nil {
		return err
	}
	if graph != nil {
		if db.Graph = graph; len(db.DependantsOf(g)) == before {
			return nil
		}
	}
	_, err = db.Inspect(ctx)
	return err
}

// readGraphNear returns nil if too much rests on the group.
func (db *Database) readGraphNear(ctx context.Context, g *engine.Group) (*Graph, error) {
	tx, err := db.Conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	if err := (&reader{tx: tx}).qualify(ctx); err != nil {
		return nil, err
	}
	var tables []string
	for _, t := range g.Tables {
		tables = append(tables, strconv.FormatInt(db.Relations[t.Name].OID, 10))
	}
	near, err := engine.Strings(ctx, tx, nearQuery, "{"+strings.Join(tables, ",")+"}")
	if err != nil || len(near) > mostNear {
		return nil, err
	}
	graph, _, err := readGraph(ctx, tx, nil, ptr.To("{"+strings.Join(near, ",")+"}"))
	return graph, err
}
