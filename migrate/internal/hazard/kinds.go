package hazard

// What a large ID can break.
var (
	NarrowReference = Kind{
		"narrow-reference", Danger,
		"A column that gormflake does not convert may have no room for an ID",
		"Change its type before the first large ID arrives.",
	}
	UnplacedReference = Kind{
		"unplaced-reference", Danger,
		"A column that stays narrow may hold IDs", "Settle it with --ref or --skip-ref.",
	}
	OpenQuestion = Kind{
		"open-question", Danger,
		"A column that stays narrow may hold IDs, and its rows do not tell", "Settle it with --ref or --skip-ref.",
	}
	WideReference = Kind{
		"wide-reference", Note,
		"A polymorphic reference has room for an ID already", "Nothing is needed.",
	}
	UpperLimit = Kind{
		"upper-limit", Danger,
		"A CHECK constraint may refuse large IDs", "Raise its limit.",
	}
	NarrowGenerated = Kind{
		"narrow-generated-column", Danger,
		"A generated column may have no room for an ID", "Change its type.",
	}
	NarrowRoutine = Kind{
		"narrow-routine", Danger,
		"A routine or trigger may take IDs in 32 bits", "Change those parameters, variables and results to BIGINT.",
	}
	TextReference = Kind{
		"text-reference", Danger,
		"An ID in a text column is compared as a DOUBLE, and matches its neighbours",
		"Change it to BIGINT, or compare it with strings only.",
	}
	ShortList = Kind{
		"short-list", Danger,
		"A list of IDs in text has room for few snowflakes", "Lengthen the column.",
	}
	BrokenCall = Kind{
		"broken-call", Danger,
		"A routine makes a call that does not take a bigint", "Change the function or the call first.",
	}
	RecomputedIndex = Kind{
		"recomputed-index", Warning,
		"An index is built again under this session's settings", "Put the application's settings in the DSN.",
	}
	Orphans = Kind{
		"orphans", Warning,
		"Some rows have no parent, and stay so", "Mend them when you like: the warning has the query.",
	}
	UncountedOrphans = Kind{
		"uncounted-orphans", Note,
		"Only the start of a large table was checked for rows without a parent",
		"The warning has the query for the rest.",
	}
	Subscriber = Kind{
		"subscriber", Danger,
		"Subscribers keep their 32-bit columns", "Widen those first.",
	}
)

// What becomes of writers and of their IDs.
var (
	LegacyBand = Kind{
		"legacy-band", Danger,
		"Old writers get IDs that sort last in ORDER BY id, and that JavaScript may round",
		"If all writers can be changed, use prepare and switch, with --layout jssafe for browsers.",
	}
	Timing = Kind{
		"timing", Note,
		"The order of this command and the deploy matters", "Keep the order that the plan gives.",
	}
	MixedWriters = Kind{
		"mixed-writers", Danger,
		"Old writers would collide with snowflakes", "Stop them before the first snowflake is written.",
	}
	OldWritersFail = Kind{
		"old-writers-fail", Warning,
		"Inserts that give no ID will fail", "Move every writer to gormflake first.",
	}
	UnseenSequence = Kind{
		"unseen-sequence", Warning,
		"A Vitess sequence stays open", "If the VSchema has one, or the keyspace is sharded, migrate through vtgate.",
	}
	LargeIDsForAll = Kind{
		"large-ids-for-all", Warning,
		"Old writers will get IDs that need 64 bits", "Have every writer hold IDs in 64 bits first.",
	}
	WrongShard = Kind{
		"wrong-shard", Danger,
		"Rows can get IDs that point to another shard than their key",
		"Give each such row an ID for its shard key, and check with verify --shard-key.",
	}
	FalseShard = Kind{
		"false-shard", Danger,
		"Auto-increment will give IDs that look as if they carried a shard",
		"Look for the table's rows on every shard, until it is migrated again.",
	}
	UnseenWriters = Kind{
		"unseen-writers", Warning,
		"A writer without gormflake could go unnoticed", "Check the writers yourself.",
	}
	ShardsOverlap = Kind{
		"shards-overlap", Warning,
		"The databases would give the same numbers to new rows",
		"Switch soon, and keep each database to its own counter.",
	}
	SharedSlice = Kind{
		"shared-slice", Danger,
		"Two databases count in one slice, and may have given the same IDs",
		"Give every shard, and run verify afterwards.",
	}
	OldKeysOverlap = Kind{
		"old-keys-overlap", Warning,
		"Several databases hold the same old keys", "Run verify before you merge shards or move rows.",
	}
	OldKeysInterleave = Kind{
		"old-keys-interleave", Note,
		"The ranges of the databases' old keys overlap", "Run verify before you merge shards or move rows.",
	}
	LargeKeys = Kind{
		"large-keys", Warning,
		"A table has large keys already", "Check which writer gave them.",
	}
	EarlierEpoch = Kind{
		"earlier-epoch", Warning,
		"The ID space gets an earlier epoch", "Give the same layout to whatever decodes IDs.",
	}
	TableLeft = Kind{
		"table-left", Warning,
		"Some tables are left as they are", "Name one to be told why.",
	}
	NoNextFunction = Kind{
		"no-next-function", Warning,
		"gormflake_next() is not installed", "Remove the cause and run switch again, if you need it.",
	}
	Definer = Kind{
		"definer", Warning,
		"A trigger or function runs as the migrating account", "Keep that account.",
	}
)

