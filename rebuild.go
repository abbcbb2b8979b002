package gormflake

import (
	"fmt"
	"regexp"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/create"
	"github.com/gormflake/gormflake/internal/model"
)

// dropTable matches the step of a rebuild that follows the copy into TABLE__temp.
var dropTable = regexp.MustCompile("^DROP TABLE `([^`]+)`$")

// keepCounter runs before raw SQL on SQLite. There AutoMigrate changes a column by copying
// the table and dropping the original, with which its fence and its counter would go.
func keepCounter(db *gorm.DB) {
	stmt := db.Statement
	found := dropTable.FindStringSubmatch(stmt.SQL.String())
	if found == nil || db.Error != nil || db.DryRun || !model.InTransaction(stmt) {
		return
	}
	if err := model.TableNamed(db, found[1]).HandOver(stmt.Context, found[1]+"__temp"); err != nil {
		create.Fail(db, fmt.Errorf("cannot keep the counter and the fence of %s in its rebuild: %w", found[1], err))
	}
}
