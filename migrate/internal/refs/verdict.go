package refs

import (
	"fmt"
	"math"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// proofBits make a column a holder, beyond what the number of keys explains.
	proofBits = 8
	// nameBits is the worth of a name, and how far a key must be ahead of the next to be the one.
	nameBits = 4
	// maxCandidates is how many tables a question names.
	maxCandidates = 3
)

// decide returns a column's verdicts by key: that it holds one, or a question for the likeliest, or none.
func (s *survey) decide(c *suspect) map[*schema.Column]Ref {
	verdicts := map[*schema.Column]Ref{}
	for i, f := range c.fits {
		key := f.key.Column
		if !s.migrated(key) {
			continue
		}
		proven := s.proves(c, i)
		if proven && s.Keys[key] {
			return map[*schema.Column]Ref{key: {Column: c.Column, Holds: true, Evidence: c.evidence(f, true)}}
		}
		if !c.Wide && len(verdicts) < maxCandidates && (proven || s.mayHold(c, f)) {
			verdicts[key] = Ref{Column: c.Column, Question: true, Rank: len(verdicts), Evidence: c.evidence(f, proven)}
		}
		if proven {
			break
		}
	}
	return verdicts
}

func (c *suspect) evidence(f fit, proven bool) (text string) {
	switch {
	case !c.readable:
		text = "it cannot be read"
	case f.Values == 0:
		text = "no values to compare yet"
	default:
		text = fmt.Sprintf("%d of %d sampled values are in %s", f.Found, f.Values, f.key)
	}
	switch {
	case proven && isTwin(c.Column, f.key.Column):
		return "named just like the key; " + text
	case proven:
		return text + ", which chance does not explain"
	case f.named:
		return "its name may point to " + f.key.Table.Name.String() + "; " + text
	case f.Values > 0:
		return text + ", which may be chance"
	}
	return text + ", and its name does not tell"
}

// numbersRows reports whether a column is a numbering of its own, and so runs as any key does.
func numbersRows(c *schema.Column) bool { return autoNumbered(c) || c == KeyOf(c.Table) }

// proves reports whether a column's fit at an index is beyond doubt.
func (s *survey) proves(c *suspect, i int) bool {
	f, key := c.fits[i], c.fits[i].key.Column
	switch {
	case !c.readable || !f.agrees() || isFlag(c.Column, key):
		return false
	case isTwin(c.Column, key) && c.Column != KeyOf(c.Table) && slices.Contains(s.guessed[c.Column], key):
		return true
	case i > 0 || f.Found < 2 || f.Found < 3 && !f.named:
		return false
	case len(c.fits) > 1 && f.score() < c.fits[1].score()+nameBits:
		return false
	}
	// Quantities end at round numbers, and so do tables that were filled by a script.
	bits, round := f.holes, (c.values[len(c.values)-1]+1)%100 <= 1
	if !round && !numbersRows(c.Column) && key.Table != c.Table && !s.index.namesMeasure(c.Column) {
		bits += f.ends
	}
	if _, marked := stem(c.Name); f.named && (marked == strong || f.holes >= nameBits) {
		bits += nameBits
	}
	m := f.key.magnitude() // each key of that size is one more chance of a coincidence
	return bits >= proofBits+math.Log2(float64(s.magnitudes[m-1]+s.magnitudes[m]+s.magnitudes[m+1]))
}

// mayHold reports whether a fit is worth a question.
func (s *survey) mayHold(c *suspect, f fit) bool {
	key, empty := f.key.Column, f.Values == 0
	_, marked := stem(c.Name)
	switch {
	case isBoolean(c.Column):
		return false
	case f.named && s.index.namesMeasure(c.Column):
		return f.plausible()
	case f.named: // the rows that it refers to may have been purged
		return empty || c.values[0] <= f.key.hi
	case !f.plausible() || s.explained(c, f):
		return false
	case empty && slices.ContainsFunc(c.fits, func(o fit) bool { return o.named && s.migrated(o.key.Column) }):
		return false // the question names that table, and any other would be arbitrary
	case f.holes >= proofBits-2:
		return true
	case c.Column == KeyOf(c.Table): // without a counter, a key that is not 1, 2, 3 has come from somewhere
		return !autoNumbered(c.Column) && f.agrees() && (s.index.extends(c.Table, key.Table) || c.skips)
	case autoNumbered(c.Column):
		return !empty && f.agrees()
	case s.index.namesMeasure(c.Column) && !namesCode(c.Column):
		return false
	case s.index.namesMeasure(c.Column) || marked != strong && isFlag(c.Column, key):
		usesAll := f.Found == f.Values && f.Found == len(f.key.known) // as with a table of codes
		return usesAll && f.Found >= 3 && key.Table != c.Table
	}
	return !empty || marked == strong || hasRoom(c.Column, key)
}

// explained reports whether the column is named after another table, whose key fits about as well or better.
func (s *survey) explained(c *suspect, f fit) bool {
	if f.Values == 0 {
		return len(s.guessed[c.Column]) > 0 && slices.ContainsFunc(c.fits, func(o fit) bool { return o.named })
	}
	return slices.ContainsFunc(c.fits, func(other fit) bool {
		return other.named && slices.Contains(s.guessed[c.Column], other.key.Column) && other.plausible() &&
			other.Found >= f.Found && other.score()+nameBits >= f.score()
	})
}
