package gormflake

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormflake/gormflake/internal/idtext"
)

// SnowflakeID is an ID in a 64-bit integer column. The plugin fills it where it
// is a model's primary key; elsewhere it is a reference. Zero means no ID yet.
//
// In JSON it is a string, because JavaScript rounds numbers above 2^53.
//
// It has no MarshalBinary or UnmarshalBinary, because with either of them encoding/gob
// could not read the IDs that it has stored. Give go-redis an int64(id).
type SnowflakeID int64

// Model is [gorm.Model] with a SnowflakeID.
type Model struct {
	ID        SnowflakeID `gorm:"primaryKey"`
	CreatedAt time.Time
	UpdatedAt time.Time
	DeletedAt gorm.DeletedAt `gorm:"index"`
}

// ParseID reads a decimal ID. It refuses fractions and exponents, which show
// that the number was rounded on its way. Legacy keys, zero and negative
// sentinels are IDs too.
func ParseID(text string) (SnowflakeID, error) {
	id, err := idtext.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("gormflake: %w", err)
	}
	return SnowflakeID(id), nil
}

func (id *SnowflakeID) parse(text string) error {
	parsed, err := ParseID(text)
	if err == nil {
		*id = parsed
	}
	return err
}

// String returns the ID in decimal.
func (id SnowflakeID) String() string { return strconv.FormatInt(int64(id), 10) }

// MarshalText returns the ID in decimal.
func (id SnowflakeID) MarshalText() ([]byte, error) {
	return strconv.AppendInt(nil, int64(id), 10), nil
}

// UnmarshalText reads what [ParseID] reads.
func (id *SnowflakeID) UnmarshalText(text []byte) error { return id.parse(string(text)) }

// UnmarshalParam reads a path, query or form value for gin and echo. An empty
// one is zero, as it is for their integers.
func (id *SnowflakeID) UnmarshalParam(param string) error {
	if param == "" {
		param = "0"
	}
	return id.parse(param)
}

// Receiver lets huma read a path, query, header or cookie parameter. huma describes the ID as a
// string, but would parse it as an integer and then refuse it for not being a string.
func (id *SnowflakeID) Receiver() reflect.Value { return reflect.ValueOf(&textReceiver{id}).Elem() }

// textReceiver is not of an integer kind, so huma fills it through UnmarshalText.
type textReceiver struct{ id *SnowflakeID }

func (r *textReceiver) UnmarshalText(text []byte) error { return r.id.UnmarshalText(text) }

// MarshalGQL writes the ID as a string, for gqlgen.
func (id SnowflakeID) MarshalGQL(w io.Writer) { _, _ = io.WriteString(w, `"`+id.String()+`"`) }

// UnmarshalGQL reads a string or an integer, as GraphQL's ID scalar does, for gqlgen.
func (id *SnowflakeID) UnmarshalGQL(value any) error {
	switch value.(type) {
	case string, json.Number, int, int32, int64:
		return id.parse(fmt.Sprint(value))
	case float32, float64:
		return fmt.Errorf("gormflake: %v is a floating-point number, so its last digits may be lost: "+
			"send the ID as a string", value)
	}
	return fmt.Errorf("gormflake: cannot read an ID from a %T: send it as a string of digits", value)
}

// GenType makes gorm.io/gen generate a field.Int64, which has Between and Mod, for each SnowflakeID
// of a model. Its methods take an int64, where those of the usual field.Field take the ID itself.
//
//	func (Order) GetFieldGenType(f *schema.Field) string { return gormflake.GenType(f) }
func GenType(f *schema.Field) string {
	if f.IndirectFieldType == idType {
		return "Int64"
	}
	return ""
}

// MarshalJSON returns the ID as a JSON string.
func (id SnowflakeID) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, len(`"-9223372036854775808"`)), '"')
	return append(strconv.AppendInt(text, int64(id), 10), '"'), nil
}

// UnmarshalJSON reads a string or an integer. As with other integers, null
// leaves the value as it is.
func (id *SnowflakeID) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if text != "" && text[0] == '"' {
		if err := json.Unmarshal(data, &text); err != nil {
			return fmt.Errorf("gormflake: cannot read an ID: %w", err)
		}
	}
	return id.parse(text)
}

// Value implements [driver.Valuer]. Zero is stored as 0; use a pointer for NULL.
func (id SnowflakeID) Value() (driver.Value, error) { return int64(id), nil }

// Scan implements [database/sql.Scanner]. NULL is read as zero.
func (id *SnowflakeID) Scan(src any) error {
	switch v := src.(type) {
	case nil:
		*id = 0
	case int64:
		*id = SnowflakeID(v)
	case *SnowflakeID: // ent's CreateBulk hands back the keys that it was given
		if v == nil {
			return id.Scan(nil)
		}
		*id = *v
	case uint64, uint, int: // GORM copies another model's key through Scan
		return id.parse(fmt.Sprint(v))
	case []byte:
		return id.parse(string(v))
	case string:
		return id.parse(v)
	default:
		return fmt.Errorf("gormflake: cannot read an ID from the %T %v: the column must be a 64-bit integer", src, src)
	}
	return nil
}
