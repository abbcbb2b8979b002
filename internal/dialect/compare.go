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
