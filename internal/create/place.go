package create

import (
	"fmt"
	"regexp"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/model"
)

// Most applications reach one table by one name, so what is known of it is kept under that name. One
// that moves its connections between databases or schemas pays for a query that tells the tables apart.

// moves matches the start of SQL that changes where a connection's table names lead.
var moves = regexp.MustCompile(`(?i)^\s*USE\b|\bSET\s+((LOCAL|SESSION)\s+)?("?search_path|SCHEMA\s+')|` +
	`\bset_config\s*\(\s*'search_path`)

// movesWithin keeps the search from costing a long statement anything.
const movesWithin = 200

// NoticeMove runs before raw SQL.
func (cr *Creator) NoticeMove(db *gorm.DB) {
	sql := db.Statement.SQL.String()
	if !db.DryRun && !cr.moving.Load() && moves.MatchString(sql[:min(len(sql), movesWithin)]) {
		cr.moving.Store(true)
	}
}

// locate returns the identity of the statement's table.
func (cr *Creator) locate(stmt *gorm.Statement) (id tableID, err error) {
	id = cr.tableID(stmt)
	if !cr.moving.Load() || stmt.DryRun || cr.MayBeMock {
		return id, nil
	}
	id.place, err = model.TableOf(stmt).Place(stmt.Context)
	if err != nil {
		return id, fmt.Errorf("cannot tell which database or schema holds %s: %w", id.name, err)
	}
	return id, nil
}
