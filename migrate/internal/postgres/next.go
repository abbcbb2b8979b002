package postgres

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/postgres/pgcatalog"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	nextFunction    = "gormflake_next"
	nextForFunction = "gormflake_next_for"
	ticksSequence   = "gormflake_ticks"
	lastvalSequence = "gormflake_lastval"
	// nextLock is "gormnext" in ASCII.
	nextLock int64 = 0x676f726d6e657874
)

var (
	// nextBody starts with its settings, so that they go wherever the function goes.
	//go:embed next.sql
	nextBody string
	//go:embed next_for.sql
	nextForBody string
	// keyBody is a fenced key's default. It is gormflake_next() that also sets currval and lastval.
	//go:embed key.sql
	keyBody string
)

// own quotes the name of one of gormflake's objects.
func (e *Engine) own(name string) string { return e.Quote(schema.Name{Table: name}) }

func literal(text string) string { return dialect.Postgres.Literal(text) }

// dollarQuote returns code as a literal that stays readable.
func dollarQuote(code string) string {
	tag := "$$"
	for n := 1; strings.Contains(code+"$", tag); n++ {
		tag = fmt.Sprintf("$q%d$", n)
	}
	return tag + code + tag
}

// installation is what the database has of gormflake_next() and of what a fence needs beside it.
type installation struct {
	settings           *engine.NextFunction
	next, nextFor, key string // the functions' bodies
	// complete means that all objects exist, with their attributes and grants.
	complete bool
	// forbidden says why the user may not install them, if so.
	forbidden string
}

func (e *Engine) readInstallation(ctx context.Context) (have installation, err error) {
	err = e.Conn.QueryRowContext(ctx, `WITH f AS (
			SELECT * FROM pg_catalog.pg_proc WHERE oid IN (
				to_regprocedure($1), to_regprocedure($2), to_regprocedure($7), to_regprocedure($8)))
		SELECT COALESCE((SELECT prosrc FROM f WHERE pronargs = 0), ''),
			COALESCE((SELECT prosrc FROM f WHERE oid = to_regprocedure($7)), ''),
			COALESCE((SELECT prosrc FROM f WHERE oid = to_regprocedure($2)), ''),
			(SELECT count(*) = 4 FROM f WHERE prosecdef AND has_function_privilege('public', oid, 'EXECUTE'))
				AND to_regclass($3) IS NOT NULL AND COALESCE(has_table_privilege('public', to_regclass($4), 'SELECT')
				AND has_table_privilege('public', to_regclass($5), 'SELECT'), false),
			COALESCE((SELECT 'it belongs to the role ' || min(proowner::regrole::text) || ', so migrate as that'
					FROM f WHERE NOT pg_has_role(proowner, 'USAGE')),
				CASE WHEN NOT has_schema_privilege($6::text, 'CREATE')
					THEN 'this user lacks CREATE on the schema ' || $6
				WHEN NOT has_language_privilege('plpgsql', 'USAGE') THEN 'this user lacks USAGE on the language plpgsql'
				ELSE '' END)`,
		e.own(nextFunction)+"()", e.own(pgcatalog.KeyFunction)+"(regclass)",
		e.own(ticksSequence), e.own(lastvalSequence), e.own(pgcatalog.FencesTable), e.Schema,
		e.own(nextForFunction)+"(bigint)", e.own(nextFunction)+"(bigint)",
	).Scan(&have.next, &have.nextFor, &have.key, &have.complete, &have.forbidden)
	if err != nil || have.next == "" {
		return have, err
	}
	line, _, _ := strings.Cut(strings.TrimPrefix(have.next, "-- "), "\n")
	if json.Unmarshal([]byte(line), &have.settings) != nil || have.settings.Layout.Validate() != nil {
		return have, fmt.Errorf("the function %s() is not gormflake's, or was edited: "+
			"drop or rename it, and run `gormflake migrate switch`", e.own(nextFunction))
	}
	return have, nil
}

// works reports whether the installation is the one for the settings.
func (e *Engine) works(have installation, settings *engine.NextFunction) bool {
	return settings != nil && have.complete && have.key == e.keySource() &&
		have.next == e.nextSource(nextBody, *settings) && have.nextFor == e.nextSource(nextForBody, *settings)
}

// ReadNext implements engine.NextInstaller.
func (e *Engine) ReadNext(ctx context.Context) (*engine.NextFunction, error) {
	have, err := e.readInstallation(ctx)
	return have.settings, err
}

