package online

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIndexOn(t *testing.T) {
	for _, c := range []struct{ column, definition, want string }{
		{"id", "btree (id)", "btree (X) TABLESPACE T"},
		{"id", "btree (a, id DESC) INCLUDE (id) WITH (id='1') WHERE (id IS NOT NULL)", "btree (a, X DESC) INCLUDE (X) WITH (id='1') TABLESPACE T WHERE (X IS NOT NULL)"},
		{"id", `btree (id(id), id.f(a), ((a).id), ((a)::id), idx, "id x")`, `btree (id(X), id.f(a), ((a).id), ((a)::id), idx, "id x") TABLESPACE T`},
		{"id", "btree (a) WHERE ((a <> 'id'' WHERE id'::text) AND (1 < id))", "btree (a) TABLESPACE T WHERE ((a <> 'id'' WHERE id'::text) AND (1 < X))"},
		{"id", "btree ((\nCASE\n    WHEN (a > 0) THEN id\n    ELSE (- id)\nEND))", "btree ((\nCASE\n    WHEN (a > 0) THEN X\n    ELSE (- X)\nEND)) TABLESPACE T"},
		{"id", `btree (a id, "B" id, lower(a) id, a COLLATE id, (ARRAY[id]))`, `btree (a id, "B" id, lower(a) id, a COLLATE id, (ARRAY[X])) TABLESPACE T`},
		{"hash", "hash (hash)", "hash (X) TABLESPACE T"},
		{"year", "btree (EXTRACT(year FROM d), year)", "btree (EXTRACT(year FROM d), X) TABLESPACE T"},
		{"zone", "btree (((d)::timestamp without time zone), zone)", "btree (((d)::timestamp without time zone), X) TABLESPACE T"},
		{`"a ""b"""`, `btree ("a ""b""", b)`, "btree (X, b) TABLESPACE T"},
	} {
		got := indexOn(`CREATE INDEX "i USING x" ON public.id USING `+c.definition, map[string]string{c.column: "X"}, "T")
		assert.Equal(t, "USING "+c.want, strings.ReplaceAll(got, `"T"`, "T"))
	}
}

