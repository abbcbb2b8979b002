package dialect

import "strings"

// FenceMessage starts the message of the triggers that refuse an insert without a key.
const FenceMessage = "gormflake: no ID was given"

// KeyFunction is the default of a fenced key on PostgreSQL. It takes the key's sequence.
const KeyFunction = "gormflake_key"

// fenceTexts are for the errors whose code says only that a trigger or a constraint has objected. The
// second is in the name of finish's CHECK, and the third is the SQLite trigger of the first release.
var fenceTexts = []string{FenceMessage, "gormflake_key_required_", " has no auto-increment any more: "}

// MetFence reports whether err can be what an insert without a key gets from a switched or finished
// table. Another column can cause the same errors, so only the catalog or the journal can confirm it.
func MetFence(err error) bool {
	if err == nil {
		return false
	}
	for _, text := range fenceTexts {
		if strings.Contains(err.Error(), text) {
			return true
		}
	}
	return Is(err, OutOfRange, MissingValue)
}
