package migrate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

func TestRefusals(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+`
CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b));
CREATE TABLE codes (code varchar(9) PRIMARY KEY);
CREATE TABLE heap (n int, amount double precision);
CREATE TABLE details (k {int} PRIMARY KEY, FOREIGN KEY (k) REFERENCES orders (id));`)
		for want, request := range map[string]migrate.Request{
			`there is no table "odrers"`:                        {Tables: []string{"orders", "odrers"}},
			"(a, b) is not a single integer column":             {Tables: []string{"pairs"}},
			"is not a single integer column":                    {Tables: []string{"codes"}},
			"no primary key":                                    {Tables: []string{"heap"}},
			"takes its key from orders":                         {Tables: []string{"details"}},
			`heap has no column "x"`:                            {Tables: orders.Tables, Refs: []string{"heap.x=orders"}},
			"not one of the tables being migrated":              {Tables: orders.Tables, Refs: []string{"heap.n=items"}},
			"is not TABLE.COLUMN=PARENT":                        {Tables: orders.Tables, Refs: []string{"heap.n"}},
			"which gormflake does not convert":                  {Tables: orders.Tables, Refs: []string{"heap.amount=orders"}},
			"the schema ties it to orders.id":                   {Tables: orders.Tables, SkipRefs: []string{"items.order_id"}},
			"either tables or --all":                            {Tables: orders.Tables, All: true},
			`the mode "fast" is none of auto, online and block`: {Tables: orders.Tables, Mode: "fast"},
		} {
			refuses(t, db, request, want)
		}
		assert.Len(t, apply(t, migrate.Request{All: true}, db).Databases[0].Skipped, 4)
	})
}

func TestWhatAnEngineMakesImpossibleIsLeftWithItsReason(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, schema, reason string
		engines              []dialect.Engine
	}{
		{"last partition", "CREATE TABLE log (order_id int) PARTITION BY RANGE (order_id) (PARTITION a VALUES LESS THAN (99))", "MAXVALUE", mysqls},
		{"longest index", "CREATE TABLE log (order_id int, s varchar(767) CHARSET utf8mb4, KEY (order_id, s))", "key was too long", []dialect.Engine{dialect.MySQL}},
		{"longest row", "CREATE TABLE log (order_id int NOT NULL, s varchar(65529) CHARSET latin1 NOT NULL)", "Row size too large", mysqls},
		{
			"dangling key", "SET foreign_key_checks = 0;\nCREATE TABLE log (order_id int, FOREIGN KEY (order_id) REFERENCES gone (id))",
			"refers to gone, which does not exist", []dialect.Engine{dialect.MariaDB},
		},
		{
			"default from a sequence", "CREATE SEQUENCE s;\nCREATE TABLE log (order_id int, n int DEFAULT NEXTVAL(s))",
			"the default of log.n uses a sequence", []dialect.Engine{dialect.MariaDB},
		},
		{
			"merged tables", "CREATE TABLE log (order_id int) ENGINE = MyISAM;\nCREATE TABLE logs (order_id int) ENGINE = MERGE UNION = (log)",
			"log.order_id holds its IDs and cannot take snowflakes, because logs is a MRG_MYISAM table", mysqls,
		},
		{"keys out of reach", "INSERT INTO orders (id) VALUES (9223372036854775807)", "no ID can be above", []dialect.Engine{dialect.SQLite}},
		{"operator class", "CREATE INDEX ON items USING brin (order_id int4_bloom_ops)", "an index or a constraint on items.order_id would not work", postgres},
		{
			"generated from a function of integers", "CREATE FUNCTION f(int) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT 1';\n" +
				"ALTER TABLE orders ADD COLUMN code text GENERATED ALWAYS AS (f(id)) STORED", "column code of table public.orders would not work", postgres,
		},
		{"partition key", "CREATE TABLE log (order_id int) PARTITION BY HASH (order_id)", "partition key", postgres},
		{"wide partition key", "CREATE TABLE log (order_id bigint) PARTITION BY RANGE (order_id);\nCREATE TABLE a PARTITION OF log FOR VALUES FROM (0) TO (9)", "MAXVALUE", postgres},
		{"domain", "CREATE DOMAIN ref AS int;\nCREATE TABLE log (o ref REFERENCES orders)", "domain", postgres},
		{"stored row type", "CREATE TABLE log (whole orders)", "column whole of table public.log", postgres},
		{"publication", "CREATE PUBLICATION feed FOR TABLE orders WHERE (id > 1)", "publication", postgres},
		{
			"function of integers", "CREATE FUNCTION paid(int) RETURNS bool LANGUAGE sql AS 'SELECT true';\n" +
				"CREATE VIEW a AS SELECT id AS n FROM orders;\nCREATE VIEW b AS SELECT paid(n) FROM a", "view public.b would not work", postgres,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t, func(t *testing.T, db *testdb.DB) {
				load(t, db, shop+"\nCREATE TABLE users (id {key});\n"+c.schema)
				refuses(t, db, orders, c.reason)
				plan := apply(t, migrate.Request{All: true}, db)
				assert.Contains(t, fmt.Sprint(plan.Databases[0].Skipped), c.reason)
				assert.Equal(t, migrate.StageEnabled, statusOf(t, db, "users").Stage)
			}, c.engines...)
		})
	}
}

