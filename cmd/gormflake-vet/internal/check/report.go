package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/cmd/gormflake-vet/internal/summary"
)

// report keeps the first finding of each kind at a place.
func (p *program) report(at summary.Pos, kind Kind, fix []summary.Edit, message string) {
	key := Key{at, kind}
	if _, known := p.findings[key]; !known && at.File != "" {
		p.findings[key] = Finding{key, message, fix}
	}
}

// subject begins a sentence about something that holds an ID, and says which ID unless its name does.
func (p *program) subject(name string, n node) string {
	if origin := p.ids[n].origin; !strings.EqualFold(origin, name) {
		return fmt.Sprintf("%s holds %s, and", name, origin)
	}
	return name
}

// declaration returns where a field is written. If that is in a library, it returns where the field is embedded.
func (p *program) declaration(r *record, f *summary.Field) (at summary.Pos, editable bool) {
	if f.Embeds == "" {
		return f.Pos, f.Pos.File != ""
	}
	at = f.Pos
	for _, other := range p.records {
		for inner := range other.fields {
			switch {
			case inner.Declared != f.Declared || inner.Pos.File == "":
			case inner.Embeds == "":
				return inner.Pos, true
			case p.promotes(other.node(inner), r.node(f)):
				at, _ = p.declaration(other, inner)
			}
		}
	}
	return at, false
}

func (p *program) promotes(inner, outer node) bool {
	return p.has(summary.Edge{From: inner, To: outer, Kind: summary.Promote})
}

// An "integer" has 64 bits on SQLite alone, and is reported with the rest.
var narrowColumn = regexp.MustCompile(
	`(?i)^((tiny|small|medium)?int(eger|2|4)?|(small)?serial[24]?|float\d?|double|real)\b`)

// narrowTag returns the setting of a gorm tag that gives the column fewer than 64 bits, or "".
func narrowTag(f *summary.Field) string {
	if narrowColumn.MatchString(f.Gorm["TYPE"]) && !slices.Contains([]string{"int", "float"}, f.Gorm["TYPE"]) {
		return "type:" + f.Gorm["TYPE"]
	}
	// GORM takes a bare type:int for its own generic integer, whose size comes from the Go type or the tag.
	if bits, err := strconv.Atoi(f.Gorm["SIZE"]); err == nil && bits <= 32 {
		return "size:" + f.Gorm["SIZE"]
	}
	return ""
}

func (p *program) reportFields() {
	for _, r := range p.records {
		for f := range r.fields {
			n := r.node(f)
			if !f.Number || !p.ids.has(n) {
				continue
			}
			at, _ := p.declaration(r, f)
			kind, subject := Narrow, p.subject(r.label(f), n)
			if r.Model && f != r.key || p.refers[n] != nil && p.inJSON(r, f) == "" {
				kind, subject = Reference, fmt.Sprintf("%s refers to %s, and", r.label(f), p.ids[n].origin)
			}
			if f.Narrow {
				p.report(at, kind, nil, fmt.Sprintf("%s has the type %s, which is too narrow for a snowflake: "+
					"use gormflake.SnowflakeID", subject, f.Type))
			} else if setting := narrowTag(f); setting != "" {
				p.report(at, kind, nil, fmt.Sprintf("%s has the tag %s, which is too narrow for a snowflake: "+
					"write type:bigint once `gormflake migrate prepare` has widened the column", subject, setting))
			}
		}
	}
}

func (p *program) sites(yield func(summary.Site) bool) {
	for _, pkg := range p.packages {
		for _, site := range pkg.Sites {
			if !yield(site) {
				return
			}
		}
	}
}

