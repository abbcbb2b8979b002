package snowflake

import "time"

// Default is 41 bits of milliseconds since 2020-07-31T16:00Z, 32 datacenters of
// 32 machines, and 4,096 IDs a millisecond for each. It lasts until 2088.
func Default() Layout { return classic(1596211200000) }

// JSSafe keeps every ID, the legacy band included, below 2^53, where JavaScript
// and spreadsheets hold it exactly: 64 workers of 51,200 IDs a second, until 2105.
func JSSafe() Layout { return flat(1596211200000, 10*time.Millisecond, 38, 6, 9) }

// Twitter is the original layout, which Hutool and MyBatis-Plus share.
func Twitter() Layout { return classic(1288834974657) }

// Discord is Discord's layout, as far as it fits a signed integer. Its worker
// and process are the datacenter and machine here.
func Discord() Layout { return classic(1420070400000) }

// Instagram is Instagram's layout, as far as it fits a signed integer.
// Its shard is the worker here.
func Instagram() Layout { return flat(1314220021721, time.Millisecond, 40, 13, 10) }

// Bwmarrin is the default of github.com/bwmarrin/snowflake.
func Bwmarrin() Layout { return flat(1288834974657, time.Millisecond, 41, 10, 12) }

// Leaf is the snowflake mode of Meituan's Leaf.
func Leaf() Layout { return Bwmarrin() }

// Sonyflake is the default of github.com/sony/sonyflake, version 1.
func Sonyflake() Layout {
	l := flat(1409529600000, 10*time.Millisecond, 39, 16, 8)
	l.WorkerLast = true
	return l
}

// Baidu is the sample configuration of Baidu's uid-generator on a JVM in UTC+8.
// That project's built-in default ran out in 2024.
func Baidu() Layout { return flat(1474300800000, time.Second, 29, 21, 13) }

// ShardingSphere is Apache ShardingSphere's layout on a JVM in UTC. Its epoch is
// midnight in the JVM's zone: in UTC+8, set EpochMillis to 1477929600000.
func ShardingSphere() Layout { return flat(1477958400000, time.Millisecond, 41, 10, 12) }

// Yitter is the default of yitter's IdGenerator.
func Yitter() Layout { return flat(1582136402000, time.Millisecond, 51, 6, 6) }

// Chronos is the timestamp of Xiaomi's Chronos. It has one worker.
func Chronos() Layout { return flat(0, time.Millisecond, 45, 0, 18) }

// Redis is the layout of the redis-id-generator Lua script.
// Its shard is the worker here.
func Redis() Layout { return flat(0, time.Millisecond, 41, 12, 10) }

func classic(epoch int64) Layout {
	return Layout{EpochMillis: epoch, Tick: time.Millisecond,
		TimeBits: 41, DatacenterBits: 5, MachineBits: 5, SequenceBits: 12}
}

func flat(epoch int64, tick time.Duration, timeBits, workerBits, sequenceBits int) Layout {
	return Layout{EpochMillis: epoch, Tick: tick,
		TimeBits: timeBits, MachineBits: workerBits, SequenceBits: sequenceBits}
}

// Presets returns the ready-made layouts under the names that [ParseLayout] reads.
func Presets() map[string]Layout {
	return map[string]Layout{
		"default": Default(), "jssafe": JSSafe(),
		"twitter": Twitter(), "hutool": Twitter(), "mybatis-plus": Twitter(),
		"discord": Discord(), "instagram": Instagram(), "bwmarrin": Bwmarrin(), "leaf": Leaf(),
		"sonyflake": Sonyflake(), "baidu": Baidu(), "shardingsphere": ShardingSphere(),
		"yitter": Yitter(), "chronos": Chronos(), "redis": Redis(),
	}
}
