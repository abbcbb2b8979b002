package space

import (
	"context"
	"errors"

	"github.com/gormflake/gormflake/lease"
)

// RaiseFloor makes sure that the floor in a space's home is at least the given one, and changes nothing else.
func RaiseFloor(ctx context.Context, home lease.Store, floor int64) error {
	for {
		record, err := home.Space(ctx)
		switch {
		case err != nil || record.Floor >= floor:
			return err
		case record.Role != lease.Home:
			return errors.New("the leases have moved since the plan was made: run the command again")
		}
		record.Floor, record.Version = floor, record.Version+1
		err = home.SwapSpace(ctx, record.Version-1, record)
		if !errors.Is(err, lease.ErrConflict) {
			return err
		}
	}
}
