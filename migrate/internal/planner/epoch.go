package planner

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/migrate/internal/schema"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	dayLength  = 24 * time.Hour
	yearLength = 365*dayLength + 6*time.Hour
	// headroom is the time's worth of IDs that a chosen epoch leaves above the
	// highest key, for the legacy writers that are still at work.
	headroom = 7 * dayLength
)

// outOfReach is the refusal of a table whose keys no snowflake of this ID space can be above.
type outOfReach struct {
	error
	table schema.Name
}

// layoutAbove deals with a key above today's snowflake. It moves the epoch of a new ID space
// back until the key is in the past, unless the user chose the layout, and otherwise refuses.
func layoutAbove(top Key, highest int64, s sharedSpace, chosen bool) (_ snowflake.Layout, warning string, err error) {
	problem := fmt.Sprintf("highest %s is %d, and today's snowflakes are only at %d", top, highest, s.today())
	segments := fmt.Sprintf("a segment source that starts above %d (package source/segment)", highest)
	earlier, fits := earlierEpoch(s.layout, highest, s.now)
	hint := presetHint(highest, s.now)
	switch {
	case highest == math.MaxInt64:
		err = fmt.Errorf("%s reaches the end of the signed 64-bit range, so no ID can be above its keys, "+
			"not even from a segment source: leave the table as it is", top)
	case s.sealed:
		err = fmt.Errorf("the %s. This ID space has issued IDs, so its layout cannot change: fill this table from %s",
			problem, segments)
	case !fits:
		err = fmt.Errorf("the %s. No epoch of this layout clears that and lasts another year: "+
			"fill this table from %s%s", problem, segments, hint)
	case chosen:
		return s.layout, "", fmt.Errorf("the %s. Give --layout %s, which lasts until %s, or fill this table from %s%s",
			problem, earlier, day(earlier.End()), segments, hint)
	default:
		years := float64(earlier.End().Unix()-s.now.Unix()) / yearLength.Seconds()
		return earlier, fmt.Sprintf("The %s. So the ID space gets the earlier epoch %s, "+
			"which leaves %.0f years of IDs, until %s. Generators adopt it from the database; "+
			"give `gormflake decode` --layout %s%s.",
			problem, day(time.UnixMilli(earlier.EpochMillis)), years, day(earlier.End()), earlier, hint), nil
	}
	if !top.takesSnowflakes() { // otherwise such a key is damage, and no reason to leave the table
		err = outOfReach{err, top.name()}
	}
	return s.layout, "", err
}

// earlierEpoch returns l with the latest epoch, at a midnight, that puts id well
// into the past. A whole day makes a plan come out the same when it is applied.
func earlierEpoch(l snowflake.Layout, id int64, now time.Time) (snowflake.Layout, bool) {
	parts, err := l.Decode(id)
	if err != nil {
		return l, false
	}
	today := now.UTC().Truncate(dayLength)
	ahead := parts.Time.UnixMilli() - today.UnixMilli() + headroom.Milliseconds()
	l.EpochMillis = time.UnixMilli(l.EpochMillis - ahead).UTC().Truncate(dayLength).UnixMilli()
	return l, l.Validate() == nil && l.End().After(now.Add(yearLength))
}

// presetHint names the presets in which id was issued within the last year.
func presetHint(id int64, now time.Time) string {
	presets := snowflake.Presets()
	var options []string
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		parts, err := presets[name].Decode(id)
		if err == nil && !parts.Time.After(now) && now.Sub(parts.Time) < yearLength {
			options = append(options, fmt.Sprintf("--layout %s (as of %s)", name, day(parts.Time)))
		}
	}
	if len(options) == 0 {
		return ""
	}
	return ". The key looks like another generator's snowflake; to go on in its format, try " +
		strings.Join(options, " or ")
}