// PlanNext implements engine.NextInstaller.
func (e *Engine) PlanNext(ctx context.Context, want engine.NextFunction) (engine.Step, error) {
	step := engine.Step{Summary: "Install " + nextFunction + "()", Locks: "nothing", Atomic: true}
	have, err := e.readInstallation(ctx)
	if have.settings != nil {
		want.Floor = max(want.Floor, have.settings.Floor)
	}
	switch {
	case err != nil || e.works(have, &want):
		return step, err
	case have.forbidden != "":
		return step, engine.Unsupported(have.forbidden)
	}
	if err := e.checkFencesTable(ctx); err != nil {
		return step, err
	}
	next, key := e.own(nextFunction)+"()", e.own(pgcatalog.KeyFunction)+"(regclass)"
	nextFor, overload := e.own(nextForFunction)+"(bigint)", e.own(nextFunction)+"(bigint)"
	ticks, lastval, fences := e.own(ticksSequence), e.own(lastvalSequence), e.own(pgcatalog.FencesTable)
	const attributes = " RETURNS bigint LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE " +
		"SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS "
	step.SQL = []string{
		pgcatalog.ShortWait,
		"CREATE SEQUENCE IF NOT EXISTS " + ticks,
		"CREATE SEQUENCE IF NOT EXISTS " + lastval + " CYCLE",
		"CREATE TABLE IF NOT EXISTS " + fences + " " + pgcatalog.FencesColumns,
		"CREATE OR REPLACE FUNCTION " + next + attributes + dollarQuote(e.nextSource(nextBody, want)),
		"CREATE OR REPLACE FUNCTION " + nextFor + attributes + dollarQuote(e.nextSource(nextForBody, want)),
		"CREATE OR REPLACE FUNCTION " + overload + attributes +
			dollarQuote("BEGIN RETURN "+e.own(nextForFunction)+"($1); END"),
		"CREATE OR REPLACE FUNCTION " + key + attributes + dollarQuote(e.keySource()),
		"GRANT EXECUTE ON FUNCTION " + strings.Join([]string{next, nextFor, overload, key}, ", ") + " TO PUBLIC",
		"GRANT SELECT ON " + lastval + ", " + fences + " TO PUBLIC",
	}
	if have.settings != nil {
		// Spending the tick of the highest ID so far keeps IDs rising, whatever the new worker and layout.
		from, to := have.settings.Layout, want.Layout
		fromShift, _, _ := engine.Shifts(from)
		toShift, _, _ := engine.Shifts(to)
		step.SQL = append(step.SQL, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", nextLock), fmt.Sprintf(
			"SELECT setval(%s, (last_value >> %d << %d | %d) >> %d << %d | %d) FROM %s", literal(ticks),
			from.SequenceBits, fromShift, int64(1)<<fromShift-1, toShift, to.SequenceBits, 1<<to.SequenceBits-1, ticks))
	}
	return step, nil
}

// nextSource writes the settings into a function's body.
func (e *Engine) nextSource(body string, f engine.NextFunction) string {
	l := f.Layout
	shift, workerShift, sequenceShift := engine.Shifts(l)
	band, _ := l.Band()
	settings, _ := json.Marshal(f) // plain data
	pairs := []string{
		"{settings}", string(settings), "{ticks}", literal(e.own(ticksSequence)), "{next}", e.own(nextFunction),
	}
	for name, n := range map[string]int64{
		"lock": nextLock, "epochMicros": l.EpochMillis * 1000, "tickMicros": l.Tick.Microseconds(),
		"firstTick": f.Floor>>shift + 1, "endTick": band >> shift, "timeShift": int64(shift),
		"sequenceBits": int64(l.SequenceBits), "maxSequence": 1<<l.SequenceBits - 1,
		"sequenceShift": int64(sequenceShift), "worker": int64(f.Worker) << workerShift,
		"shardBits": int64(l.ShardBits), "maxShard": 1<<l.ShardBits - 1,
	} {
		pairs = append(pairs, "{"+name+"}", strconv.FormatInt(n, 10))
	}
	return strings.NewReplacer(pairs...).Replace(body)
}

func (e *Engine) keySource() string {
	return strings.NewReplacer("{closed}", pgcatalog.ClosedIncrement, "{fences}", e.own(pgcatalog.FencesTable),
		"{lastval}", literal(e.own(lastvalSequence)), "{next}", e.own(nextFunction)).Replace(keyBody)
}