func TestThePlanNamesWhatItCannotFix(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+`
CREATE TABLE comments (target_id int, target_type varchar(20), shipment_id int, id_lang int, paid int);
CREATE TABLE versions (item_id int, item_type varchar(20), object_id int, content_type_id bigint);
CREATE TABLE imports (order_id varchar(10), old_order_id double precision, source_order_id varchar(40));
CREATE TABLE audit (row_key int, severity int);
CREATE TABLE early (order_id int CHECK (order_id BETWEEN 1 AND 999), last_order_id int CHECK (last_order_id <> 0));`)
		if db.Engine == dialect.Postgres {
			db.Run(t, "CREATE FUNCTION cancel(which int) RETURNS void LANGUAGE sql AS 'DELETE FROM orders WHERE id = which'",
				"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (row_key) VALUES (NEW.id); RETURN NEW; END'",
				"CREATE TRIGGER audited AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION f()", "CREATE PUBLICATION feed FOR TABLE items")
			assert.Contains(t, warningsOf(planOf(t, orders, db)), "Logical replication publishes items.order_id,")
		} else {
			db.Run(t, "CREATE PROCEDURE cancel(which int) DELETE FROM orders WHERE id = which",
				"CREATE TRIGGER audited AFTER INSERT ON orders FOR EACH ROW INSERT INTO audit (row_key) VALUES (NEW.id)")
		}
		plan := planOf(t, orders, db)
		for _, want := range []string{
			`32-bit parameter, variable or result: \w+ cancel\.`, `trigger audited may copy an ID into audit.row_key,`,
			`comments.target_id and comments.target_type look like a polymorphic`, `comments.shipment_id`, `comments.id_lang`,
			`versions.item_id and versions.item_type look`, `versions.object_id and versions.content_type_id look`,
			`upper limit on early.order_id`, `imports.order_id looks like a reference`, `imports.old_order_id looks like a reference`,
		} {
			assert.Regexp(t, want, warningsOf(plan))
		}
		assert.NotContains(t, warningsOf(plan), "last_order_id")
		assert.Contains(t, hazardsOfKind(plan, "open-question"), "comments.shipment_id")
		assert.NotRegexp(t, `left at 32 bits: .*shipment_id`, warningsOf(plan), "a question is said once")
		verdict := "which is not safe"
		if db.Engine == dialect.Postgres {
			verdict = "in which an ID fits"
		}
		assert.Regexp(t, `imports.source_order_id .* `+verdict,
			strings.ReplaceAll(plan.Text(migrate.TextOptions{Verbose: true}), "\n        ", " "))
	}, servers...)
}

func TestAPlanSurvivesJSONButNotAChangeOfSchema(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		saved := func() *migrate.Plan {
			text, err := json.Marshal(planOf(t, orders, db))
			require.NoError(t, err)
			plan := new(migrate.Plan)
			require.NoError(t, json.Unmarshal(text, plan))
			return plan
		}
		for _, change := range []string{"ALTER TABLE items ADD COLUMN n int", "CREATE INDEX by_n ON items (n)", "CREATE VIEW v AS SELECT id FROM orders"} {
			plan := saved()
			db.Run(t, change)
			assert.ErrorIs(t, migratorOf(db).Apply(t.Context(), plan), migrate.ErrStale, change)
		}
		assert.Equal(t, migrate.StageLegacy, statusOf(t, db, "orders").Stage)

		plan := saved()
		plan.Steps[0].SQL = []string{"DELETE FROM items"}
		highest := legacyID(t, db)
		require.NoError(t, migratorOf(db).Apply(t.Context(), plan))
		assert.Equal(t, highest, spaceOf(t, db).Floor, "the maximum is read again")
		assert.EqualValues(t, 2, db.Int(t, "SELECT COUNT(*) FROM items"), "a plan's own SQL is never run")
	})
}

func TestTheScriptDoesWhatApplyDoes(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		schema := fragile + "\nCREATE TABLE \"x\n;DROP TABLE items; --\" (order_id {int});"
		load(t, db, schema)
		original := migratetest.Schema(t, db)
		direct := testdb.New(t, db.Engine)
		loadWide(t, direct, schema)
		script, err := planOf(t, orders, db).SQL()
		require.NoError(t, err)
		runScript(t, db, script)
		assert.Equal(t, migratetest.Schema(t, direct), migratetest.Schema(t, db))
		rest := apply(t, orders, db)
		require.Len(t, rest.Steps, 1)
		assert.Contains(t, rest.Steps[0].Summary, "Record the ID space")
		apply(t, as(migrate.Rollback, orders), db)
		assert.Equal(t, original, migratetest.Schema(t, db))
	})
}

