package migrate_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/migrate"
	"github.com/gormflake/gormflake/snowflake"
)

// verdictsOf returns, for each column, the tables whose IDs it holds or, each after a "?", may hold.
func verdictsOf(plan *migrate.Plan) map[string]string {
	verdicts := map[string]string{}
	for rank := range 3 {
		for _, table := range plan.Databases[0].Tables {
			for _, r := range table.References {
				if r.Rank == rank && r.Holds {
					verdicts[r.Column] += table.Table
				} else if r.Rank == rank && r.Question {
					verdicts[r.Column] += "?" + table.Table
				}
			}
		}
	}
	return verdicts
}

// expectVerdicts leaves the questions out on SQLite, where an ID fits every integer.
func expectVerdicts(t *testing.T, db *testdb.DB, plan *migrate.Plan, want map[string]string) {
	t.Helper()
	maps.DeleteFunc(want, func(_, verdict string) bool { return db.Engine == dialect.SQLite && verdict[0] == '?' })
	assert.Equal(t, want, verdictsOf(plan))
	for column, verdict := range want {
		if verdict[0] == '?' {
			assert.Contains(t, warningsOf(plan), fmt.Sprintf("--ref %s=%s; if not, --skip-ref %[1]s.",
				column, strings.Split(verdict, "?")[1]))
		}
	}
}

const parcels = `
CREATE TABLE staff (id {key});
CREATE TABLE depot (id_depot {key});
CREATE TABLE route (id_route {key});
CREATE TABLE parcel (id {key}, id_depot_route int, create_user int, weight int);
INSERT INTO staff VALUES (4101), (4107), (4230);
INSERT INTO depot VALUES (901), (917), (955);
INSERT INTO route VALUES (1), (2);
INSERT INTO parcel VALUES (1, 901, 4101, 3), (2, 955, 4230, 12), (3, 917, 4101, 7);`

var staffAndDepot = migrate.Request{Tables: []string{"staff", "depot"}}

func TestReferencesAreFoundByTheirValues(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		counter := map[dialect.Engine]string{dialect.SQLite: "int", dialect.Postgres: "serial"}[db.Engine]
		if db.Engine.MySQLFamily() {
			counter = "int AUTO_INCREMENT"
		}
		load(t, db, parcels+`
CREATE TABLE depot_text (id_depot `+counter+`, lang char(2), PRIMARY KEY (id_depot, lang));
CREATE TABLE badge (id {key}, lager int, route_id int);
INSERT INTO depot_text VALUES (901, 'en'), (917, 'en');
INSERT INTO badge VALUES (4101, 917, 901), (4107, 955, 917), (4230, 901, 955);`)
		want := map[string]string{
			"parcel.id_depot_route": "depot", "parcel.create_user": "staff", "depot_text.id_depot": "depot",
			"badge.lager": "depot", "badge.route_id": "depot", "badge.id": "staff",
		}
		if db.Engine == dialect.SQLite { // a key that is wide already is left out
			delete(want, "badge.id")
		}
		expectVerdicts(t, db, apply(t, staffAndDepot, db), want)
		db.Run(t, fmt.Sprintf("INSERT INTO parcel VALUES (4, %d, %[1]d, 1)", nextID(t, db)))
		noDrift(t, db)
	})
}

func TestSmallNumbersAreQuestionsAtMost(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, `
CREATE TABLE orders (id {key}, status int, total int, weight int, kunde int, shop_id int);
CREATE TABLE order_status (id {key});
CREATE TABLE order_total (id {key});
CREATE TABLE clients (id {key});
CREATE TABLE shops (id {key});
CREATE TABLE drafts (id {key}, bearbeiter int, quantity int, is_open int, shop_id int, client_seq int);
CREATE TABLE client_photos (id int PRIMARY KEY);
CREATE TABLE vips (nr int PRIMARY KEY);
INSERT INTO vips VALUES (1), (5);
INSERT INTO order_status VALUES (1), (2);
INSERT INTO order_total VALUES (1), (2);
INSERT INTO shops VALUES (1), (2), (3);
INSERT INTO clients VALUES (1), (2), (3), (4), (5);
INSERT INTO orders VALUES (1, 1, 700, 1, 5, 1), (2, 2, 900, 2, 3, 2);`)
		request := migrate.Request{Tables: []string{"clients", "order_status", "order_total"}}
		expectVerdicts(t, db, planOf(t, request, db), map[string]string{
			"orders.status": "?order_status", "orders.kunde": "?clients",
			"drafts.bearbeiter": "?clients?order_status?order_total", "drafts.client_seq": "?clients",
			"client_photos.id": "?clients", "vips.nr": "?clients",
		})
		if db.Engine == dialect.SQLite {
			return
		}
		answered := request
		answered.Refs = []string{"orders.kunde=clients"}
		answered.SkipRefs = []string{"drafts.bearbeiter", "drafts.client_seq", "client_photos.id", "vips.nr"}
		apply(t, answered, db)
		remembered := planOf(t, request, db)
		assert.True(t, remembered.Empty(), remembered)
		expectVerdicts(t, db, remembered, map[string]string{"orders.status": "?order_status", "orders.kunde": "clients"})
	})
}

