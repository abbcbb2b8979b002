package create

import (
	"database/sql/driver"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/internal/model"
)

// Maps and conditions take values of any type, and both GORM and the databases convert a float to an
// integer without a word. A rounded ID is another row's, or nobody's. The value is looked at before
// its column, because nearly every value is plainly exact.

// RefuseRounded fails a statement that writes or seeks an ID which may have been rounded.
// Conditions count because FirstOrCreate copies them to the new row.
func (cr *Creator) RefuseRounded(db *gorm.DB) {
	stmt := db.Statement
	if db.Error != nil {
		return
	}
	var single [1]map[string]any
	for _, row := range mapsOf(stmt, single[:0]) {
		for name, value := range row {
			cr.checkValue(stmt, name, value)
		}
	}
	conflict := onConflict(stmt)
	for _, update := range conflict.DoUpdates {
		cr.checkValue(stmt, update.Column.Name, update.Value)
	}
	cr.checkConditions(stmt, model.InitialValues(stmt))
	cr.checkWhere(stmt)
}

// RefuseRoundedConditions is the part of RefuseRounded for a query.
func (cr *Creator) RefuseRoundedConditions(db *gorm.DB) {
	if db.Statement.Schema != nil { // a read should not pay for a look at the catalog
		cr.checkWhere(db.Statement)
	}
}

func (cr *Creator) checkWhere(stmt *gorm.Statement) {
	where, _ := stmt.Clauses["WHERE"].Expression.(clause.Where)
	cr.checkConditions(stmt, where.Exprs)
}

func (cr *Creator) checkConditions(stmt *gorm.Statement, conditions []clause.Expression) {
	for _, condition := range conditions {
		switch c := condition.(type) {
		case clause.AndConditions:
			cr.checkConditions(stmt, c.Exprs)
		case clause.OrConditions:
			cr.checkConditions(stmt, c.Exprs)
		case clause.NotConditions:
			cr.checkConditions(stmt, c.Exprs)
		case clause.Eq:
			cr.checkOperand(stmt, columnName(c.Column), c.Value)
		case clause.Neq:
			cr.checkOperand(stmt, columnName(c.Column), c.Value)
		case clause.IN:
			for _, value := range c.Values {
				cr.checkValue(stmt, columnName(c.Column), value)
			}
		}
	}
}

// checkOperand checks a value, or each in a list of them.
func (cr *Creator) checkOperand(stmt *gorm.Statement, name string, operand any) {
	list := reflect.ValueOf(operand)
	if list.Kind() != reflect.Slice || list.Type().Elem().Kind() == reflect.Uint8 {
		cr.checkValue(stmt, name, operand)
		return
	}
	for _, value := range list.Seq2() {
		cr.checkValue(stmt, name, value.Interface())
	}
}

func columnName(column any) string {
	if c, ok := column.(clause.Column); ok {
		return c.Name
	}
	name, _ := column.(string)
	return name
}

func (cr *Creator) checkValue(stmt *gorm.Statement, name string, value any) {
	if stmt.Error != nil {
		return
	}
	number, inexact := readInexact(value)
	if !inexact {
		return
	}
	if name == clause.PrimaryKey && stmt.Schema != nil && stmt.Schema.PrioritizedPrimaryField != nil {
		name = stmt.Schema.PrioritizedPrimaryField.DBName
	}
	if cr.holdsIDs(stmt, name, number) {
		Fail(stmt.DB, fmt.Errorf("%s.%s: %v is a floating-point number, so the ID may have been rounded: "+
			"fetch it again and pass it as an integer or as decimal digits (decode JSON with UseNumber): %w",
			stmt.Table, name, plainValue(value), gorm.ErrInvalidData))
	}
}