func (p *program) reportSites() {
	// A narrow variable needs no finding of its own where a reported conversion fills it.
	converted := marks{}
	for site := range p.sites {
		if (site.Kind == summary.Conversion || site.Kind == summary.JSONFloat) && p.ids.has(site.Node) {
			converted[site.Node] = mark{}
		}
	}
	converted = p.reach(converted, walk{kinds: []summary.EdgeKind{summary.Assign}})
	for site := range p.sites {
		if !p.ids.has(site.Node) {
			continue
		}
		origin := p.ids[site.Node].origin
		report := func(kind Kind, format string, args ...any) {
			p.report(site.Pos, kind, site.Fix, site.Text+" "+fmt.Sprintf(format, args...))
		}
		switch site.Kind {
		case summary.Conversion:
			report(Narrow, "turns %s into %s, which loses digits: keep it an int64 or a gormflake.SnowflakeID",
				origin, site.Type)
		case summary.Parse:
			report(Narrow, "parses %s with too few bits, and will refuse every new ID: parse it with 64", origin)
		case summary.Variable:
			if !converted.has(site.Node) {
				report(Narrow, "holds %s, and has the type %s, which is too narrow for a snowflake: "+
					"use int64 or gormflake.SnowflakeID", origin, site.Type)
			}
		case summary.JSONFloat:
			report(JSON, "reads %s as a JSON number, which has been rounded: "+
				"decode into a struct with a gormflake.SnowflakeID", origin)
		case summary.JSONText:
			report(JSON, "writes %s into JSON as a plain number, which JavaScript rounds: put quotes around it", origin)
		case summary.Arithmetic:
			report(Arithmetic, "counts with %s, but snowflakes are not consecutive: "+
				"find neighbours with id > ? ORDER BY id, and count rows with COUNT", origin)
		case summary.Index:
			report(Arithmetic, "uses %s as an index or a length, but snowflakes are not small: use a map", origin)
		}
	}
}

func (p *program) reportInserts() {
	const remedy = "use GORM's Create or sqlid's Insert, which give the row its ID and return it"
	run := p.reach(marks{summary.SQL: {}}, toArguments)
	inserts := marks{}
	for _, pkg := range p.packages {
		for _, insert := range pkg.Inserts {
			i := slices.IndexFunc(p.migrated, func(r *record) bool {
				return r.Name == insert.Model || slices.Contains(r.tables, insert.Table)
			})
			if i < 0 || !run.has(insert.Node) {
				continue
			}
			inserts[insert.Node] = mark{origin: cmp.Or(insert.Table, p.migrated[i].tables[0])}
			if key := p.migrated[i].key.Column; !insert.Positional && !slices.Contains(insert.Columns, key) {
				p.report(insert.Pos, Insert, nil, fmt.Sprintf(
					"this INSERT INTO %s leaves out the key %s, and will fail once the table takes only snowflakes: %s",
					insert.Table, key, remedy))
			} else if insert.ReadsLastID {
				p.report(insert.Pos, Insert, nil, fmt.Sprintf(
					"this SQL reads the last insert ID of %s, whose counter stops at the switch: %s",
					insert.Table, remedy))
			}
		}
	}
	results := p.reach(inserts, walk{kinds: []summary.EdgeKind{summary.Assign, summary.Result}})
	for site := range p.sites {
		if site.Kind == summary.LastInsertID && results.has(site.Node) {
			p.report(site.Pos, Insert, nil, fmt.Sprintf("%s reads the counter of %s, which stops at the switch: %s",
				site.Text, results[site.Node].origin, remedy))
		}
	}
}

func (p *program) reportRefusals() {
	refusing := marks{}
	for _, pkg := range p.packages {
		for _, refusal := range pkg.Refusals {
			refusing[refusal.Node] = mark{origin: refusal.Reason}
		}
	}
	for reason, box := range p.boxesThatReach(refusing) {
		if !box.Snowflake {
			continue
		}
		// If the same interface also goes into JSON, an int64 would be a number there.
		fix := box.Fix
		if p.json[box.Node].how != "" {
			fix = nil
		}
		remedy := "pass int64(" + box.Text + ")"
		if box.Fix == nil {
			remedy = "use int64 in its place"
		}
		p.report(box.Pos, Library, fix,
			fmt.Sprintf("%s holds a gormflake.SnowflakeID, and %s: %s", box.Text, reason.origin, remedy))
	}
}
