package dialect

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ErrorKind is what a database's error means, whichever engine and driver reported it.
type ErrorKind string

// The kinds of error that callers act on.
const (
	Deadlock             ErrorKind = "deadlock"
	LockTimeout          ErrorKind = "lock timeout"
	QueryCanceled        ErrorKind = "query canceled"    // by KILL QUERY, a cancel request or statement_timeout
	StatementTimeout     ErrorKind = "statement timeout" // by MySQL's max_execution_time
	DuplicateKey         ErrorKind = "duplicate key"
	ForeignKeyViolation  ErrorKind = "foreign key violation"
	CheckViolation       ErrorKind = "check violation"
	OutOfRange           ErrorKind = "out of range"  // a value, or the next of a counter, does not fit its column
	MissingValue         ErrorKind = "missing value" // for a NOT NULL column
	MissingTable         ErrorKind = "missing table"
	MissingColumn        ErrorKind = "missing column"
	MissingObject        ErrorKind = "missing object" // such as a constraint
	MissingFunction      ErrorKind = "missing function"
	MissingAccount       ErrorKind = "missing account"
	MissingPrivilege     ErrorKind = "missing privilege"
	AmbiguousFunction    ErrorKind = "ambiguous function"
	TypeMismatch         ErrorKind = "type mismatch"
	WrongObjectType      ErrorKind = "wrong object type" // such as a procedure where a function must stand
	NotInstant           ErrorKind = "not instant"       // an ALTER cannot be made with the algorithm that it asks for
	UnconvertibleText    ErrorKind = "unconvertible text"
	KeyTooLong           ErrorKind = "key too long"
	DiskFull             ErrorKind = "disk full"
	RowTooLarge          ErrorKind = "row too large"
	PrimaryKeyRequired   ErrorKind = "primary key required"
	ExclusionViolation   ErrorKind = "exclusion violation"
	SerializationFailure ErrorKind = "serialization failure"
	NoTransaction        ErrorKind = "no transaction" // for a statement that needs one
	NotReady             ErrorKind = "not ready"      // an object is not in the state that a statement needs
)

var (
	postgresStates = map[string]ErrorKind{
		"40P01": Deadlock, "55P03": LockTimeout, "57014": QueryCanceled,
		"23505": DuplicateKey, "23503": ForeignKeyViolation, "23514": CheckViolation,
		"42P01": MissingTable, "42704": MissingObject, "42883": MissingFunction, "42501": MissingPrivilege,
		"42725": AmbiguousFunction, "42804": TypeMismatch, "23502": MissingValue,
		"42703": MissingColumn, "23P01": ExclusionViolation, "40001": SerializationFailure,
		"55000": NotReady, "53100": DiskFull, "42809": WrongObjectType, "25P01": NoTransaction,
	}
	mysqlNumbers = map[uint64]ErrorKind{
		1213: Deadlock, 1205: LockTimeout, 1317: QueryCanceled, 3024: StatementTimeout,
		1062: DuplicateKey, 167: OutOfRange, 1264: OutOfRange, 1467: OutOfRange, 1146: MissingTable,
		1142: MissingPrivilege, 1143: MissingPrivilege,
		1071: KeyTooLong, 1118: RowTooLarge, 3750: PrimaryKeyRequired, 1048: MissingValue, 1364: MissingValue,
		1141: MissingAccount, 1054: MissingColumn, 3011: MissingObject, 3854: UnconvertibleText,
		1021: DiskFull, 1114: DiskFull, 3675: DiskFull,
		1117: NotInstant, 1845: NotInstant, 1846: NotInstant, 4080: NotInstant, 4092: NotInstant,
		1044: MissingPrivilege, 1370: MissingPrivilege, 1419: MissingPrivilege,
	}
	// SQLite has one code for most errors, and each driver exposes codes in its own
	// way. The messages come from SQLite itself, so they are the same in all drivers.
	sqliteMessages = map[string]ErrorKind{
		"database is locked": LockTimeout, "table is locked": LockTimeout, "UNIQUE constraint failed": DuplicateKey,
		"no such table": MissingTable, "no such function": MissingFunction,
	}
	// mysqlMessage finds the number where a wrapper has kept only the error's text.
	mysqlMessage = regexp.MustCompile(`\bError (\d+)\b`)
)

// Is reports whether err is of one of the kinds.
func Is(err error, kinds ...ErrorKind) bool { return slices.Contains(kinds, KindOf(err)) }

// KindOf classifies the first database error that err wraps. The kind is empty
// for nil, and for an error that is of none of the kinds above.
func KindOf(err error) ErrorKind {
	if err == nil {
		return ""
	}
	if kind, coded := kindByCode(err); coded {
		return kind
	}
	if m := mysqlMessage.FindStringSubmatch(err.Error()); m != nil {
		number, _ := strconv.ParseUint(m[1], 10, 16) // one that is too large is of no kind
		return mysqlNumbers[number]
	}
	for message, kind := range sqliteMessages {
		if strings.Contains(err.Error(), message) {
			return kind
		}
	}
	return ""
}

// kindByCode reads a server's code without importing its driver: pgx and lib/pq
// have a method for it, and MySQL's driver has only a field.
func kindByCode(err error) (kind ErrorKind, coded bool) {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct && v.Type().Name() == "MySQLError" {
		if number := v.FieldByName("Number"); number.CanUint() {
			return mysqlNumbers[number.Uint()], true
		}
	}
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case interface{ SQLState() string }:
		return postgresStates[err.SQLState()], true
	case interface{ Unwrap() error }:
		return kindByCode(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, joined := range err.Unwrap() {
			if kind, coded := kindByCode(joined); coded {
				return kind, true
			}
		}
	}
	return "", false
}
