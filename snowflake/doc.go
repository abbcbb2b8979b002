// Package snowflake issues unique, rising 64-bit IDs from any number of
// processes, with no worker numbers to configure.
//
// # Model
//
// An ID is a tick of time, a worker and a sequence number; a [Layout] gives
// their widths. A [Generator] leases a worker for a range of ticks from a
// [lease.Store]: the worker's record holds a ceiling, and whoever raises it by
// compare-and-swap is granted the ticks between the old ceiling and the new.
// Grants cannot overlap, and a generator issues only inside its own. So no
// clock, crash, pause or lost message can repeat an ID, as long as there is one
// store and it keeps what it acknowledged.
//
// # Availability
//
// A background goroutine raises the ceiling ahead of use, and [Generator.Next]
// never talks to the store. The last ten seconds of a grant are a reserve that
// is spent by count and not by time: while the store is down, a generator of the
// default layout issues 40 million more IDs, with stale timestamps.
//
// # Order
//
// IDs rise strictly within a generator, and roughly by time between generators.
// Time is the store's clock, carried forward by the local monotonic clock.
//
// # Shards
//
// A layout may end in shard bits, which [Generator.NextFor] copies from a key and
// [Generator.Next] spreads evenly. They play no part in uniqueness or order: each
// ID has a tick, worker and sequence number of its own above them.
package snowflake
