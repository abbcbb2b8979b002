package mysql

import (
	_ "embed"
	"regexp"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
)

// gormflake_next() keeps its position in the AUTO_INCREMENT counter of a table, which no rollback takes back.
// It inserts and deletes no row there, because both can lock the gap into which others' values fall, until
// the transaction ends. Each session has a permanent row, its slot, and draws with inserts that collide with it.
const (
	// nextSlots is how many sessions can have called the function before two share a slot, and wait for each other.
	nextSlots = 64 * 64

	createNextCounter = `CREATE TABLE IF NOT EXISTS gormflake_next_counter (slot INT NOT NULL PRIMARY KEY,
  n BIGINT NOT NULL AUTO_INCREMENT, highest BIGINT NOT NULL DEFAULT 0, server BIGINT NOT NULL DEFAULT 0,
  started BIGINT NOT NULL DEFAULT 0, KEY (n)) ENGINE = InnoDB`
	fillNextCounter = `INSERT IGNORE INTO gormflake_next_counter (slot, n, server)
  WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 63)
  SELECT 64 * a.i + b.i, 1, @@server_id FROM d a, d b`

	collide   = "INSERT INTO gormflake_next_counter (slot) VALUES (own_slot) ON DUPLICATE KEY UPDATE "
	readDrawn = "SELECT highest INTO drawn FROM gormflake_next_counter WHERE slot = own_slot FOR UPDATE;"

	// nextComment tells our function from a user's of the same name, and from later versions.
	nextComment = "gormflake, version 1"
)

// nextCounter is the parts of the function that differ between the servers.
type nextCounter struct {
	// draw sets the variable drawn to the counter's next value, and move takes the counter up to the variable lowest.
	draw, move string
	// behind is the condition on which the counter may be below values that the slots hold.
	behind string
}

// mariaDBCounter stores each value in the counter's column, which moves a replica's counter too.
var mariaDBCounter = nextCounter{
	draw:   collide + "n = VALUES(n), highest = VALUES(n), started = this_start;\n" + readDrawn,
	move:   collide + "n = lowest - 1;",
	behind: "drawn <= own_highest",
}

// mySQLCounter leaves the counter's column alone: when MySQL undoes a change to an index for a failed statement
// or a savepoint, it locks the gap. So a replica's counter stays behind, and catches up from the slots.
var mySQLCounter = nextCounter{
	// Under the lock mode 0, an insert that collides takes no value for good.
	draw: collide + "highest = VALUES(n), server = @@server_id, started = this_start;\n" + readDrawn +
		"\nIF @@innodb_autoinc_lock_mode = 0 THEN " + moveBySelect("drawn") + " END IF;",
	move:   moveBySelect("lowest - 1"),
	behind: "drawn <= own_highest OR own_server <> @@server_id",
}

// moveBySelect relies on INSERT ... SELECT moving the counter even for a duplicate, whose warning it hides.
// Under MariaDB's default lock mode, that would keep other callers out for the rest of the caller's statement.
func moveBySelect(value string) string {
	return "BEGIN DECLARE CONTINUE HANDLER FOR 1062 BEGIN END;\n" +
		"INSERT IGNORE INTO gormflake_next_counter (slot, n) SELECT own_slot, " + value + "; END;"
}

var (
	//go:embed next.sql
	nextTemplate string
	//go:embed next_for.sql
	nextForTemplate string
	commentLine     = regexp.MustCompile(`(?m)^ *--.*\n`)
)

// nextFunctions are the functions to install. The second calls the first.
var nextFunctions = []struct{ name, template string }{
	{"gormflake_next", nextTemplate}, {"gormflake_next_for", nextForTemplate},
}

// function returns the statement that creates a function, without the comments.
func (c nextCounter) function(template string) string {
	return strings.NewReplacer(
		"{comment}", ddl.Literal(nextComment), "{slots}", strconv.Itoa(nextSlots),
		"{draw}", c.draw, "{move}", c.move, "{counter is behind}", c.behind,
	).Replace(commentLine.ReplaceAllString(strings.TrimSpace(template), ""))
}