// holdsIDs reports whether a column is for IDs. Without a model it asks the
// database, but only about a likely name or a number that is large enough for a snowflake.
func (cr *Creator) holdsIDs(stmt *gorm.Statement, name string, number float64) bool {
	if stmt.Schema != nil {
		return cr.Models.HoldsIDs(stmt.Schema, name)
	}
	named := strings.EqualFold(name, "id") || model.NamesReference(name)
	if stmt.DryRun || cr.MayBeMock || model.EngineOf(stmt.DB) == "" {
		m := cr.Models.OfStatement(stmt)
		return m != nil && cr.Models.HoldsIDs(m.Fields[0].Schema, name)
	}
	if !named && math.Abs(number) < math.MaxUint32 {
		return false
	}
	column := cr.table(stmt).IntegerColumn(stmt.Context, name)
	return column.Name != "" && (named || column.Primary)
}

// plainValue returns what a driver would be sent, except that a float32 stays one and bytes are text.
func plainValue(value any) any {
	for range 8 { // a Valuer may return another, or itself
		v := reflect.ValueOf(value)
		if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil
		}
		valuer, isValuer := value.(driver.Valuer)
		switch null := reflect.Indirect(v); {
		case isNullFloat32(null):
			return float32(null.Field(0).Float())
		case isValuer:
			value, _ = valuer.Value() // the driver reports a failure
		case v.Kind() == reflect.Pointer:
			value = v.Elem().Interface()
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
			return string(v.Bytes())
		default:
			return value
		}
	}
	return nil
}

// isNullFloat32 recognises a valid sql.Null[float32], whose Value hides how few digits it has.
func isNullFloat32(v reflect.Value) bool {
	return v.Kind() == reflect.Struct && v.Type().PkgPath() == "database/sql" && v.NumField() == 2 &&
		v.Field(0).Kind() == reflect.Float32 && v.Field(1).Bool()
}

var (
	// floatText has a fraction or an exponent. A spreadsheet may write a decimal comma.
	floatText = regexp.MustCompile(`^[+-]?(\d*[.,]\d*([eE][+-]?\d+)?|\d+[eE][+-]?\d+)$`)
	// wholeText is within the 15 digits that a spreadsheet keeps.
	wholeText = regexp.MustCompile(`^-?\d{1,15}\.0*$`)
)

// readInexact reports whether a value is a floating-point number, or the text of one, that
// is not certain to be the integer that was meant.
func readInexact(value any) (number float64, inexact bool) {
	if v := reflect.ValueOf(value); v.CanInt() || v.CanUint() {
		return 0, false
	}
	switch v := reflect.ValueOf(plainValue(value)); v.Kind() {
	case reflect.Float32, reflect.Float64:
		limit := float64(1 << 53) // from here on, two integers share a float
		if v.Kind() == reflect.Float32 {
			limit = 1 << 24
		}
		number = v.Float()
		return number, number != math.Trunc(number) || math.Abs(number) >= limit
	case reflect.String:
		text := strings.TrimSpace(v.String())
		if text == "" || text[0] > '9' || !floatText.MatchString(text) || wholeText.MatchString(text) {
			return 0, false
		}
		number, _ = strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		return number, true
	}
	return 0, false
}

// CheckText refuses a map that gives a filled field some text other than a number.
// SQLite would store that as it is, and MySQL outside strict mode its first digits.
func (c *Creation) CheckText() error {
	for row := range c.maps {
		for _, f := range c.Fields {
			v := reflect.ValueOf(plainValue(c.maps[row][c.mapKey(row, f)]))
			if v.Kind() != reflect.String {
				continue
			}
			text := strings.TrimPrefix(strings.TrimSpace(v.String()), "+")
			_, err := idtext.Parse(text)
			digits := strings.Trim(text, "0123456789") == ""
			fits := digits && (text == "" || model.EngineOf(c.stmt.DB).HasUnsignedIntegers())
			if err != nil && !fits && !wholeText.MatchString(text) {
				return f.Wrap(err)
			}
		}
	}
	return nil
}
