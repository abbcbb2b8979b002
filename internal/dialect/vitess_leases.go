package dialect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormflake/gormflake/lease"
)

// A sharded keyspace can hold none of gormflake's tables: each would need a vindex, and one without stops a
// Reshard. So an unsharded keyspace holds them in its place, and lists it in keyspacesTable. That row is
// what keeps two applications from feeding one sharded table out of two ID spaces.

const keyspacesTable = "gormflake_keyspaces"

// searchTime bounds a look at the other keyspaces, since one that is down may not answer at all.
const searchTime = 10 * time.Second

// ErrNoLeaseKeyspace means that no keyspace holds the leases of a sharded one yet.
var ErrNoLeaseKeyspace = errors.New("the leases need an unsharded keyspace")

// KeyspaceOf returns the Vitess keyspace that a store is in, or "".
func KeyspaceOf(store lease.Store) string {
	if s, ok := store.(interface{ Keyspace() string }); ok {
		return s.Keyspace()
	}
	return ""
}

// leaseKeyspace returns the keyspace that holds gormflake's tables for the pool's own.
func (p *Pool) leaseKeyspace(ctx context.Context) (string, error) {
	own, keyspaces, err := p.keyspaces(ctx)
	if err != nil {
		return "", err
	}
	if own != "" && !keyspaces[own] {
		return own, p.checkUnsharded(ctx, own)
	}
	servers, err := p.servers(ctx, own)
	switch {
	case len(servers) > 1:
		return "", twoServers(own, servers)
	case len(servers) == 1:
		return servers[0], cmp.Or(p.checkUnsharded(ctx, servers[0]), p.checkNoFunction(ctx, own))
	case err != nil:
		return "", err
	}
	cause, example := "the Vitess keyspace "+own+" is sharded", cmp.Or(append(unsharded(keyspaces), "NAME")...)
	if own == "" {
		cause = "the DSN names no Vitess keyspace"
	}
	return "", fmt.Errorf("%s, and %w: name one with gormflake.WithLeaseKeyspace(%q), with sqllease.InKeyspace, or "+
		"as the --store of `gormflake migrate prepare`. See docs/vitess.md", cause, ErrNoLeaseKeyspace, example)
}

// ChooseLeaseKeyspace records that an unsharded keyspace holds the leases for the pool's own, if that is sharded.
// It refuses if another does so already.
func (p *Pool) ChooseLeaseKeyspace(ctx context.Context, chosen string) error {
	own, keyspaces, err := p.keyspaces(ctx)
	if err != nil {
		return err
	}
	if sharded, found := keyspaces[chosen]; sharded || !found {
		return fmt.Errorf("the leases need an unsharded keyspace, and %q is none. This Vitess has: %s", chosen,
			cmp.Or(strings.Join(unsharded(keyspaces), ", "), "only sharded ones, so create one"))
	}
	err = p.checkUnsharded(ctx, chosen)
	if err != nil || !keyspaces[own] {
		return err
	}
	table := p.Engine.Quote(chosen, keyspacesTable)
	route, err := Vtgate{p.DB}.Route(ctx, table)
	if err != nil {
		return err
	}
	servers, err := p.servers(ctx, own)
	if len(servers) == 0 && err == nil {
		_, err = p.Write(ctx, "CREATE TABLE IF NOT EXISTS "+table+
			" (keyspace_name VARCHAR(255) NOT NULL PRIMARY KEY)"+p.Engine.Storage().TableOptions)
		if err == nil {
			_, err = p.Write(ctx, "INSERT IGNORE INTO "+table+" (keyspace_name) VALUES (?)", own)
		}
		if err == nil { // another process may have chosen otherwise at the same moment
			servers, err = p.servers(ctx, own)
		}
	}
	switch {
	case len(servers) == 0:
		return fmt.Errorf("cannot record %s in %s: %w", own, table, cmp.Or(err, errors.New("the row is gone")))
	case len(servers) > 1:
		return twoServers(own, servers)
	case servers[0] != route.Keyspace:
		return fmt.Errorf("the leases of the keyspace %s are in %s, and IDs from %s could collide with theirs: "+
			"name %[2]s", own, servers[0], chosen)
	}
	return p.checkNoFunction(ctx, own)
}

