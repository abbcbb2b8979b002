// Package hazard is what a plan warns of, as data. A kind says what all its hazards have in
// common, so that a plan can sum a thousand of them up in a line.
package hazard

import "fmt"

// Severity is how much a hazard asks of the reader.
type Severity string

// Package migrate documents the severities.
const (
	Danger  Severity = "danger"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Kind is a sort of hazard.
type Kind struct {
	// Name stands in the JSON, so it never changes.
	Name     string
	Severity Severity
	// Headline says in a few words what can happen, and Remedy what to do about it.
	Headline, Remedy string
}

// Hazard is one thing that the reader of a plan should know. The zero value is none.
type Hazard struct {
	Kind
	// Subjects are the tables, columns or routines that it concerns.
	Subjects []string
	// Text is the whole of it in sentences, with a remedy that fits the case.
	Text string
}

// On returns a hazard of this kind that concerns one thing, or with an empty subject the whole plan.
func (k Kind) On(subject, text string) Hazard {
	if subject == "" {
		return Hazard{Kind: k, Text: text}
	}
	return Hazard{k, []string{subject}, text}
}

// New returns a hazard that concerns several things, or none if there are no subjects.
func New[T any](kind Kind, subjects []T, text string) Hazard {
	if len(subjects) == 0 {
		return Hazard{}
	}
	h := Hazard{Kind: kind, Text: text}
	for _, subject := range subjects {
		h.Subjects = append(h.Subjects, fmt.Sprint(subject))
	}
	return h
}