// runScript leaves the splitting of statements to the server.
func runScript(t *testing.T, db *testdb.DB, script string) {
	t.Helper()
	options := ""
	if db.Engine.MySQLFamily() {
		options = "multiStatements=true"
	}
	pool := db.Connect(t, options)
	defer pool.Close()
	_, err := pool.ExecContext(t.Context(), script)
	require.NoError(t, err)
}

func TestAChildInAnotherDatabase(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		other := testdb.New(t, db.Engine)
		load(t, db, shop)
		other.Run(t, "CREATE TABLE notes (o int, FOREIGN KEY (o) REFERENCES "+db.Name+".orders (id) ON DELETE SET NULL)")
		before := migratetest.Schema(t, other)
		plan := apply(t, migrate.Request{All: true}, db)
		assert.Contains(t, plan.String(), other.Name+".notes.o")
		assert.Equal(t, strings.NewReplacer("int(11)", "bigint(20)", "`o` int ", "`o` bigint ").Replace(before), migratetest.Schema(t, other))
	}, mysqls...)
}

func TestAllStaysInsideAChosenSearchPath(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, "CREATE SCHEMA a;\nCREATE SCHEMA b;\nSET search_path = a;"+shop+"\nSET search_path = b;"+shop)
		require.NoError(t, migrate.New(db.Connect(t, "search_path=a")).Run(t.Context(), migrate.Request{All: true}))
		assert.Equal(t, [][]string{{"a", "bigint"}, {"b", "integer"}},
			migratetest.Select(t, db, "SELECT table_schema, data_type FROM information_schema.columns WHERE column_name = 'order_id' ORDER BY 1"))
	}, postgres...)
}

func TestPrivileges(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop)
		user := db.Name[len("gormflake_"):]
		asUser := *db
		var enough []string
		if db.Engine == dialect.Postgres {
			db.Run(t, "CREATE ROLE "+user, "GRANT SELECT ON orders, items TO "+user)
			db.Run(t, "REVOKE CREATE ON SCHEMA public FROM PUBLIC") // which everybody has before version 15
			t.Cleanup(func() { _, _ = db.Exec("DROP OWNED BY " + user + " CASCADE; DROP ROLE " + user) })
			asUser.DB = db.Connect(t, "role="+user)
			enough = []string{"GRANT CREATE ON SCHEMA public TO " + user, "ALTER TABLE orders OWNER TO " + user, "ALTER TABLE items OWNER TO " + user}
		} else {
			db.Run(t, "CREATE USER "+user, "GRANT SELECT ON "+db.Name+".* TO "+user)
			t.Cleanup(func() { _, _ = db.Exec("DROP USER " + user) })
			asUser.Source = user + db.Source[strings.LastIndex(db.Source, "@"):]
			asUser.DB = asUser.Connect(t, "")
			enough = []string{"GRANT ALTER, CREATE, INSERT, UPDATE, DELETE, LOCK TABLES, REFERENCES ON " + db.Name + ".* TO " + user}
		}
		asUser.SetMaxIdleConns(0)
		plan := planOf(t, orders, &asUser)
		assert.Contains(t, plan.String(), "This user cannot apply the plan")
		for i, step := range planOf(t, orders, db).Steps {
			assert.Equal(t, step.SQL, plan.Steps[i].SQL, "a reader sees the whole plan")
		}
		before := migratetest.Tables(t, db)
		assert.Regexp(t, "this user lacks (ALTER on|CREATE on the schema public, ownership of items)", migratorOf(&asUser).Run(t.Context(), orders))
		assert.Equal(t, before, migratetest.Tables(t, db))

		db.Run(t, enough...)
		apply(t, orders, &asUser)
		apply(t, as(migrate.Finish, orders), &asUser)
		apply(t, as(migrate.Rollback, orders), &asUser)
	}, servers...)
}

// On MariaDB the fixture was cut off with its foreign key dropped; on PostgreSQL it is finished.
func TestAJournalOfFormat1(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		fixture, err := os.ReadFile("testdata/format1." + string(db.Engine) + ".sql")
		require.NoError(t, err)
		runScript(t, db, string(fixture))
		if db.Engine == dialect.MariaDB {
			db.Run(t, "INSERT INTO items VALUES (999)")
			var notes []string
			m := migratorOf(db)
			m.Progress = func(p migrate.Progress) { notes = append(notes, p.Note) }
			require.NoError(t, m.Run(t.Context(), orders))
			assert.Contains(t, strings.Join(notes, "\n"), "items_order is back, and items has 1 row without a parent")
			assert.Contains(t, migratetest.Schema(t, db), "CONSTRAINT `items_order` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`) ON DELETE CASCADE")
			assert.Contains(t, migratetest.Schema(t, db), "`subject` bigint")
		}
		apply(t, as(migrate.Rollback, orders), db)
		assert.NotContains(t, migratetest.Schema(t, db), "bigint")
		assert.EqualValues(t, 8, legacyID(t, db))

		apply(t, orders, db)
		db.Run(t, "UPDATE gormflake_migrations SET format_version = 99")
		refuses(t, db, orders, "has format 99", "upgrade gormflake")
	}, dialect.MariaDB, dialect.Postgres)
}
