package sqltext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInserts(t *testing.T) {
	for text, want := range map[string][]Insert{
		`INSERT INTO "shop"."Orders"("ID", item) VALUES ($1, $2)`:  {{"orders", []string{"id", "item"}, false}},
		"insert ignore into orders (id, a) values (NULL, f(1, 2))": {{"orders", []string{"a"}, false}},
		"/* x */ REPLACE INTO orders SET a = ')', b = 2":           {{"orders", []string{"a", "b"}, false}},
		"INSERT OR IGNORE INTO orders DEFAULT VALUES":              {{Table: "orders"}},
		"INSERT INTO orders VALUES (DEFAULT, 1)":                   {{Table: "orders"}},
		"INSERT INTO orders VALUES (?, 1)":                         {{Table: "orders", Positional: true}},
		"INSERT INTO orders ( § ) VALUES (?)":                      nil,
		"SELECT 'INSERT INTO orders (a) VALUES (1)'":               nil,
	} {
		assert.Equal(t, want, Read(text).Inserts, text)
	}
}

func TestParameters(t *testing.T) {
	text := Read("o.id NOT IN (?, ?) AND n % ? = 0 AND p.id BETWEEN ? AND ?", "from orders o", "JOIN parts AS p")
	orders, parts := Column{"orders", "id"}, Column{"parts", "id"}
	assert.Equal(t, []Parameter{{orders, 0, "in"}, {orders, 1, "in"}, {parts, 3, "between"}, {parts, 4, "between"}},
		text.Parameters)
}

func TestEveryPartOfAStatementCanBeRead(t *testing.T) {
	const whole = "INSERT INTO t AS a (id, b) VALUES ((SELECT MAX(id) + 1, x AS y " +
		"FROM t WHERE id IN ($2)), ?) RETURNING id"
	for start := range len(whole) {
		for end := start; end <= len(whole); end++ {
			assert.NotPanics(t, func() { Read(whole[start:end]) }, whole[start:end])
		}
	}
}
