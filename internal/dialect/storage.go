package dialect

// Storage is what the lease store and the sources of IDs need to know of an engine.
type Storage struct {
	// Embedded means that there is no server: the database is a file, or in memory.
	Embedded bool
	// Tickets means that there are REPLACE and auto_increment_offset, which a ticket server needs.
	Tickets bool
	// Clock selects the server's Unix time in microseconds, whatever the connection's time zone.
	Clock string
	// TableOptions ends a CREATE TABLE. OnUpdateNow, if any, makes a timestamp column follow each UPDATE.
	TableOptions, OnUpdateNow string
	// InsertIgnore and DoNothing start and end an INSERT that changes no row if the key is taken.
	InsertIgnore, DoNothing string
}

var mysqlStorage = Storage{
	Tickets: true, Clock: "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))",
	TableOptions: " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4", OnUpdateNow: " ON UPDATE CURRENT_TIMESTAMP",
	InsertIgnore: "INSERT IGNORE INTO",
}

var storages = map[Engine]Storage{
	MySQL: mysqlStorage, MariaDB: mysqlStorage,
	SQLite: {Embedded: true, InsertIgnore: "INSERT INTO", DoNothing: " ON CONFLICT DO NOTHING"},
	Postgres: {
		Clock:        "SELECT (EXTRACT(EPOCH FROM clock_timestamp()) * 1000000)::bigint",
		InsertIgnore: "INSERT INTO", DoNothing: " ON CONFLICT DO NOTHING",
	},
}

// Storage returns the engine's facts.
func (e Engine) Storage() Storage { return storages[e] }

// KeepExisting ends a plain INSERT so that a row with the same key stays as it is. Unlike
// MySQL's INSERT IGNORE, it hides no other error. column is any column of the table.
func (e Engine) KeepExisting(column string) string {
	if e.MySQLFamily() {
		return " ON DUPLICATE KEY UPDATE " + column + " = " + column
	}
	return e.Storage().DoNothing
}
