// Package leasejson is the record format of the stores that keep one value a
// record: compact JSON, with the field names that package lease declares.
package leasejson

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gormflake/gormflake/lease"
)

// Encode returns a record's stored form.
func Encode[T lease.Worker | lease.Space](record T) []byte {
	data, _ := json.Marshal(record) // strings, integers and booleans cannot fail
	return data
}

// Version reads the version of a record of either kind. It refuses a value
// without one, which would otherwise pass for a record that was never written.
func Version(data []byte) (int64, error) {
	var record struct{ Version int64 }
	if err := json.Unmarshal(data, &record); err != nil || record.Version < 1 {
		return 0, damaged(data)
	}
	return record.Version, nil
}

// Decode reads a record. For nil, which stands for no record, it returns absent.
func Decode[T lease.Worker | lease.Space](data []byte, absent T) (T, error) {
	if data == nil {
		return absent, nil
	}
	var record T
	if _, err := Version(data); err != nil || json.Unmarshal(data, &record) != nil {
		return absent, damaged(data)
	}
	return record, nil
}

// Workers reads worker records and orders them by ID.
func Workers(values [][]byte) ([]lease.Worker, error) {
	workers := make([]lease.Worker, len(values))
	for i, data := range values {
		var err error
		if workers[i], err = Decode(data, lease.Worker{}); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(workers, func(a, b lease.Worker) int { return cmp.Compare(a.ID, b.ID) })
	return workers, nil
}

func damaged(data []byte) error {
	return fmt.Errorf("a value of %d bytes is not a gormflake record: "+
		"restore it, or give the leases a place that nothing else writes to", len(data))
}
