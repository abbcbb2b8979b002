package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
	"github.com/gormflake/gormflake/migrate/internal/mysql/ddl"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

var nextTables = []schema.Name{{Table: "gormflake_next_settings"}, {Table: "gormflake_next_counter"}}

// The columns after floor spell out the layout and the floor for the function.
const createNextSettings = `CREATE TABLE IF NOT EXISTS gormflake_next_settings (id INT NOT NULL PRIMARY KEY,
  layout VARCHAR(255) NOT NULL, worker INT NOT NULL, holder VARCHAR(200) NOT NULL, floor BIGINT NOT NULL,
  epoch_ms BIGINT NOT NULL, tick_ms INT NOT NULL, first_tick BIGINT NOT NULL, end_tick BIGINT NOT NULL,
  sequence_bits INT NOT NULL, time_shift INT NOT NULL, worker_shift INT NOT NULL, sequence_shift INT NOT NULL,
  shard_bits INT NOT NULL
) ENGINE = InnoDB CHARSET = ascii`

// ReadNext implements engine.NextInstaller.
func (e *Engine) ReadNext(ctx context.Context) (*engine.NextFunction, error) {
	// A user with grants on single tables is refused a table that does not exist, so look first.
	found, err := e.Dialect.HasTable(ctx, e.Conn, nextTables[0].Table)
	if !found || err != nil {
		return nil, err
	}
	var f engine.NextFunction
	var layout string
	const query = "SELECT layout, worker, holder, floor FROM gormflake_next_settings WHERE id = 1"
	err = e.Conn.QueryRowContext(ctx, query).Scan(&layout, &f.Worker, &f.Holder, &f.Floor)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err == nil {
		f.Layout, err = snowflake.ParseLayout(layout)
	}
	if err != nil {
		return nil, fmt.Errorf("reading gormflake_next_settings: %w", err)
	}
	return &f, nil
}

// PlanNext implements engine.NextInstaller. The settings come last, and the function issues nothing without them.
func (e *Engine) PlanNext(ctx context.Context, want engine.NextFunction) (engine.Step, error) {
	step := engine.Step{Tables: nextTables}
	have, err := e.ReadNext(ctx)
	if err != nil {
		return step, err
	}
	if have != nil && have.Layout.String() != want.Layout.String() {
		return step, fmt.Errorf("it counts in the layout %s of another ID space: "+
			"drop the tables gormflake_next_settings and gormflake_next_counter", have.Layout)
	}
	if have != nil {
		want.Floor = max(want.Floor, have.Floor)
	}
	changed := have == nil || have.Worker != want.Worker || have.Holder != want.Holder || have.Floor != want.Floor
	step.SQL, step.Warning, err = e.planNextObjects(ctx, want.Layout, have == nil)
	if errors.As(err, new(engine.Unsupported)) && have != nil && changed {
		err = nil // a clone must give up its original's worker, even if its function cannot be repaired
	}
	if changed {
		step.SQL = append(step.SQL, putNextSettings(want)...)
	}
	statements := step.SQL
	step.Run = func(ctx context.Context) error {
		err := e.ExecRetrying(ctx, nextTables, statements...)
		if dialect.Is(err, dialect.MissingPrivilege) {
			return engine.Unsupported(err.Error() + ": grant that, and run switch again")
		}
		return err
	}
	return step, err
}

// planNextObjects returns what creates the missing tables and functions, with a warning if a function is new.
func (e *Engine) planNextObjects(ctx context.Context, l snowflake.Layout, fresh bool) (
	statements []string, warning hazard.Hazard, err error,
) {
	if e.primaries {
		return nil, warning, errClusterNext
	}
	counter := mySQLCounter
	if e.OnMariaDB() {
		counter = mariaDBCounter
	}
	if fresh {
		statements = append(statements, createNextSettings)
	}
	var rows int
	found, err := e.Dialect.HasTable(ctx, e.Conn, nextTables[1].Table)
	if found {
		err = e.Conn.QueryRowContext(ctx, "SELECT COUNT(*) FROM gormflake_next_counter").Scan(&rows)
	}
	if err != nil {
		return nil, warning, err
	}
	if rows < nextSlots {
		statements = append(statements, createNextCounter, fillNextCounter)
	}
	var functions []string
	for _, f := range nextFunctions {
		comments, err := engine.Strings(ctx, e.Conn, `SELECT routine_comment FROM information_schema.routines
			WHERE routine_schema = DATABASE() AND routine_type = 'FUNCTION' AND routine_name = `+ddl.Literal(f.name))
		switch {
		case err != nil:
			return nil, warning, err
		case len(comments) == 0:
			functions = append(functions, counter.function(f.template))
		case !slices.Contains(comments, nextComment):
			return nil, warning, engine.Unsupported("another function has that name: drop " + f.name +
				", and run switch again")
		}
	}
	if len(functions) == 0 {
		return statements, warning, nil
	}
	if err := e.checkNextPrivileges(ctx); err != nil {
		return nil, warning, err
	}
	grant := "GRANT EXECUTE ON FUNCTION " + ddl.Quote(e.Database)
	text := "gormflake_next() runs with the privileges of this user, so keep the user. Others who call it need: " +
		grant + ".gormflake_next TO app_user"
	if l.ShardBits > 0 {
		text += ". So does gormflake_next_for(key), whose callers need: " + grant + ".gormflake_next_for TO app_user"
	}
	return append(statements, functions...), hazard.Definer.On("", text), nil
}

// putNextSettings waits for open transactions that have called the function. It waits
// in short tries, because new callers queue behind it.
func putNextSettings(f engine.NextFunction) []string {
	l := f.Layout
	band, _ := l.Band()
	timeShift, workerShift, sequenceShift := engine.Shifts(l)
	return []string{
		"SET SESSION innodb_lock_wait_timeout = 1",
		fmt.Sprintf("REPLACE INTO gormflake_next_settings VALUES "+
			"(1, %s, %d, %s, %d, %d, %d, %d, %d, %d, %d, %d, %d, %d)",
			ddl.Literal(l.String()), f.Worker, ddl.Literal(f.Holder), f.Floor, l.EpochMillis, l.Tick.Milliseconds(),
			f.Floor>>timeShift+1, band>>timeShift, l.SequenceBits, timeShift, workerShift, sequenceShift, l.ShardBits),
		"SET SESSION innodb_lock_wait_timeout = DEFAULT",
	}
}

// checkNextPrivileges returns engine.Unsupported unless the user can create the function, which then runs as that user.
func (e *Engine) checkNextPrivileges(ctx context.Context) error {
	toRun := []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
	missing, err := e.lacks(ctx, nextTables, append(toRun, "CREATE", "CREATE ROUTINE")...)
	if err == nil && len(missing) == 0 && e.OnMariaDB() { // where a function runs without its definer's roles
		missing, err = e.lacksOwn(ctx, nextTables, toRun...)
	}
	if err != nil {
		return err
	}
	var distrusts bool
	err = e.Conn.QueryRowContext(ctx, "SELECT @@log_bin AND NOT @@log_bin_trust_function_creators").Scan(&distrusts)
	if distrusts && !e.HasGlobal("SUPER") {
		missing = append(missing, "SUPER, which a server with a binary log demands "+
			"unless log_bin_trust_function_creators is ON")
	}
	if err != nil || len(missing) == 0 {
		return err
	}
	return engine.Unsupported("this user lacks " + strings.Join(missing, ", and ") +
		". To get the function, change that and run switch again")
}
