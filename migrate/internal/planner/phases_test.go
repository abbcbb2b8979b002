package planner

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/migrate/internal/state"
)

// shop has items that refer to orders that refer to users, details that share
// the key of orders, a table of its own, and one without a key. It needs no server.
func shop() *inventory {
	c := &schema.Catalog{}
	for _, text := range []string{"items id a", "orders id b", "details id", "users id", "tags id", "log line"} {
		words := strings.Fields(text)
		t := &schema.Table{Name: schema.Name{Table: words[0]}, Visible: true}
		for _, name := range words[1:] {
			column := &schema.Column{Table: t, Name: name, Type: "int"}
			column.SetInteger(32, false)
			t.Columns = append(t.Columns, column)
		}
		if words[1] == "id" {
			t.PrimaryKey = []string{"id"}
		}
		c.Add(t)
	}
	for _, fk := range [][3]string{{"items", "a", "orders"}, {"orders", "b", "users"}, {"details", "id", "orders"}} {
		c.ForeignKeys = append(c.ForeignKeys, &schema.ForeignKey{
			Table: schema.Name{Table: fk[0]}, Columns: []string{fk[1]},
			Parent: schema.Name{Table: fk[2]}, ParentColumns: []string{"id"},
		})
	}
	return newInventory(&engine.Session{}, c, state.Journal{})
}

func TestSelectKeys(t *testing.T) {
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{All: true}, "[items.id orders.id users.id tags.id] [details log]"},
		{Request{Tables: []string{"details", "ORDERS", "orders"}}, "[orders.id] [details]"},
		{Request{Tables: []string{"details"}}, "cannot take details: it takes its key from orders"},
		{Request{Tables: []string{"log"}}, "cannot take log: it has no primary key"},
	} {
		inv := shop()
		sel, err := selectKeys(inv, c.request, inv.catalog.Tables)
		var skipped []string
		for _, s := range sel.Skipped() {
			skipped = append(skipped, s.Table)
		}
		got := fmt.Sprint(sel.Keys, skipped)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.request, got, c.want)
		}
	}
}

func TestPhasesLeaveTheirInputAlone(t *testing.T) {
	inv := shop()
	before, err := selectKeys(inv, Request{All: true}, inv.catalog.Tables)
	if err != nil {
		t.Fatal(err)
	}
	after, err := before.refine(func(k Key) (Key, error) {
		if k.Table.Name.Table != "orders" {
			return k, ineligible("not wanted")
		}
		k, err := withReferences(t.Context(), inv, k, hints{})
		return withOriginals(inv, k), err
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(after.Keys[0].holders(), len(after.Keys[0].record.Originals)); got != "[orders.id items.a details.id] 3" {
		t.Errorf("holders and originals: %s", got)
	}
	changed := func(k Key) bool { return k.Refs != nil || k.record.Originals != nil }
	if len(before.Keys) != 4 || len(before.Skipped()) != 2 || slices.ContainsFunc(before.Keys, changed) {
		t.Errorf("the earlier selection changed: %v, %v", before.Keys, before.Skipped())
	}
}

func TestGroupsAreMinimalWithParentsFirst(t *testing.T) {
	c, want := shop().catalog, targets{}
	for _, name := range []string{"items.a", "orders.id", "orders.b", "users.id", "tags.id"} {
		column, err := c.FindColumn(name)
		if err != nil {
			t.Fatal(err)
		}
		want[column] = "bigint"
	}
	groups, err := findGroups(c, nil, want)
	if err != nil || len(groups) != 2 {
		t.Fatal(groups, err)
	}
	if got := fmt.Sprint(groups[0].Names(), groups[1].Names()); got != "[users orders items] [tags]" {
		t.Error(got)
	}
	running := []*engine.Work{{Online: true, Tables: []schema.Name{{Table: "tags"}}}}
	if _, err := findGroups(c, running, want); err == nil || !strings.Contains(err.Error(), "tags has not finished") {
		t.Errorf("a table in the middle of another widening: %v", err)
	}
}

func TestSlicesGetBlocksOfTheirOwn(t *testing.T) {
	const size = 1000
	for _, above := range []int64{size, 2500, 1024 * size, 5000*size + 1} {
		taken := map[int64]bool{}
		for slice := 1; slice <= 1024; slice++ {
			lo := firstBlock(slice, size, above)
			if taken[lo] || lo%size != 0 || lo <= above-size {
				t.Fatalf("slice %d above %d starts at %d", slice, above, lo)
			}
			taken[lo] = true
		}
	}
}
