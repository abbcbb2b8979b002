package migrate

import "github.com/gormflake/gormflake/migrate/internal/hazard"

// Severity is how much a [Hazard] asks of the reader.
type Severity string

// The severities.
const (
	SeverityDanger  = Severity(hazard.Danger)  // data or writes can be harmed, unless you act
	SeverityWarning = Severity(hazard.Warning) // you may have to act
	SeverityNote    = Severity(hazard.Note)    // the application may notice, and nothing is lost
)

// Hazard is one thing that the reader of a plan should know.
type Hazard struct {
	// Kind is a name that stays the same in later releases, such as legacy-band.
	Kind     string   `json:"kind"`
	Severity Severity `json:"severity"`
	// Subjects are the tables, columns or routines that it concerns. There are none if it concerns the whole plan.
	Subjects []string `json:"subjects,omitempty"`
	// Headline and Remedy are the same for all hazards of a kind. Text has the particulars.
	Headline string `json:"headline"`
	Remedy   string `json:"remedy"`
	Text     string `json:"text"`
}

func (p *Plan) warn(hazards ...hazard.Hazard) {
	for _, h := range hazards {
		p.Warnings = append(p.Warnings, h.Text)
		p.Hazards = append(p.Hazards, Hazard{
			Kind: h.Name, Severity: Severity(h.Severity), Subjects: h.Subjects,
			Headline: h.Headline, Remedy: h.Remedy, Text: h.Text,
		})
	}
}
