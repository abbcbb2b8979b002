package dialect

// LimitsText reports whether a text column holds no more than its declared length.
func (e Engine) LimitsText() bool { return e != SQLite }

// ComparesTextAsDouble reports whether text and an integer are both rounded to a DOUBLE when they are compared.
func (e Engine) ComparesTextAsDouble() bool { return e.MySQLFamily() }

// HidesRows returns SQL for whether a policy may keep rows of a quoted table from this user.
func (e Engine) HidesRows(table string) string {
	if e == Postgres {
		return "row_security_active(" + e.Literal(table) + ")"
	}
	return "1 = 0"
}

// SeeksByRow reports whether a comparison such as (a, b) > (1, 2) is a seek in an index on those columns.
func (e Engine) SeeksByRow() bool { return !e.MySQLFamily() }

// DatabaseQuery selects what tells the connection's database from the others on its server or machine.
func (e Engine) DatabaseQuery() string {
	switch e {
	case SQLite:
		return SQLiteFileQuery
	case Postgres:
		return "SELECT current_database()"
	default:
		return "SELECT DATABASE()"
	}
}
