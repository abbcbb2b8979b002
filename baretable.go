package gormflake

import (
	"context"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/catalog"
	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/journal"
)

// bareTable is a table that receives maps before GORM has met a model of it, so
// that only the database can say whether it takes snowflakes.
type bareTable struct {
	// key is nil unless the primary key is one 64-bit integer.
	key *field
	// uncounted means MySQL without auto-increment, which may store 0 for no key.
	uncounted bool
	// model fills the key, if the table was migrated.
	model *model
}

// modelOf returns nil for a statement whose rows the plugin knows nothing about.
func (p *Plugin) modelOf(stmt *gorm.Statement) (*model, error) {
	if m := p.models.ofStatement(stmt); m != nil {
		return m, m.err
	}
	if p.standalone || engineOf(stmt.DB) == "" || rowsOf(stmt).maps == nil {
		return nil, nil
	}
	id := p.tableID(stmt)
	bare := p.bare.get(id)
	if bare == nil {
		if stmt.DryRun {
			return nil, nil
		}
		var err error
		if bare, err = inspectBare(stmt); bare == nil {
			return nil, err
		}
		p.bare.add(id, bare)
	}
	return bare.model, nil
}

// inspectBare returns nil for a table that cannot be read. The INSERT will say why.
func inspectBare(stmt *gorm.Statement) (*bareTable, error) {
	ctx, table := stmt.Context, tableOf(stmt)
	if table.Engine == dialect.SQLite && inTransaction(stmt) {
		// Take the write lock before reading, as inspect does. A view has none.
		_, _ = table.DB.ExecContext(ctx, "DELETE FROM "+table.SQL+" WHERE 0")
	}
	columns, _ := table.Columns(ctx)
	if len(columns) == 0 {
		return nil, nil
	}
	var keys []catalog.Column
	for _, column := range columns {
		if column.Primary {
			keys = append(keys, column)
		}
	}
	if len(keys) != 1 || !strings.Contains(keys[0].Type, "int") || keys[0].Narrow(table.Engine) {
		return &bareTable{}, nil
	}
	bare := &bareTable{key: bareKey(table.Name, keys[0].Name), uncounted: table.Engine.MySQLFamily() && !keys[0].AutoIncrement}
	switch stage, err := stageOf(ctx, table); {
	case err != nil:
		return nil, fmt.Errorf("cannot tell whether %s was migrated: %w", table.Name, err)
	case stage == journal.Enabled, stage == journal.NoBand, stage == journal.Finished:
		bare.model = &model{fields: []*field{bare.key}}
	}
	return bare, nil
}

// bareKey describes a key as fully as maps need.
func bareKey(table, column string) *field {
	key := &schema.Field{Name: column, DBName: column, PrimaryKey: true, Readable: true, IndirectFieldType: idType}
	key.Schema = &schema.Schema{
		Name: table, DBNames: []string{column}, PrimaryFieldDBNames: []string{column},
		Fields: []*schema.Field{key}, PrimaryFields: []*schema.Field{key}, PrioritizedPrimaryField: key,
	}
	return &field{Field: key}
}

// warnOfChosenKey follows an INSERT of maps that were not filled.
func (p *Plugin) warnOfChosenKey(stmt *gorm.Statement) {
	id, r := p.tableID(stmt), rowsOf(stmt)
	bare := p.bare.get(id)
	if bare == nil || bare.key == nil {
		return
	}
	layout := p.Generator().Layout()
	present, _ := layout.Range(time.Now(), layout.End())
	band, _ := layout.Band()
	for i, row := range r.maps {
		chosen, _ := toID(row[lastInsertIDKey])
		amongSnowflakes := present/1024 < chosen && chosen < band // no counter gets that far by itself
		if _, empty := r.id(i, bare.key); empty && (amongSnowflakes || bare.uncounted) {
			p.warnOnce(stmt, "the database chose the key of a map, which may be 0 or collide with a snowflake ID, "+
				"because no model that is filled is known for its table: name the model with Model or gormflake.WithModels")
			return
		}
	}
}

// stageOf takes a journal that the user may not read for an empty one. On
// PostgreSQL even the attempt would abort the caller's transaction.
func stageOf(ctx context.Context, t catalog.Table) (journal.Stage, error) {
	columns, _ := catalog.Table{DB: t.DB, Engine: t.Engine, Name: journal.Table, SQL: journal.Table}.Columns(ctx)
	if stage, ok := columns["stage"]; !ok || stage.Hidden {
		return journal.Legacy, nil
	}
	return journal.StageOf(ctx, t.DB, t.Engine, t.Name)
}