// What the application may notice of a widening.
var (
	LockedForPrivilege = Kind{
		"locked-for-privilege", Danger,
		"Large tables will be LOCKED, for lack of a privilege", "Grant it, or choose a quiet time.",
	}
	LongLock = Kind{
		"long-lock", Danger,
		"Large tables cannot be widened online, and will be locked", "Choose a quiet time.",
	}
	Controls = Kind{
		"controls", Warning,
		"A control does less than it seems to", "Read the warning before you leave the command running.",
	}
	Deadlock = Kind{
		"deadlock", Note,
		"A transaction can get a deadlock error, as with any ALTER TABLE", "Retry it.",
	}
	OldSnapshot = Kind{
		"old-snapshot", Note,
		"A transaction or dump that spans the swap can fail", "Retry it.",
	}
	StaleStatements = Kind{
		"stale-statements", Note,
		"Open connections can fail on what they have prepared", "Retry, or reconnect the application afterwards.",
	}
	AroundSwap = Kind{
		"around-swap", Note,
		"A statement can fail or behave oddly around the swap",
		"Retry it, and after a kill run the command again soon.",
	}
	Unprivileged = Kind{
		"unprivileged", Warning,
		"This user lacks a privilege that would make the run safer", "Grant it.",
	}
	ExtraCopy = Kind{
		"extra-copy", Note,
		"Foreign keys make it necessary to copy further tables", "Allow for their disk space.",
	}
	StartsOver = Kind{
		"starts-over", Note,
		"An interrupted copy starts over", "Nothing is needed.",
	}
	Unenforced = Kind{
		"unenforced-foreign-keys", Danger,
		"An interrupted run has left foreign keys dropped", "Finish this run, and mend the rows that it counts.",
	}
	Recreated = Kind{
		"recreated", Warning,
		"An object is made anew, and will not be quite as it was", "Check that the application can take that.",
	}
)

// What a rollback or a rekey cannot do.
var (
	SnowflakeWritersFail = Kind{
		"snowflake-writers-fail", Danger,
		"Writers of snowflakes would fail or collide afterwards", "Stop them first.",
	}
	Irreversible = Kind{
		"irreversible", Warning,
		"Some of this cannot be undone", "Make sure of it before you go ahead.",
	}
	RekeySideEffect = Kind{
		"rekey-side-effect", Warning,
		"Rewriting the rows has side effects", "Choose a quiet time, and check the triggers and indexes.",
	}
	OldIDsRemain = Kind{
		"old-ids-remain", Danger,
		"Some references keep the old IDs", "Update them from the table of old and new IDs.",
	}
)
