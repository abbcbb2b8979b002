package snowflake

import (
	"errors"
	"fmt"
	"time"
)

// Layout says how an ID's bits are spent. From high to low they hold the ticks
// since the epoch, the worker (datacenter, then machine), the sequence within
// the tick and, if it has one, the shard. Start from a preset such as [Default],
// or from [ParseLayout].
type Layout struct {
	// EpochMillis is the Unix time of tick 0, in milliseconds.
	EpochMillis int64
	// Tick is the unit of the time field: whole milliseconds, at most a minute.
	Tick time.Duration
	// The widths add up to at most 63 bits. DatacenterBits may be 0.
	TimeBits, DatacenterBits, MachineBits, SequenceBits int
	// WorkerLast puts the worker below the sequence, as Sonyflake does.
	WorkerLast bool
	// ShardBits is the width of the lowest field, which [Generator.NextFor] takes
	// from a key. It may be 0, and counts towards the 63 bits.
	ShardBits int
}

// Parts are the fields of an ID.
type Parts struct {
	// Time is the start of the ID's tick, in UTC.
	Time time.Time
	// Worker is the datacenter and the machine as one number.
	Worker   int
	Sequence int
	// Shard is the ID modulo 2^ShardBits, so 0 in a layout without shard bits.
	Shard int
}

const (
	maxFieldBits = 30 // a worker, sequence or shard fits an int on every platform
	// maxMillis, about 146 million years, keeps all arithmetic on times inside int64.
	maxMillis = 1 << 62
	// Epochs lie in the years 1 to 9999, so that they can be printed.
	minEpoch, maxEpoch = -62135596800000, 253402300799999
	// fullBand is where the legacy band starts in 63 bits.
	fullBand = 9_000_000_000_000_000_000
)

// Validate reports what is wrong with the layout, if anything.
func (l Layout) Validate() error {
	var problem string
	switch {
	case l.Tick < time.Millisecond || l.Tick > time.Minute || l.Tick%time.Millisecond != 0:
		problem = fmt.Sprintf("the tick is %v, and must be a whole number of milliseconds up to a minute", l.Tick)
	case l.EpochMillis < minEpoch || l.EpochMillis > maxEpoch:
		problem = fmt.Sprintf("the epoch %d must be a Unix time in milliseconds, within the years 1 to 9999",
			l.EpochMillis)
	case l.TimeBits < 16 || l.TimeBits > 62:
		problem = fmt.Sprintf("time has %d bits, and needs 16 to 62", l.TimeBits)
	case l.SequenceBits < 1 || l.SequenceBits > maxFieldBits:
		problem = fmt.Sprintf("the sequence has %d bits, and needs 1 to %d", l.SequenceBits, maxFieldBits)
	case min(l.DatacenterBits, l.MachineBits) < 0,
		max(l.DatacenterBits, l.MachineBits, l.workerBits()) > maxFieldBits:
		problem = fmt.Sprintf("datacenter and machine have %d and %d bits, and need 0 to %d together",
			l.DatacenterBits, l.MachineBits, maxFieldBits)
	case l.ShardBits < 0 || l.ShardBits > maxFieldBits:
		problem = fmt.Sprintf("the shard has %d bits, and needs 0 to %d (4 bits are 16 shards)",
			l.ShardBits, maxFieldBits)
	case l.bits() > 63 && l.ShardBits > 0:
		problem = fmt.Sprintf("the fields add up to %d bits, and a positive int64 has 63: "+
			"shard=%d counts bits, not shards, and the other fields must make room, "+
			"as in default,worker=8,sequence=10,shard=4", l.bits(), l.ShardBits)
	case l.bits() > 63:
		problem = fmt.Sprintf("the fields add up to %d bits, and a positive int64 has 63", l.bits())
	case l.Tick.Milliseconds() > maxMillis>>l.TimeBits:
		problem = fmt.Sprintf("%d bits of %v ticks last longer than a clock can count; use fewer", l.TimeBits, l.Tick)
	default:
		return nil
	}
	return errors.New("invalid layout: " + problem)
}

