package migrate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate/internal/migratetest"
)

func TestOrphansBehindACheckedForeignKey(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, shop+`
CREATE TABLE notes (o int REFERENCES orders);
COMMENT ON CONSTRAINT items_order ON items IS 'kept';
SET session_replication_role = replica;
INSERT INTO items VALUES (3, 999);`)
		rows := migratetest.Rows(t, db)
		apply(t, orders, db)
		assert.Equal(t, rows, migratetest.Rows(t, db))
		schema := migratetest.Schema(t, db)
		assert.Contains(t, schema, "REFERENCES orders(id) ON DELETE CASCADE NOT VALID | kept")
		assert.Contains(t, schema, "FOREIGN KEY (o) REFERENCES orders(id) | <null>")
	}, postgres...)
}

func TestOrphansBesideAnotherOwnersForeignKey(t *testing.T) {
	db := pgDatabase(t, pgRole(t), shop)
	db.Run(t, `BEGIN; SET LOCAL ROLE NONE; SET LOCAL session_replication_role = replica;
CREATE TABLE audit (order_id bigint REFERENCES orders); GRANT ALL ON audit TO PUBLIC;
INSERT INTO items VALUES (3, 999); COMMIT`)
	apply(t, orders, db)
	assert.Contains(t, migratetest.Schema(t, db), "REFERENCES orders(id) ON DELETE CASCADE NOT VALID")
	assert.EqualValues(t, 1, db.Int(t, "SELECT convalidated::int FROM pg_constraint WHERE conname = 'audit_order_id_fkey'"))
}

func TestOrphansLeaveAKeyToAPartitionedTableValid(t *testing.T) {
	db := pgDatabase(t, "", `
CREATE TABLE orders (id serial, k int, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
CREATE TABLE first PARTITION OF orders FOR VALUES IN (1);
CREATE TABLE items (order_id int, k int, FOREIGN KEY (order_id, k) REFERENCES orders);
CREATE TABLE broken (order_id int, k int, FOREIGN KEY (order_id, k) REFERENCES orders);
SET session_replication_role = replica;
INSERT INTO broken VALUES (7, 1);`)
	apply(t, orders, db)
	assert.EqualValues(t, 2, db.Int(t, "SELECT count(*) FROM pg_constraint WHERE conrelid = 'items'::regclass AND convalidated"))
}

func TestOrphansBehindAKeyWithAGeneratedColumn(t *testing.T) {
	db := pgDatabase(t, "", `
CREATE TABLE orders (id serial PRIMARY KEY, kind int NOT NULL DEFAULT 1, UNIQUE (kind, id));
CREATE TABLE items (order_id int, kind int GENERATED ALWAYS AS (1) STORED, FOREIGN KEY (kind, order_id) REFERENCES orders (kind, id));
SET session_replication_role = replica;
INSERT INTO items (order_id) VALUES (7);`)
	apply(t, orders, db)
	assert.Contains(t, migratetest.Schema(t, db), "REFERENCES orders(kind, id) NOT VALID")
}

// The delete passes the second key only because the first has cascaded by then.
func TestForeignKeysKeepTheirOrder(t *testing.T) {
	for name, second := range map[string]string{
		"not valid": "ALTER TABLE items ADD CONSTRAINT a FOREIGN KEY (editor) REFERENCES orders NOT VALID;",
		"partitioned": `CREATE TABLE notes (o int REFERENCES orders, i int REFERENCES items ON DELETE CASCADE) PARTITION BY HASH (i);
CREATE TABLE all_notes PARTITION OF notes FOR VALUES WITH (MODULUS 1, REMAINDER 0);
ALTER TABLE items ADD CONSTRAINT a FOREIGN KEY (editor) REFERENCES orders;`,
	} {
		t.Run(name, func(t *testing.T) {
			db := pgDatabase(t, "", `
CREATE TABLE orders (id serial PRIMARY KEY);
CREATE TABLE items (id int PRIMARY KEY, editor int, owner int CONSTRAINT z REFERENCES orders ON DELETE CASCADE);
INSERT INTO orders VALUES (1);
INSERT INTO items VALUES (1, 1, 1);
`+second)
			const order = "SELECT conname, convalidated FROM pg_constraint WHERE confrelid = 'orders'::regclass ORDER BY oid"
			before := migratetest.Select(t, db, order)
			apply(t, orders, db)
			assert.Equal(t, before, migratetest.Select(t, db, order))
			db.Run(t, "DELETE FROM orders")
		})
	}
}

func TestForcedPoliciesHideNoRowFromAForeignKeysCheck(t *testing.T) {
	db := pgDatabase(t, pgRole(t), shop+`
ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY nothing ON orders USING (false);
CREATE POLICY odd ON items USING (order_id = 1);
CREATE MATERIALIZED VIEW seen AS SELECT id FROM orders;`)
	apply(t, orders, db)
	assert.EqualValues(t, 1, db.Int(t, "SELECT convalidated::int FROM pg_constraint WHERE conname = 'items_order'"))
	assert.EqualValues(t, 2, db.Int(t, "SELECT count(*) FROM pg_class WHERE relforcerowsecurity"))
	assert.Zero(t, db.Int(t, "SELECT count(*) FROM seen"))
}

func TestForeignKeysThatTheServerCannotCarryOver(t *testing.T) {
	for name, script := range map[string]string{
		"on an index that is recreated": `
CREATE TABLE orders (id serial, twice bigint GENERATED ALWAYS AS (id * 2) STORED);
CREATE UNIQUE INDEX covering ON orders (id) INCLUDE (twice);
CREATE TABLE items (order_id int, k int, FOREIGN KEY (order_id) REFERENCES orders (id));
ALTER TABLE orders ADD PRIMARY KEY (id);`,
		"to a table and to its partition": `
CREATE TABLE orders (id serial, k int, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
CREATE TABLE first PARTITION OF orders FOR VALUES IN (1);
CREATE TABLE items (order_id int, k int, other int, FOREIGN KEY (order_id, k) REFERENCES orders, FOREIGN KEY (other, k) REFERENCES first);`,
	} {
		t.Run(name, func(t *testing.T) {
			db := pgDatabase(t, "", script)
			apply(t, orders, db)
			_, err := db.Exec("INSERT INTO items (order_id, k) VALUES (847291837461729280, 1)")
			assert.ErrorContains(t, err, "violates foreign key constraint")
		})
	}
}

// pgDatabase loads a script as the owner of a new database, who is a superuser or a plain role.
// It returns the database as that user reaches it.
func pgDatabase(t *testing.T, owner, script string) *testdb.DB {
	t.Helper()
	db := *testdb.New(t, dialect.Postgres)
	if owner != "" {
		db.Run(t, "ALTER DATABASE "+db.Name+" OWNER TO "+owner, "ALTER SCHEMA public OWNER TO "+owner)
		db.Source += "&role=" + owner
		db.DB = db.Connect(t, "")
	}
	load(t, &db, script)
	return &db
}

// pgRole creates a role that outlasts the databases which the test creates after it.
func pgRole(t *testing.T) string {
	t.Helper()
	db := testdb.New(t, dialect.Postgres)
	db.Run(t, "CREATE ROLE "+db.Name)
	t.Cleanup(func() {
		_, err := db.Exec("DROP ROLE " + db.Name)
		assert.NoError(t, err)
	})
	return db.Name
}
