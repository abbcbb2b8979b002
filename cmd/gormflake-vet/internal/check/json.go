package check

import (
	"cmp"
	"fmt"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

const (
	leaves  = "leaves in JSON"
	arrives = "arrives in JSON"
	tagged  = "is tagged for JSON"
)

// crossing says how a field or a box gets into JSON or out of it, and where.
type crossing struct {
	how string
	at  summary.Pos
}

// findJSON finds the boxes that are encoded or decoded, and the fields of the structs in them.
func (p *program) findJSON() {
	p.json = map[node]crossing{}
	sinks := marks{summary.JSONOut: {origin: leaves}, summary.JSONIn: {origin: arrives}}
	for _, r := range p.records {
		for f := range r.fields {
			if f.Interface && f.JSONTag && !f.JSONHidden {
				sinks[r.node(f)] = mark{origin: leaves}
			}
		}
	}
	// A field that is an interface, such as the Data of a response, takes further boxes along.
	for count := 0; count != len(sinks); {
		count = len(sinks)
		for way, box := range p.boxesThatReach(sinks) {
			p.json[box.Node] = crossing{way.origin, box.Pos}
			for _, r := range p.known(box.Structs) {
				for f := range r.fields {
					if f.JSONHidden || f.FormOnly && way.origin == arrives {
						continue
					}
					p.json[r.node(f)] = cmp.Or(p.json[r.node(f)], p.json[box.Node])
					if f.Interface {
						sinks[r.node(f)] = mark{origin: way.origin}
					}
				}
			}
		}
	}
}

// inJSON says how a field crosses JSON, and returns "" if it does not.
func (p *program) inJSON(r *record, f *summary.Field) string {
	if how := p.json[r.node(f)].how; how != "" || !f.JSONTag || f.JSONHidden {
		return how
	}
	return tagged
}

func (p *program) reportJSON() {
	const harm = "as a plain number, which JavaScript rounds"
	for _, r := range p.records {
		for f := range r.fields {
			how := p.inJSON(r, f)
			if how == "" || !f.JSONNumber || f.Narrow || !p.ids.has(r.node(f)) {
				continue
			}
			at, editable := p.declaration(r, f)
			remedy := `make it a gormflake.SnowflakeID, or add ",string" to its json tag`
			switch {
			case !editable && f.Embeds == "gorm.Model":
				remedy = "embed gormflake.Model in place of gorm.Model"
			case !editable:
				remedy = "send a struct of your own that has a gormflake.SnowflakeID"
			case f.Many:
				remedy = "make its elements gormflake.SnowflakeID"
			}
			p.report(cmp.Or(at, p.json[r.node(f)].at), JSON, nil,
				fmt.Sprintf("%s %s %s: %s", p.subject(r.label(f), r.node(f)), how, harm, remedy))
		}
	}
	for _, pkg := range p.packages {
		for _, box := range pkg.Boxes {
			if how := p.json[box.Node].how; how != "" && box.JSONNumber && p.ids.has(box.Value) {
				p.report(box.Pos, JSON, nil, fmt.Sprintf("%s %s %s: use gormflake.SnowflakeID for it",
					p.subject(box.Text, box.Value), how, harm))
			}
		}
	}
}
