package snowflake

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxLayoutText = 255

// String returns the text form that [ParseLayout] reads and that stores record.
// It spells every field out, from high bits to low.
func (l Layout) String() string {
	worker := fmt.Sprintf("machine=%d", l.MachineBits)
	if l.DatacenterBits != 0 {
		worker = fmt.Sprintf("datacenter=%d,%s", l.DatacenterBits, worker)
	}
	high, low := worker, fmt.Sprintf("sequence=%d", l.SequenceBits)
	if l.WorkerLast {
		high, low = low, high
	}
	if l.ShardBits != 0 {
		low += fmt.Sprintf(",shard=%d", l.ShardBits)
	}
	return fmt.Sprintf("epoch=%d,tick=%v,time=%d,%s,%s", l.EpochMillis, l.Tick, l.TimeBits, high, low)
}

// MarshalText writes the text form of a valid layout.
func (l Layout) MarshalText() ([]byte, error) { return []byte(l.String()), l.Validate() }

// UnmarshalText reads what [ParseLayout] reads.
func (l *Layout) UnmarshalText(text []byte) error {
	parsed, err := ParseLayout(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

// ParseLayout reads a preset's name, a preset with changes, or a whole layout
// with its widths from high bits to low:
//
//	twitter
//	default,epoch=2024-01-01
//	epoch=1596211200000,tick=1ms,time=41,datacenter=5,machine=5,sequence=12
//	epoch=2024-01-01,time=41,worker=8,sequence=10,shard=4
//
// The epoch is Unix milliseconds, a date in UTC or an RFC 3339 time. The tick
// defaults to 1ms. "worker" stands for a machine field without a datacenter.
func ParseLayout(text string) (Layout, error) {
	if len(text) > maxLayoutText {
		return Layout{}, fmt.Errorf("invalid layout: it is longer than %d bytes", maxLayoutText)
	}
	items := strings.Split(text, ",")
	l, preset := Layout{Tick: time.Millisecond}, !strings.Contains(items[0], "=")
	if preset {
		presets, known := Presets(), false
		if l, known = presets[strings.ToLower(strings.TrimSpace(items[0]))]; !known {
			return Layout{}, fmt.Errorf("unknown layout %q: use one of %s, or spell it out like %s",
				items[0], strings.Join(slices.Sorted(maps.Keys(presets)), ", "), Default())
		}
		items = items[1:]
	}
	var keys []string
	for _, item := range items {
		key, value, _ := strings.Cut(item, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if slices.Contains(keys, key) {
			return Layout{}, fmt.Errorf("invalid layout: %s is given twice", key)
		}
		keys = append(keys, key)
		if err := l.set(key, strings.TrimSpace(value)); err != nil {
			return Layout{}, fmt.Errorf("invalid layout: %q: %w", strings.TrimSpace(item), err)
		}
	}
	if err := l.setOrder(keys, preset); err != nil {
		return Layout{}, fmt.Errorf("invalid layout: %w", err)
	}
	if err := l.Validate(); err != nil {
		return Layout{}, err
	}
	return l, nil
}

func (l *Layout) set(key, value string) (err error) {
	widths := map[string]*int{
		"time": &l.TimeBits, "datacenter": &l.DatacenterBits, "machine": &l.MachineBits,
		"worker": &l.MachineBits, "sequence": &l.SequenceBits, "shard": &l.ShardBits,
	}
	switch width := widths[key]; {
	case key == "epoch":
		l.EpochMillis, err = parseEpoch(value)
	case key == "tick":
		if l.Tick, err = time.ParseDuration(value); err != nil {
			return errors.New("the tick is a duration such as 1ms or 1s")
		}
	case width != nil:
		if *width, err = strconv.Atoi(value); err != nil {
			return errors.New("a width is a number of bits")
		}
		if key == "worker" {
			l.DatacenterBits = 0
		}
	default:
		return errors.New("the fields are epoch, tick, time, datacenter, machine, worker, sequence and shard")
	}
	return err
}

func parseEpoch(value string) (int64, error) {
	if millis, err := strconv.ParseInt(value, 10, 64); err == nil {
		return millis, nil
	}
	for _, form := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(form, value); err == nil {
			return t.UnixMilli(), nil
		}
	}
	return 0, errors.New("the epoch is Unix milliseconds, a date such as 2024-01-01, or an RFC 3339 time")
}

// setOrder takes the field order from the order of the keys. A preset keeps its own.
func (l *Layout) setOrder(keys []string, preset bool) error {
	has := func(key string) bool { return slices.Contains(keys, key) }
	switch {
	case has("worker") && (has("datacenter") || has("machine")):
		return errors.New("give either worker, or datacenter and machine")
	case preset:
		return nil
	case !has("epoch") || !has("time") || !has("sequence"):
		return errors.New("without a preset it needs at least epoch, time and sequence")
	}
	widths := slices.DeleteFunc(keys, func(key string) bool { return key == "epoch" || key == "tick" })
	asWorker := strings.NewReplacer("datacenter machine", "worker", "datacenter", "worker", "machine", "worker")
	order := strings.TrimSuffix(asWorker.Replace(strings.Join(widths, " ")), " shard")
	if strings.Contains(order, "shard") {
		return errors.New("the widths go from high bits to low, and shard is the lowest: put it last")
	}
	l.WorkerLast = order == "time sequence worker"
	if !l.WorkerLast && order != "time worker sequence" && order != "time sequence" {
		return errors.New("the widths go from high bits to low: time first, so that IDs rise, " +
			"and datacenter just before machine")
	}
	return nil
}
