package migrate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

// crowdedPlan has everything that can lengthen an opening, for each table.
func crowdedPlan(action Action, shards, tables int, stem string) *Plan {
	p := &Plan{Request: Request{Action: action}}
	for shard := range shards {
		d := DatabasePlan{Name: fmt.Sprintf("mysql://%s%d/shop", stem, shard), Engine: "mysql", Missing: []string{"ALTER"}}
		for i := range tables {
			name := fmt.Sprint(stem, i)
			d.Tables = append(d.Tables, TablePlan{
				Table: name, Key: "id", Widen: true, From: StageLegacy, To: []Stage{StageEnabled, StageNoBand}[i%2],
				References: []Reference{{Column: name + ".maybe so", Question: true, Evidence: "its values fit"}},
				Writers:    &Writers{Processes: []string{}, NewRows: i},
			})
			d.Skipped = append(d.Skipped, Skipped{"keyless_" + name, "it has no primary key"})
			d.Groups = append(d.Groups, Group{Tables: []string{name}, Mode: []Mode{Blocking, Online}[i%2], Rows: 3e6})
			p.Steps = append(p.Steps, Step{Summary: "Widen " + name, Locks: "writes of " + name + ", until it is done"})
			p.warn(hazard.Deadlock.On(name, name+" can deadlock."),
				hazard.NarrowReference.On(name+".ref", name+".ref has no room."),
				hazard.UpperLimit.On(name+".checked", "A check is in the way."),
				hazard.LockedForPrivilege.On(name, hazard.LockedForPrivilege.Headline+strings.Repeat(" "+name, 6)))
		}
		p.warn(hazard.Controls.On("", strings.Repeat("A control does little. ", 15)),
			hazard.LegacyBand.On("", strings.Repeat("Old rows sort last. ", 24)+"Use jssafe."))
		p.Databases = append(p.Databases, d)
	}
	return p
}

func TestEveryPlanOpensInAFewLinesAndHidesNoColumn(t *testing.T) {
	for _, action := range []Action{"", Prepare, Switch, Finish, Rollback, Rekey} {
		for _, c := range []struct{ shards, tables, name int }{{1, 1, 5}, {1, 2, 60}, {1, 1000, 5}, {64, 5, 30}} {
			stem := strings.Repeat("t", c.name)
			p := crowdedPlan(action, c.shards, c.tables, stem)
			text := p.Text(TextOptions{Next: "Run:", Command: "the command"})
			opening, rest, found := strings.Cut(text, "the command\n")
			require.True(t, found)
			assert.Less(t, lineCount(opening), openingLines, opening)
			assert.Regexp(t, `(?s)^  ! Large tables will be LOCKED.*jssafe.*Changes:.*Time:.*Waits:.*Undo:.*Decide:`, opening)
			assert.Less(t, strings.LastIndex(rest, "DANGER:"), strings.Index(rest, "note:"))
			for line := range strings.Lines(text) {
				if !strings.HasPrefix(line, "    --ref '") { // which is pasted
					require.LessOrEqual(t, len(line), 101, line)
				}
			}
			for _, i := range []int{0, c.tables / 2, c.tables - 1} {
				for _, format := range []string{"%s.ref", "%s.checked", "keyless_%s", "--ref '%s.maybe so=%[1]s'"} {
					assert.Contains(t, rest, fmt.Sprintf(format, fmt.Sprint(stem, i)))
				}
			}
			assert.True(t, strings.HasSuffix(text, fmt.Sprintf("--skip-ref '%s%d.maybe so'\n", stem, c.tables-1)))
			assert.LessOrEqual(t, strings.Count(rest, "has no room"), 3, "like hazards are said once")
		}
	}
}

func TestTheOpeningTimesALockedCopy(t *testing.T) {
	text := strings.Join(strings.Fields(crowdedPlan(Prepare, 1, 1, "orders").String()), " ")
	assert.Contains(t, text, "about 20 seconds, at a rough guess. Copies orders0 (about 3000000 rows) under locks")
	assert.Contains(t, text, "The longest wait is about 20 seconds, for orders0.")
}
