package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/hazard"
)

// On a Galera cluster a lock holds only the node that it is taken on. There it stops the writes that other nodes
// have committed, an ALTER then waits for those, and the cluster hangs. So a migration takes no table lock.
// A single ALTER needs none, because every node runs it at the same place in the order of transactions.
// That makes the fence exact, but nothing keeps writers out between two statements.
// In multi-primary group replication, too, a lock holds only its own member.

const (
	galeraWidening = "this is a Galera cluster, where a table lock does not hold the other nodes and can hang them " +
		"all, so nothing was changed. Change the columns by hand at a quiet time: each ALTER stops all writes in the " +
		"cluster until it is done. If foreign keys are dropped below, stop the writers of those tables on every " +
		"node first. Run this in one session, on one node"
	groupWidening = "this is multi-primary group replication, where a table lock does not hold the other primaries, " +
		"so nothing was changed. Put the group in single-primary mode for the migration, or change the columns by " +
		"hand: stop the writers of these tables on every member, and run this in one session, on one member"
	errClusterNext = engine.Unsupported("each node of this cluster has its own counter, so IDs could repeat")
)

var errClusterRekey = errors.New("this is a Galera cluster or a multi-primary group, where row locks do not keep " +
	"other nodes from adding references to an old ID: leave the rows as they are, or rekey them on a server " +
	"outside the cluster")

// Connect implements engine.Engine.
func (e *Engine) Connect(ctx context.Context) (setup []string, err error) {
	if setup, err = e.Locker.Connect(ctx); err != nil {
		return nil, err
	}
	var name, value string
	settings := map[string]string{}
	err = engine.Query(ctx, e.Conn,
		`SHOW VARIABLES WHERE variable_name IN ('wsrep_on', 'wsrep_provider',
			'group_replication_group_name', 'group_replication_single_primary_mode')`,
		[]any{&name, &value}, func() { settings[name] = value })
	e.galera = settings["wsrep_on"] == "ON" && !slices.Contains([]string{"", "none"}, settings["wsrep_provider"])
	group := settings["group_replication_group_name"] != "" && settings["group_replication_single_primary_mode"] == "OFF"
	e.primaries = e.galera || group
	if group {
		e.Session.Hazards = append(e.Session.Hazards, hazard.MultiPrimary.On("", "This is multi-primary group "+
			"replication, where neither an ALTER nor the migration lock holds the other members. Send all writes of "+
			"the migrated tables to this member until the command has ended, and start no other migration meanwhile."))
	}
	if err != nil || !e.galera {
		return setup, err
	}
	e.Session.Hazards = append(e.Session.Hazards, hazard.Cluster.On("", "This is a Galera cluster. Each ALTER holds "+
		"up the writes of all nodes while it runs, and fails the open transactions on its table with a deadlock error. "+
		"The migration lock holds only this node, so start no other migration meanwhile."))
	// The first makes reads see what other nodes have committed, and the second sends each ALTER to all of them.
	const clustered = "SET SESSION wsrep_sync_wait = 1, wsrep_osu_method = 'TOI'"
	return append(setup, clustered), e.ExecTransient(ctx, clustered)
}

// forAllNodes spells out the one setting of an ALTER that Galera does not send along. Without it, the
// other nodes would refuse to alter a system-versioned table, and go on with the old one.
func (e *Engine) forAllNodes(statements []string) []string {
	statements = slices.Clone(statements)
	for i, statement := range statements {
		if e.galera && e.OnMariaDB() && strings.HasPrefix(statement, "ALTER TABLE ") {
			statements[i] = "SET STATEMENT system_versioning_alter_history = KEEP FOR " + statement
		}
	}
	return statements
}

// byHand returns the step that leaves a group's statements to the user, if there are any.
func (e *Engine) byHand(g *engine.Group, checksOff string, statements []string, checksOn string) []engine.Step {
	if len(statements) == 0 {
		return nil
	}
	statements = slices.Concat([]string{checksOff}, statements, []string{checksOn})
	why := groupWidening
	if e.galera {
		why = galeraWidening
	}
	return []engine.Step{{Summary: g.Summary(), SQL: statements, ByHand: why}}
}