func (p *Pool) keyspaces(ctx context.Context) (own string, sharded map[string]bool, err error) {
	own, err = Vtgate{p.DB}.Keyspace(ctx)
	if err == nil {
		sharded, err = Vtgate{p.DB}.Keyspaces(ctx)
	}
	return own, sharded, err
}

func unsharded(keyspaces map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keyspaces)), func(name string) bool { return keyspaces[name] })
}

// servers returns the keyspaces that list a sharded one.
func (p *Pool) servers(ctx context.Context, keyspace string) ([]string, error) {
	return p.search(ctx, keyspacesTable, "keyspace_name = ?", keyspace)
}

func twoServers(keyspace string, servers []string) error {
	return fmt.Errorf("the keyspaces %s all claim to hold the leases of %s, as after a MoveTables that kept its "+
		"data, and could grant the same IDs: drop the gormflake_* tables where no process leases",
		strings.Join(servers, " and "), keyspace)
}

// search returns the keyspaces in whose table some row meets a condition, and the failure of any that it cannot read.
func (p *Pool) search(ctx context.Context, table, condition string, arg string) (found []string, failure error) {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	holders, failure := Vtgate{p.DB}.Holders(ctx, table)
	for _, keyspace := range holders {
		var n int
		query := "SELECT COUNT(*) FROM " + p.Engine.Quote(keyspace, table) + " WHERE " + condition
		if err := p.QueryRow(ctx, query, []any{arg}, &n); err != nil {
			failure = fmt.Errorf("cannot read %s.%s: %w", keyspace, table, err)
		} else if n > 0 {
			found = append(found, keyspace)
		}
	}
	return found, failure
}

// checkUnsharded refuses lease tables that a MoveTables has routed to a sharded keyspace.
func (p *Pool) checkUnsharded(ctx context.Context, keyspace string) error {
	for _, table := range []string{SpaceTable, WorkersTable} {
		route, err := Vtgate{p.DB}.Route(ctx, p.Engine.Quote(keyspace, table))
		if err != nil {
			return err
		}
		if route.Sharded {
			return fmt.Errorf("vtgate routes %s to the sharded keyspace %s, and the leases need an unsharded one: "+
				"reverse and cancel that MoveTables, and start it again without the gormflake_* tables",
				table, route.Keyspace)
		}
	}
	return nil
}

// checkNoFunction refuses shards on which a switch has run directly. The worker of their
// gormflake_next() may be one that the leases do not know.
func (p *Pool) checkNoFunction(ctx context.Context, keyspace string) error {
	const settings = "gormflake_next_settings"
	found, err := p.HasTable(ctx, keyspace, settings)
	if found {
		return fmt.Errorf("the shards of %s hold %s, so their gormflake_next() could repeat a generator's IDs: "+
			"drop that function and the gormflake_* tables on each shard's primary, and run `gormflake migrate` "+
			"through vtgate", keyspace, settings)
	}
	return err
}

// CheckSoleHome refuses a keyspace as the home of an ID space if another is its home too, as after a MoveTables
// of the lease tables. A keyspace that cannot be read is passed over, so that its outage stops nobody else.
func (p *Pool) CheckSoleHome(ctx context.Context, keyspace, spaceID string) error {
	route, err := Vtgate{p.DB}.Route(ctx, p.Engine.Quote(keyspace, SpaceTable))
	if err != nil {
		return err
	}
	homes, _ := p.search(ctx, SpaceTable, "store_role = 'home' AND space_id = ?", spaceID)
	if others := slices.DeleteFunc(homes, func(home string) bool { return home == route.Keyspace }); len(others) > 0 {
		return fmt.Errorf("the keyspace %s holds the leases of the same ID space as %s, as after a MoveTables of "+
			"the gormflake_* tables, so both could grant the same IDs: keep those tables only in the keyspace that "+
			"had the traffic last, and lease from there", others[0], keyspace)
	}
	return nil
}
