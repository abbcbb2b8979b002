package sqllease

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/lease"
)

// InKeyspace is [New] for Vitess, with the store in an unsharded keyspace other than db's own. If db's is
// sharded, the choice is recorded: New then finds the same store, and another choice is refused.
// On any database but Vitess it is just New.
func InKeyspace(ctx context.Context, db *sql.DB, keyspace string) (lease.Store, error) {
	return open(ctx, db, func(pool *dialect.Pool) (string, error) {
		if !pool.Vitess && !pool.OldVitess {
			return pool.Locate(ctx, dialect.SpaceTable, true)
		}
		keyspace = strings.Trim(strings.TrimSuffix(strings.TrimSpace(keyspace), "@primary"), "`")
		return keyspace, pool.ChooseLeaseKeyspace(ctx, keyspace)
	})
}

// Keyspace returns the Vitess keyspace that holds the store, or "" on any other database.
func (s *store) Keyspace() string {
	if !s.database.Vitess {
		return ""
	}
	return s.database.schema
}

// checkOpening refuses a store of which a MoveTables has left a copy.
func (s *store) checkOpening(ctx context.Context) error {
	if !s.database.Vitess {
		return nil
	}
	if _, err := s.Space(ctx); err != nil {
		return err
	}
	if err := s.database.checkSoleHome(ctx); err != nil {
		return fmt.Errorf("sqllease: %w", err)
	}
	return nil
}

// checkSoleHome also keeps a running generator from setting up its home again after the tables have moved away.
func (d *database) checkSoleHome(ctx context.Context) error {
	if id := d.homeOf.Load(); id != nil && d.Vitess {
		return d.CheckSoleHome(ctx, d.schema, *id)
	}
	return nil
}

func (d *database) note(space lease.Space) {
	if space.Role == lease.Home {
		d.homeOf.Store(&space.ID)
	} else {
		d.homeOf.Store(nil)
	}
}
