package dialect

// OfDialector returns the engine that a GORM dialector's name stands for, or "" if it is not supported.
func OfDialector(name string) Engine {
	if e := Engine(name); e == SQLite || e == MySQL || e == Postgres {
		return e
	}
	return ""
}

// SingleWriter reports whether one write transaction locks out all others, as on SQLite.
func (e Engine) SingleWriter() bool { return e == SQLite }

// HasOneIntegerType reports whether every integer column holds 64 bits, whatever its type is called.
func (e Engine) HasOneIntegerType() bool { return e == SQLite }

// RebuildsToAlter reports whether GORM changes a column by copying the table and dropping the original.
func (e Engine) RebuildsToAlter() bool { return e == SQLite }

// HasUnsignedIntegers reports whether a foreign key must have the signedness of the key that it refers to.
func (e Engine) HasUnsignedIntegers() bool { return e.MySQLFamily() }

// UsesSequences reports whether keys come from a sequence, which an explicit key does not
// move. Such an engine has no last insert ID.
func (e Engine) UsesSequences() bool { return e == Postgres }

// NextKey returns what stands in VALUES for a key that the database is to give.
func (e Engine) NextKey() string {
	if e == SQLite {
		return "NULL"
	}
	return "DEFAULT"
}

// FailureAbortsTransaction reports whether a transaction is lost when one of its statements fails.
func (e Engine) FailureAbortsTransaction() bool { return e == Postgres }

// NeedsAutoIncrement reports whether the engine chooses keys only for an AUTO_INCREMENT column.
func (e Engine) NeedsAutoIncrement() bool { return e.MySQLFamily() }

// HidesPrivileges reports whether only a failed SELECT shows that the user may not read a table.
func (e Engine) HidesPrivileges() bool { return e.MySQLFamily() }

// IgnoresTableExpr reports whether GORM's driver inserts by the table's name, and not by the SQL given to Table.
func (e Engine) IgnoresTableExpr() bool { return e == SQLite }

// UsesOnDuplicateKey reports whether an upsert is ON DUPLICATE KEY UPDATE. That has no conflict
// target, calls a new value VALUES(column), and its count of rows does not say what was inserted.
func (e Engine) UsesOnDuplicateKey() bool { return e.MySQLFamily() }

// UnionBranch returns the text around a SELECT that has a LIMIT of its own within a UNION.
// With latest it also sees rows that are newer than the transaction's snapshot. PostgreSQL
// and SQLite need nothing for that, because they fail an upsert that meets such a row.
func (e Engine) UnionBranch(latest bool) (opening, closing string) {
	switch {
	case e == SQLite:
		return "SELECT * FROM (", ")"
	case latest && e.MySQLFamily():
		return "(", " LOCK IN SHARE MODE)"
	}
	return "(", ")"
}