// The references are only in the newest rows, and most of their keys are in no sample of the parent.
func TestReferencesInLargeTables(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		random := rand.New(rand.NewPCG(1, 2))
		var keys []int
		var parents, children []string
		for id := 1; id < 12000; id += 1 + random.IntN(3) {
			keys, parents = append(keys, id), append(parents, fmt.Sprintf("(%d)", id))
		}
		for id := 1; id <= 3000; id++ {
			late := "NULL"
			if id > 2800 {
				late = fmt.Sprint(keys[random.IntN(len(keys))])
			}
			children = append(children, fmt.Sprintf("(%d, %s, %d)", id, late, 1+random.IntN(11900)))
		}
		load(t, db, "CREATE TABLE orders (id {key});\nCREATE TABLE events (id {key}, a int, amount int);\n"+
			"INSERT INTO orders VALUES "+strings.Join(parents, ", ")+";\n"+
			"INSERT INTO events VALUES "+strings.Join(children, ", "))
		expectVerdicts(t, db, planOf(t, orders, db), map[string]string{"events.a": "orders"})
	})
}

func TestAPlanKeepsItsVerdictsAndAMigratedTableItsColumns(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, parcels+"\nCREATE TABLE visit (wer int);")
		request := staffAndDepot
		request.Action, request.Layout = migrate.Prepare, ptr.To(snowflake.Default())
		m, plan := migratorOf(db), planOf(t, request, db)
		db.Run(t, "DELETE FROM parcel", "INSERT INTO visit VALUES (4101), (4107), (4230)")
		require.NotEqual(t, plan.Fingerprint, planOf(t, request, db).Fingerprint)
		again, err := m.Replan(t.Context(), plan)
		require.NoError(t, err)
		assert.Equal(t, verdictsOf(plan), verdictsOf(again))
		require.NoError(t, m.Apply(t.Context(), plan))

		noDrift(t, db)
		assert.Empty(t, planOf(t, migrate.Request{Action: migrate.Switch, All: true, Force: true}, db).Databases[0].Groups)
		after := planOf(t, request, db)
		assert.True(t, after.Empty(), after)
		expectVerdicts(t, db, after, map[string]string{
			"parcel.id_depot_route": "depot", "parcel.create_user": "staff", "visit.wer": "?staff",
		})
	}, servers...)
}

func TestRekeyRewritesNothingForItsValuesAlone(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, parcels)
		staff := migrate.Request{Tables: []string{"staff"}}
		apply(t, staff, db)
		db.Run(t, band("INSERT INTO staff VALUES ({1})"), band("INSERT INTO parcel VALUES (4, 901, {1}, 1)"))
		apply(t, as(migrate.Finish, staff), db)
		refuses(t, db, as(migrate.Rekey, staff), "only its values suggest", "--ref parcel.create_user=staff")
		apply(t, migrate.Request{Action: migrate.Prepare, Tables: staff.Tables, Refs: []string{"parcel.create_user=staff"}}, db)
		apply(t, as(migrate.Rekey, staff), db)
		assert.Equal(t, db.Int(t, "SELECT MAX(id) FROM staff"), db.Int(t, "SELECT create_user FROM parcel WHERE id = 4"))
	}, dialect.SQLite, dialect.MariaDB)
}

func TestNoGuessFromValuesStopsARun(t *testing.T) {
	parallel(t, func(t *testing.T, db *testdb.DB) {
		load(t, db, parcels+`
CREATE TABLE shift (wer int) PARTITION BY HASH (wer);
CREATE TABLE shift_0 PARTITION OF shift FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO shift SELECT id FROM staff;`)
		request := migrate.Request{Tables: []string{"staff"}}
		expectVerdicts(t, db, planOf(t, request, db), map[string]string{"parcel.create_user": "staff", "shift.wer": "?staff"})

		db.Run(t, "CREATE ROLE "+db.Name, "GRANT SELECT ON staff, shift TO "+db.Name,
			"GRANT SELECT (id_depot_route) ON parcel TO "+db.Name)
		t.Cleanup(func() { _, _ = db.Exec("DROP OWNED BY " + db.Name + "; DROP ROLE " + db.Name) })
		plan, err := migrate.New(db.Connect(t, "role="+db.Name)).Plan(t.Context(), request)
		require.NoError(t, err)
		assert.Equal(t, []string{"parcel.create_user", "shift.wer"}, slices.Sorted(maps.Keys(verdictsOf(plan))))
		assert.Regexp(t, "parcel.create_user stays .* cannot be read", warningsOf(plan))
	}, postgres...)
}
