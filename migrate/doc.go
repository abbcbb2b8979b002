// Package migrate moves auto-increment tables onto snowflake IDs, in MySQL,
// MariaDB, PostgreSQL and SQLite. It works on *sql.DB and imports no driver.
//
//	m := migrate.New(db)
//	layout := snowflake.JSSafe()
//	request := migrate.Request{Action: migrate.Prepare, Tables: []string{"orders"}, Layout: &layout}
//	plan, err := m.Plan(ctx, request)
//	fmt.Print(plan)
//	err = m.Apply(ctx, plan)
//
// # Model
//
// [Prepare] widens a table's key and every column that holds its values, and
// raises the ID space's floor above the highest key. IDs stay small while the
// code with the plugin is deployed. [Switch] then fences the table's counter, and
// from that instant every process writes snowflakes. Old rows keep their IDs.
//
// Where some writer can never be changed, [Enable] takes the place of both: it
// moves the counter to where that writer cannot collide with snowflakes.
//
// A table passes through stages, which the database records in
// gormflake_migrations together with the original definitions. [Finish] ends
// auto-increment for good, and [Rollback] goes back.
//
// Columns are widened in groups: the tables that foreign keys tie change together.
// A small group is copied under locks, and a large one while the application
// writes, if its shape allows that: see [Mode]. The plan says which, and what the
// application may notice.
//
// [Migrator.Verify] changes nothing. It says whether one database or several can
// be merged, split or switched.
//
// # Failure
//
// A [Plan] is the difference between the database as it is and as it was asked
// to be. So whatever cuts a migration off, the same [Request] finishes it, and
// the same Request repairs drift or finds nothing to do. Every database is
// checked before the first is changed, and only one migration runs on a
// database at a time.
package migrate
