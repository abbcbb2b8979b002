package refs

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Text is what a sample of a text column says about the numbers in it.
type Text struct {
	// Numbers are distinct and positive. Other means that too many values are something else.
	Numbers []int64
	Other   bool
	// Longest counts the numbers in the longest list, and is 1 if there is no list.
	Longest int
	// separator and frame are the characters between two numbers, and those around all.
	separator, frame int
}

const (
	idDigits   = 19
	maxNumbers = 100
)

var (
	numberList = regexp.MustCompile(`^[^\pL\pN]*(?:(?:0|[1-9]\d{0,18})(?:[^\pL\pN]+|$))*$`)
	digits     = regexp.MustCompile(`\d+`)
	// lookalike matches dates, times, amounts, versions, addresses and ranges, which have a fixed number of parts.
	lookalike = regexp.MustCompile(`^\W?\d+(?:[-.: ]\d+)*\W?$|^\d+/\d+/\d{4}|^\d{4}/\d+/\d+$`)
	listWords = []string{"ids", "idlist", "ancestors", "ancestry", "lineage", "pids", "mpath", "parents"}
	pathWords = []string{"path", "tree", "hierarchy", "list", "chain", "trail"}
)

// NamedLikeList reports whether a column's name says that it holds several IDs.
func NamedLikeList(c *schema.Column) bool { return hasWord(c, listWords) }

func hasWord(c *schema.Column, words []string) bool {
	return slices.ContainsFunc(split(c.Name), func(w string) bool { return slices.Contains(words, w) })
}

// ReadText finds the numbers in a column's values.
func ReadText(c *schema.Column, values []string) Text {
	t := Text{Longest: 1, separator: 1}
	given, others, lookalikes, lengths := 0, 0, 0, map[int]bool{}
	for _, value := range values {
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		given++
		if !numberList.MatchString(value) {
			others++
			continue
		}
		at := digits.FindAllStringIndex(value, -1)
		lengths[len(at)] = true
		for i, span := range at {
			n, err := strconv.ParseInt(value[span[0]:span[1]], 10, 64)
			if err == nil && n > 0 && len(t.Numbers) < maxNumbers && !slices.Contains(t.Numbers, n) {
				t.Numbers = append(t.Numbers, n)
			}
			if i > 0 {
				t.separator = max(t.separator, span[0]-at[i-1][1])
			}
		}
		if len(at) > 0 {
			t.Longest, t.frame = max(t.Longest, len(at)), max(t.frame, at[0][0]+len(value)-at[len(at)-1][1])
		}
		if len(at) > 1 && lookalike.MatchString(value) {
			lookalikes++
		}
	}
	delete(lengths, 1) // an amount may lack its fraction
	fixedShape := lookalikes > 0 && len(lengths) == 1 && !NamedLikeList(c) && !hasWord(c, pathWords)
	t.Other = others*2 > given || fixedShape
	return t
}

// Telling reports whether it would be more than chance if the numbers were keys, since small ones fit any key.
func (t Text) Telling(c *schema.Column) bool {
	switch {
	case t.Other || len(t.Numbers) == 0:
		return false
	case t.Longest > 1 || NamedLikeList(c):
		return true
	}
	_, marked := stem(c.Name)
	return marked == strong || len(t.Numbers) >= minMatches || len(t.Numbers) > 1 && slices.Max(t.Numbers) > 100
}

var textLength = regexp.MustCompile(`\((\d+)\)`)

// Room returns how many IDs of 19 digits fit the column in lists like these. It is false if there is no near limit.
func (t Text) Room(c *schema.Column) (ids int, limited bool) {
	length := map[string]int{"tinytext": 255}[c.Type]
	if m := textLength.FindStringSubmatch(c.Type); m != nil {
		length, _ = strconv.Atoi(m[1])
	}
	return (length - t.frame + t.separator) / (idDigits + t.separator), length > 0
}

// Unplaced reports whether a column is named like a reference to no known table, or to any.
func (f *Finder) Unplaced(c *schema.Column) bool { return slices.Contains(f.unplaced, c) }