// Decode splits an ID into its fields. An ID does not know its layout, so the
// wrong layout, or a legacy row's small key, gives meaningless fields.
func (l Layout) Decode(id int64) (Parts, error) {
	if err := l.Validate(); err != nil {
		return Parts{}, err
	}
	switch lo, hi := l.Band(); {
	case id <= 0:
		return Parts{}, fmt.Errorf("%d is not a snowflake: IDs are positive", id)
	case id > hi:
		return Parts{}, fmt.Errorf("%d does not fit this layout's %d bits: is it from another layout?", id, l.bits())
	case id >= lo:
		return Parts{}, fmt.Errorf("%d is in the legacy band (from %d): "+
			"an auto-increment writer made it, and it holds no time", id, lo)
	}
	return Parts{
		Time:     time.UnixMilli(l.millis(l.tickOf(id))).UTC(),
		Worker:   int(id >> l.workerShift() & int64(l.workers()-1)),
		Sequence: int(id >> l.sequenceShift() & l.maxSequence()),
		Shard:    int(id & l.maxShard()),
	}, nil
}

// Range returns the bounds lo <= id < hi of the IDs whose decoded time is at or
// after from and before to. The bounds never reach into the legacy band.
// The layout must be valid.
func (l Layout) Range(from, to time.Time) (lo, hi int64) {
	bound := func(t time.Time) int64 {
		switch {
		case t.Before(time.UnixMilli(l.EpochMillis)):
			return 0
		case t.After(l.End()):
			t = l.End()
		}
		return l.tickFrom(t.Add(time.Millisecond-1).UnixMilli()) << l.timeShift()
	}
	lo = bound(from)
	return lo, max(lo, bound(to))
}

// Band returns the first and last ID of the legacy band: the top 2.4% of the
// layout's range, which generators leave to auto-increment writers.
// The layout must be valid.
func (l Layout) Band() (lo, hi int64) {
	spare := 63 - l.bits()
	return fullBand >> spare, (1<<63 - 1) >> spare
}

// End returns the time at which the layout runs out of IDs.
// The layout must be valid.
func (l Layout) End() time.Time { return time.UnixMilli(l.millis(l.endTick())).UTC() }

func (l Layout) bits() int          { return l.TimeBits + l.timeShift() }
func (l Layout) timeShift() int     { return l.workerBits() + l.SequenceBits + l.ShardBits }
func (l Layout) workerBits() int    { return l.DatacenterBits + l.MachineBits }
func (l Layout) workers() int       { return 1 << l.workerBits() }
func (l Layout) maxSequence() int64 { return 1<<l.SequenceBits - 1 }
func (l Layout) maxShard() int64    { return 1<<l.ShardBits - 1 }

func (l Layout) workerShift() int {
	if l.WorkerLast {
		return l.ShardBits
	}
	return l.SequenceBits + l.ShardBits
}

func (l Layout) sequenceShift() int {
	if l.WorkerLast {
		return l.workerBits() + l.ShardBits
	}
	return l.ShardBits
}

// compose leaves the shard bits at zero.
func (l Layout) compose(tick int64, worker int, sequence int64) int64 {
	return tick<<l.timeShift() | int64(worker)<<l.workerShift() | sequence<<l.sequenceShift()
}

func (l Layout) tickOf(id int64) int64 { return id >> l.timeShift() }

// endTick is the first tick that touches the legacy band.
func (l Layout) endTick() int64 {
	lo, _ := l.Band()
	return l.tickOf(lo)
}

// millis is the Unix time at which a tick starts.
func (l Layout) millis(tick int64) int64 { return l.EpochMillis + tick*l.Tick.Milliseconds() }

// tickAt is the tick that contains a Unix time; earlier times count as tick 0.
func (l Layout) tickAt(millis int64) int64 {
	return (max(millis, l.EpochMillis) - l.EpochMillis) / l.Tick.Milliseconds()
}

// tickFrom is the first tick that starts at or after a Unix time.
func (l Layout) tickFrom(millis int64) int64 {
	return l.tickAt(min(millis, maxEpoch+maxMillis) + l.Tick.Milliseconds() - 1)
}

// ticks is the number of ticks that cover d.
func (l Layout) ticks(d time.Duration) int64 { return int64((d + l.Tick - 1) / l.Tick) }