func TestByPosition(t *testing.T) {
	function := func(source string) routine { return routine{Language: "plpgsql", Source: source} }
	onOrders := func(source string) routine {
		return routine{Language: "plpgsql", Source: source, TriggerOn: []int64{1}, Transitions: []string{"changed"}}
	}
	ofOrders := func(language, source string) routine { return routine{Language: language, Source: source, Returns: 1} }
	for _, r := range []routine{
		function(`BEGIN INSERT INTO public."orders" VALUES (1, 'a'); END`),
		function("BEGIN INSERT INTO orders /* all */ AS o (SELECT 1, 'a'); END"),
		function("BEGIN EXECUTE 'insert into orders select 1, 2'; END"),
		function("BEGIN COPY orders FROM '/x'; END"),
		function("BEGIN MERGE INTO orders USING s ON true WHEN NOT MATCHED THEN INSERT VALUES (1, 2); END"),
		function("BEGIN INSERT INTO archive SELECT * FROM orders; END"),
		function("BEGIN INSERT INTO archive TABLE orders; END"),
		function("BEGIN INSERT INTO archive (a, b, c) SELECT now(), o.* FROM orders o; END"),
		function("BEGIN WITH gone AS (DELETE FROM orders RETURNING *) INSERT INTO archive SELECT * FROM gone; END"),
		function("DECLARE a int; b text; BEGIN SELECT * INTO a, b FROM orders; END"),
		function("DECLARE r archive%ROWTYPE; BEGIN SELECT * INTO r FROM orders; END"),
		function("DECLARE r orders%ROWTYPE; BEGIN SELECT id, note INTO r FROM orders; END"),
		function("DECLARE r orders%ROWTYPE; BEGIN SELECT id, note FROM orders INTO r; END"),
		function("DECLARE r orders; BEGIN SELECT * INTO r FROM archive; END"),
		function("DECLARE r orders; BEGIN r := ROW(1, 'a'); END"),
		function("DECLARE r record; BEGIN SELECT * INTO r FROM orders; INSERT INTO archive VALUES (r.*); END"),
		function("BEGIN RETURN QUERY SELECT * FROM orders; END"),
		function("BEGIN PERFORM f(ROW(1, 'a')::orders); END"),
		onOrders("BEGIN INSERT INTO audit SELECT 'U', now(), NEW.*; RETURN NEW; END"),
		onOrders("BEGIN EXECUTE format('INSERT INTO %I SELECT ($1).*', name) USING NEW; RETURN NEW; END"),
		onOrders("BEGIN INSERT INTO audit SELECT * FROM changed; RETURN NULL; END"),
		{Source: "BEGIN INSERT INTO archive SELECT o.*, n FROM counts; END", Takes: map[string]int64{"O": 1}},
		{Source: "INSERT INTO archive SELECT ($1).*, n FROM counts", Takes: map[string]int64{"$1": 0}},
		function("DECLARE a int; b text; BEGIN SELECT * INTO a, b FROM newest(); END"),
		ofOrders("sql", "SELECT id, note FROM orders;"),
		ofOrders("sql", "SELECT * FROM orders UNION ALL SELECT * FROM archive"),
		ofOrders("plpgsql", "BEGIN RETURN QUERY SELECT * FROM archive; END"),
	} {
		assert.NotEmpty(t, r.byPosition(1, "orders", "newest"), r.Source)
	}
	for _, r := range []routine{
		function("BEGIN INSERT INTO orders (id, note) VALUES (1, 'a'); INSERT INTO orders DEFAULT VALUES; END"),
		function("BEGIN INSERT INTO old_orders VALUES (1); INSERT INTO a SELECT b.* FROM b; PERFORM 1 FROM orders; END"),
		function("BEGIN -- INSERT INTO orders VALUES (1)\n RETURN (SELECT count(*) * 2 FROM orders); END"),
		function("BEGIN IF EXISTS (SELECT * FROM orders) THEN PERFORM * FROM orders; END IF; END"),
		function("BEGIN RETURN (SELECT max(id) FROM (SELECT * FROM orders) o); END"),
		function("DECLARE r public.orders%ROWTYPE; BEGIN SELECT * INTO STRICT r FROM orders; SELECT note INTO r.note FROM orders; END"),
		function("DECLARE r orders%ROWTYPE; BEGIN INSERT INTO orders (note) VALUES ('a') RETURNING * INTO r; END"),
		function("DECLARE r record; BEGIN FOR r IN SELECT o.* FROM orders o LOOP NULL; END LOOP; SELECT id, note INTO r FROM orders; END"),
		onOrders("BEGIN IF ROW(NEW.*) IS DISTINCT FROM ROW(OLD.*) THEN NEW.updated_at := now(); END IF; RETURN NEW; END"),
		onOrders("BEGIN INSERT INTO audit VALUES (NEW.id, to_jsonb(NEW), row_to_json(OLD.*)); RETURN NEW; END"),
		onOrders("BEGIN SELECT sum(n) INTO NEW.total FROM items; RETURN NEW; END"),
		{Source: "BEGIN INSERT INTO audit VALUES (o.id, to_jsonb(o)); END", Takes: map[string]int64{"o": 1}},
		{Source: "BEGIN INSERT INTO archive SELECT o.*; END", Takes: map[string]int64{"o": 2}},
		function("DECLARE r orders; BEGIN SELECT * INTO r FROM newest(); END"),
		ofOrders("sql", "SELECT * FROM orders WHERE id = $1;"),
		ofOrders("sql", "INSERT INTO orders (note) VALUES ('a') RETURNING *"),
		ofOrders("plpgsql", "BEGIN RETURN QUERY SELECT o.* FROM orders o; END"),
	} {
		assert.Empty(t, r.byPosition(1, "orders", "newest"), r.Source)
	}
}

func FuzzDefinitions(f *testing.F) {
	f.Add(`CREATE TRIGGER "a WHEN b" BEFORE UPDATE ON t FOR EACH ROW WHEN ((new.a > 0)) EXECUTE FUNCTION f(' WHEN ')`, "a")
	f.Add(`CREATE INDEX i ON t USING btree (a) WHERE (a <> '"')`, "(")
	f.Add("DECLARE r t; BEGIN SELECT * INTO r FROM t; END", "t")
	f.Fuzz(func(t *testing.T, text, name string) {
		before, rest := cutAt(text, "USING")
		assert.Equal(t, text, before+rest)
		assert.Equal(t, strings.TrimPrefix(rest, " "), indexOn(text, map[string]string{name: name}, ""))
		head, _, action := splitTrigger(text)
		assert.True(t, strings.HasPrefix(text, head) && strings.HasSuffix(text, action))
		routine{Source: text, Returns: 1, TriggerOn: []int64{1}, Transitions: []string{name}}.byPosition(1, name)
	})
}
