package migrate

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
)

// Where no sample was taken, a time is guessed from the pace of the benchmarks' small machine.
const (
	lockedRowsPerSecond  = 150_000
	lockedBytesPerSecond = 40 << 20 // of Group.ExtraBytes
	onlineSlowdown       = 3
	secondsPerTable      = 0.05
	secondsPerStep       = 0.02
)

// noLocks is the Locks of a step that the application does not wait for.
const noLocks = "nothing"

// copySeconds estimates the time of a group's copy. rate is the user's limit, or 0.
func (g Group) copySeconds(rate int) float64 {
	seconds := max(float64(g.Rows)/lockedRowsPerSecond, float64(g.ExtraBytes)/lockedBytesPerSecond) +
		secondsPerTable*float64(len(g.Tables))
	if g.Mode != Online {
		return seconds
	}
	seconds *= onlineSlowdown
	if g.Seconds > 0 {
		seconds = g.Seconds
	}
	if rate > 0 {
		return max(seconds, float64(g.Rows)/float64(rate))
	}
	return seconds
}

func roughly(seconds float64) string {
	unit, size := "second", 1.0
	switch {
	case seconds >= 2*3600:
		unit, size = "hour", 3600
	case seconds >= 120:
		unit, size = "minute", 60
	}
	return "about " + engine.Count(int64(max(1, math.Round(seconds/size))), unit)
}

func (p *Plan) duration() string {
	seconds, disk := secondsPerStep*float64(len(p.Steps)), int64(0)
	var tables grouped
	rows := map[string]int64{}
	for _, d := range p.Databases {
		for _, g := range d.Groups {
			how := "under locks"
			if g.Mode == Online {
				how = "online"
			}
			tables.add(how, g.Tables...)
			rows[how] += g.Rows
			seconds, disk = seconds+g.copySeconds(p.rate), max(disk, g.ExtraBytes)
		}
	}
	var copies []string
	for _, how := range tables.keys {
		text := some(tables.values[how], "table")
		if rows[how] > 0 {
			text += " (about " + engine.Count(rows[how], "row") + ")"
		}
		copies = append(copies, text+" "+how)
	}
	switch {
	case len(copies) > 0:
		return fmt.Sprintf("Takes %s, at a rough guess. Copies %s, with up to %d MB of extra disk.",
			roughly(seconds), strings.Join(copies, " and "), disk>>20+1)
	case p.Request.Action == Rekey && p.rate > 0:
		return fmt.Sprintf("It grows with the band rows, at most %d of them a second.", p.rate)
	case p.Request.Action == Rekey:
		return "It grows with the band rows and their references. You can stop it and go on later."
	}
	for _, s := range p.Steps {
		if s.Locks != noLocks && !strings.HasSuffix(s.Locks, "for a moment") {
			return "As long as the server takes to copy the tables that wait."
		}
	}
	return "Takes " + roughly(seconds) + ". No table is copied."
}

// lockWords takes a step's Locks apart: what waits, on which tables, and for how long.
var lockWords = regexp.MustCompile(`(?s)^(.*? of )(.*)(, [^,]*)$`)

// waits sums up the steps' locks. Those that differ only in their tables are said once.
func (p *Plan) waits() string {
	var locks grouped
	for _, s := range p.Steps {
		if s.Locks != noLocks && s.Locks != "" {
			locks.add(lockWords.ReplaceAllString(s.Locks, "${1}the tables in turn$3"), s.Locks)
		}
	}
	if len(locks.keys) == 0 {
		return "Nothing: the application goes on."
	}
	var phrases []string
	for _, phrase := range locks.keys {
		if exact := locks.values[phrase]; len(exact) == 1 {
			phrase = exact[0]
		}
		phrases = append(phrases, phrase)
	}
	text := strings.Join(phrases, "; ") + "."
	text = strings.ToUpper(text[:1]) + text[1:]
	var longest Group
	for _, d := range p.Databases {
		for _, g := range d.Groups {
			if g.Mode == Blocking && g.copySeconds(0) > longest.copySeconds(0) {
				longest = g
			}
		}
	}
	if len(longest.Tables) > 0 {
		text += " The longest wait is " + roughly(longest.copySeconds(0)) +
			", for " + some(longest.Tables, "table") + "."
	}
	return text
}
