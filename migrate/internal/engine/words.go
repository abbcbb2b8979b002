package engine

import (
	"fmt"
	"strings"
)

// List names up to six things, and counts the rest.
func List[T any](things []T) string {
	const limit = 6
	var names []string
	for i, thing := range things {
		if i == limit-1 && len(things) > limit {
			names = append(names, fmt.Sprintf("%d more", len(things)-i))
			break
		}
		names = append(names, fmt.Sprint(thing))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// Count puts a number before a regular noun.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Summary describes the group's changes for a Step.
func (g *Group) Summary() string {
	verb := "Widen "
	var columns []string
	for _, r := range g.Retypes {
		columns = append(columns, r.String())
		if !strings.HasPrefix(r.Type, "bigint") {
			verb = "Restore the type of "
		}
	}
	if len(columns) == 0 {
		return "Restore the foreign keys of " + List(g.Names())
	}
	return verb + List(columns)
}
