package refs

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// search is one call of Find.
type search struct {
	*Finder
	Given
	found []Ref // the key is first
	seen  map[*schema.Column]bool
	// tied and weighed count the columns found whose ties, and whose guesses, have been followed.
	tied, weighed int
}

// Find returns the references to a key that the schema, the names and what is given show.
func (f *Finder) Find(ctx context.Context, key *schema.Column, given Given) ([]Ref, error) {
	s := &search{
		Finder: f, Given: given, found: []Ref{{Column: key, Holds: true}}, seen: map[*schema.Column]bool{key: true},
	}
	for _, c := range given.Added {
		if !slices.Contains(f.Tied(key), c) {
			s.add(Ref{Column: c, Holds: true, Evidence: "named with --ref"})
		}
	}
	if err := s.follow(ctx); err != nil {
		return nil, err
	}
	// Whatever is found from here on rests on a survey.
	sure := len(s.found)
	for _, r := range given.Verdicts {
		listed := slices.ContainsFunc(s.found, func(o Ref) bool { return o.Column == r.Column })
		if !listed || r.Holds && !slices.Contains(given.Skipped, r.Column) {
			s.add(r)
		}
	}
	for _, c := range given.Sampled {
		s.add(Ref{Column: c, Holds: true, Evidence: "found by its values when the migration began"})
	}
	if err := s.follow(ctx); err != nil {
		return nil, err
	}
	for i := sure; i < len(s.found); i++ {
		r := &s.found[i]
		r.Sampled, r.Doubtful, r.Declared = r.Holds, true, false
	}
	// A column that was left alone for one reason may have been taken for another.
	return slices.DeleteFunc(s.found[1:], func(r Ref) bool { return !r.Holds && s.seen[r.Column] }), nil
}

func (s *search) add(r Ref) {
	if !s.seen[r.Column] {
		s.found, s.seen[r.Column] = append(s.found, r), r.Holds
	}
}

// follow adds what refers to the columns found. What is declared goes first, so that no column is sampled needlessly.
func (s *search) follow(ctx context.Context) error {
	key := s.found[0].Column
	for ; s.weighed < len(s.found); s.weighed++ {
		for ; s.tied < len(s.found); s.tied++ {
			for _, t := range s.ties[s.found[s.tied].Column] {
				if s.found[s.tied].Holds {
					s.add(Ref{Column: t.to, Holds: true, Declared: true, Evidence: t.why})
				}
			}
		}
		target := s.found[s.weighed]
		for _, g := range s.guesses[target.Column] {
			if s.seen[g.column] || !target.Holds || !s.carries(target.Column, key) {
				continue
			}
			r, err := s.weigh(ctx, g, target.Column, s.Given)
			if err != nil {
				return fmt.Errorf("cannot sample %s, which is named like a reference to %s: %w; "+
					"let this user read it, or rule it out with --skip-ref %[1]s",
					g.column, key.Table.Name, err)
			}
			if r.Evidence != "" {
				s.add(r)
			}
		}
	}
	return nil
}

// carries reports whether a key that must fit another's IDs also receives them.
// One that only shares a child column with it numbers its own rows.
func (f *Finder) carries(c, key *schema.Column) bool {
	return c == key || !autoNumbered(c) || f.Source(c) != nil
}

// minMatches is how many values must match before a vague name counts, since a few small numbers fit any key.
const minMatches = 10

// maxRivals bounds the samples of a name that fits many tables.
const maxRivals = 3

// weigh decides a guess. A Ref without evidence is not worth a mention.
func (f *Finder) weigh(ctx context.Context, g guess, key *schema.Column, given Given) (Ref, error) {
	r := Ref{Column: g.column, Doubtful: g.strength != strong}
	switch c := g.column; {
	case slices.Contains(given.Skipped, c):
		return RuledOut(c), nil
	case c.Kind != schema.Integer && g.strength <= weak:
	case c.Kind != schema.Integer && c.Wide:
		r.Evidence = fmt.Sprintf("named like a reference, and kept as %s, in which an ID fits", c.Type)
	case c.Kind != schema.Integer:
		r.Evidence = fmt.Sprintf("named like a reference, and kept as %s, in which an ID may NOT fit", c.Type)
	case g.rivals > maxRivals && g.strength <= weak:
	case g.rivals > maxRivals:
		r.Holds, r.Evidence = true, fmt.Sprintf("named like a reference to this table, or to %d others", g.rivals)
	case g.strength <= weak && slices.Contains(given.Widened, c):
		r.Holds, r.Evidence = true, "perhaps named like a reference, and taken for one when the migration began"
	case g.strength <= weak && (f.index.namesMeasure(c) || f.index.namesPart(c, key)):
		r.Evidence = "its name is too common to tell" // a total has little to do with order_total, so a survey decides
	case given.Verdicts != nil:
		if i := slices.IndexFunc(given.Verdicts, func(v Ref) bool { return v.Column == c && v.Holds }); i >= 0 {
			r.Holds, r.Evidence = true, given.Verdicts[i].Evidence
		}
	default:
		s, err := f.sample(ctx, c, key)
		if err != nil {
			return r, err
		}
		r.Holds, r.Evidence = judge(g.strength, s, key)
	}
	return r, nil
}

// judge weighs a name against a sample. A needless widening is harmless and a
// missed one is not, so a doubtful column is widened.
func judge(name strength, s Sample, key *schema.Column) (holds bool, evidence string) {
	switch {
	case name <= weak && !s.agrees():
		return false, ""
	case name == vague && s.Values < minMatches:
		return false, "perhaps named like a reference, with too few values to tell; --ref adds it"
	case name == likely && s.Values > 0 && s.Above == s.Values:
		return false, fmt.Sprintf("named like a reference, but all %d sampled values are above %s; --ref adds it",
			s.Values, key)
	case s.Values == 0:
		return true, "named like a reference; no values to compare yet"
	}
	return true, fmt.Sprintf("named like a reference; %d of %d sampled values are in %s", s.Found, s.Values, key)
}
