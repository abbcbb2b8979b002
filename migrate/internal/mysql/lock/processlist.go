package lock

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
)

// Process is a line of the server's process list.
type Process struct {
	ID                            int64
	User, Host, Database, Command string
	Seconds                       int64
	State                         string
	// Statement is the first 100 characters of what it runs. It may hold a password.
	Statement string
}

// WaitsFor reports whether the process waits for a lock whose name ends as given.
func (p Process) WaitsFor(lock string) bool {
	return strings.HasPrefix(p.State, "Waiting for ") && strings.HasSuffix(p.State, lock)
}

// ProcessList returns the processes that the user may see, or only those with the given IDs.
func ProcessList(ctx context.Context, q dialect.Querier, ids ...int64) ([]Process, error) {
	query := "SELECT id, user, host, db, command, time, state, LEFT(info, 100) FROM information_schema.processlist"
	if len(ids) == 1 {
		query += fmt.Sprintf(" WHERE id = %d", ids[0])
	}
	list, err := readProcesses(ctx, q, query)
	// MySQL 9.6 cannot fill that table while any session's statement has a character outside utf8mb3, such
	// as an emoji. SHOW works even then. It is the second choice because it sends every line.
	if dialect.Is(err, dialect.UnconvertibleText) {
		list, err = readProcesses(ctx, q, "SHOW PROCESSLIST")
	}
	return slices.DeleteFunc(list, func(p Process) bool { return len(ids) > 0 && !slices.Contains(ids, p.ID) }), err
}

func readProcesses(ctx context.Context, q dialect.Querier, query string) (list []Process, err error) {
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var id, seconds sql.NullInt64
	var user, host, database, command, state, statement sql.NullString
	targets := []any{&id, &user, &host, &database, &command, &seconds, &state, &statement}
	for len(targets) < len(columns) { // Percona Server shows more
		targets = append(targets, new(sql.RawBytes))
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		list = append(list, Process{
			ID: id.Int64, User: user.String, Host: host.String, Database: database.String, Command: command.String,
			Seconds: seconds.Int64, State: state.String, Statement: statement.String,
		})
	}
	return list, rows.Err()
}
