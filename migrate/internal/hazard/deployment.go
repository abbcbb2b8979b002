package hazard

// What the server and its topology bring.
var (
	UntestedVersion = Kind{
		"untested-version", Warning,
		"gormflake is not tested on this version of the server", "Try the migration on a copy first.",
	}
	Cluster = Kind{
		"cluster", Warning,
		"On a Galera cluster each ALTER holds up all nodes, and the migration lock holds only one",
		"Run one migration at a time, and let the application retry deadlocks.",
	}
	MultiPrimary = Kind{
		"multi-primary", Danger,
		"An ALTER does not hold the writers on the group's other primaries",
		"Send the tables' writes to this member while the command runs.",
	}
)
