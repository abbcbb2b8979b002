package dialect

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file asks Vitess's proxy, vtgate, where it sends statements. To everything else vtgate is MySQL.

// Where version() comes from the MySQL behind vtgate, only the comment gives Vitess away.
var vitessMark = regexp.MustCompile(`(?i)-Vitess|-PlanetScale|Version: .*\(Git (revision|branch)`)

// IsVitess reports whether the release is a vtgate's.
func (r Release) IsVitess() bool {
	return r.Engine == MySQL && vitessMark.MatchString(r.Version+" "+r.Comment)
}

// BehindVitess reports whether a server that is reached directly is one of Vitess's.
func (e Engine) BehindVitess(ctx context.Context, db BasicQuerier) (behind bool, err error) {
	if e == MySQL {
		const query = "SELECT COUNT(*) > 0 FROM information_schema.schemata WHERE schema_name = '_vt'"
		err = ScanRow(ctx, db, &behind, query)
	}
	return behind, err
}

// Vtgate is a connection to Vitess.
type Vtgate struct{ DB BasicQuerier }

// errOldVitess means a vtgate that cannot tell its keyspaces. Generators take it for plain MySQL,
// which is right on an unsharded keyspace. On a sharded one their tables then have no vindex.
var errOldVitess = errors.New("this needs Vitess 19 or later, whose vtgate answers SHOW VSCHEMA KEYSPACES. " +
	"On an older one only the plugin, sqlid and the leases work, and only on an unsharded keyspace")

// isOld leaves any other failure for the next query to report.
func (v Vtgate) isOld(ctx context.Context) bool {
	_, err := v.Keyspaces(ctx)
	return errors.Is(err, errOldVitess)
}

// Detect reports whether the connection does lead to Vitess, and if so whether its transactions are held to one shard.
func (v Vtgate) Detect(ctx context.Context) (vitess, singleShard bool, err error) {
	var release, mode string
	err = ScanRow(ctx, v.DB, &release, "SELECT CONCAT_WS(' ', version(), @@version_comment)")
	if err != nil || !vitessMark.MatchString(release) || v.isOld(ctx) {
		return false, false, err
	}
	err = ScanRow(ctx, v.DB, &mode, "SELECT @@transaction_mode")
	return true, strings.EqualFold(mode, "single"), err
}

// Keyspace returns the connection's keyspace, or "" if it has none. It refuses one that is tied to replicas,
// whose reads are stale, or to one shard, which would pass for a database with an ID space of its own.
func (v Vtgate) Keyspace(ctx context.Context) (string, error) {
	var target string
	if err := ScanRow(ctx, v.DB, &target, "SELECT COALESCE(DATABASE(), '')"); err != nil {
		return "", fmt.Errorf("cannot query the database: %w", err)
	}
	keyspace, tablets, _ := strings.Cut(target, "@")
	if tablets != "" && !strings.EqualFold(tablets, "primary") {
		return "", fmt.Errorf("the DSN leads to Vitess's %s tablets, and IDs need the primaries: "+
			"name the keyspace as %s, without @%[1]s", tablets, keyspace)
	}
	if i := strings.IndexAny(keyspace, ":/["); i >= 0 {
		return "", fmt.Errorf("the DSN leads to a part of a Vitess keyspace (%s), and IDs must be unique in all "+
			"of it: name the keyspace as %s", keyspace, keyspace[:i])
	}
	return keyspace, nil
}

// Keyspaces tells for each of the cluster's keyspaces whether it is sharded.
func (v Vtgate) Keyspaces(ctx context.Context) (sharded map[string]bool, err error) {
	rows, err := v.show(ctx, "SHOW VSCHEMA KEYSPACES")
	if err != nil && strings.Contains(err.Error(), "syntax error") { // Vitess has no code for it
		return nil, errOldVitess
	}
	sharded = map[string]bool{}
	for _, row := range rows {
		sharded[row[0]] = row[1] == "true"
	}
	return sharded, err
}

// VindexColumns returns the columns by which vtgate places or finds the rows of a table, which is quoted.
func (v Vtgate) VindexColumns(ctx context.Context, table string) (columns []string, err error) {
	rows, err := v.show(ctx, "SHOW VSCHEMA VINDEXES ON "+table)
	for _, row := range rows {
		columns = append(columns, strings.Split(row[0], ", ")...)
	}
	return columns, err
}

// show returns the first two columns of a result that has at least two.
func (v Vtgate) show(ctx context.Context, query string) (all [][2]string, err error) {
	rows, err := v.DB.QueryContext(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("cannot read Vitess's VSchema: %w", err)
	}
	defer rows.Close()
	names, _ := rows.Columns() // Scan reports the same failures
	for rows.Next() {
		var row [2]string
		others := slices.Repeat([]any{new(sql.RawBytes)}, max(len(names)-2, 0))
		if err := rows.Scan(append([]any{&row[0], &row[1]}, others...)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Route is what vtgate does with an insert.
type Route struct {
	// Keyspace is where the row goes, after any routing rule of a MoveTables.
	Keyspace string
	Sharded  bool
	// Sequence is the bare name of the sequence that fills a missing key, if the VSchema has one.
	Sequence string
}

var nextValues = regexp.MustCompile("^select next .* values from `?(.+?)`?:")

// Route asks about a table, which is quoted. It inserts nothing.
func (v Vtgate) Route(ctx context.Context, table string) (Route, error) {
	var text []byte
	var plan routePlan
	err := ScanRow(ctx, v.DB, &text, "VEXPLAIN PLAN INSERT INTO "+table+" () VALUES ()")
	if err == nil {
		err = json.Unmarshal(text, &plan)
	}
	if err != nil {
		return Route{}, fmt.Errorf("vtgate has no route to %s (in a sharded keyspace, a table needs a primary "+
			"vindex in the VSchema): %w", table, err)
	}
	for plan.Keyspace.Name == "" && len(plan.Inputs) > 0 { // foreign keys that Vitess manages wrap the insert
		plan = plan.Inputs[len(plan.Inputs)-1]
	}
	route := Route{Keyspace: plan.Keyspace.Name, Sharded: plan.Keyspace.Sharded}
	if m := nextValues.FindStringSubmatch(plan.AutoIncrement); m != nil {
		route.Sequence = m[1]
	}
	return route, nil
}

// routePlan is a part of what VEXPLAIN PLAN prints.
type routePlan struct {
	Keyspace struct {
		Name    string
		Sharded bool
	}
	AutoIncrement string
	Inputs        []routePlan
}

// Holders returns the unsharded keyspaces that hold a table. During a MoveTables only the one counts that has
// the traffic. If some keyspace does not answer, it returns those that it has found along with the error.
func (v Vtgate) Holders(ctx context.Context, table string) (holders []string, failure error) {
	keyspaces, failure := v.Keyspaces(ctx)
	for keyspace, sharded := range keyspaces {
		if sharded {
			continue
		}
		found, err := MySQL.HasTableIn(ctx, v.DB, keyspace, table)
		var route Route
		if found {
			route, err = v.Route(ctx, MySQL.Quote(keyspace, table))
		}
		if err != nil {
			failure = fmt.Errorf("cannot look for %s in the keyspace %s: %w", table, keyspace, err)
		} else if found && !route.Sharded {
			holders = append(holders, route.Keyspace)
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders), failure
}
