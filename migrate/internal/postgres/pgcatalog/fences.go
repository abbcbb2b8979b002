package pgcatalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/engine"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

const (
	// KeyFunction is the default of a fenced key. It takes the key's sequence.
	KeyFunction = dialect.KeyFunction
	// ClosedIncrement makes every nextval overflow, wherever setval has put the sequence.
	ClosedIncrement = "9223372036854775807"
	// PlainOptions stand in for a sequence's options where those are lost.
	PlainOptions = "START WITH 1 INCREMENT BY 1 MINVALUE 1 CACHE 1"
	// FencesTable has a row for each fenced column, with its counter as it was before.
	FencesTable = "gormflake_fences"
	// StaleFence is the condition on its rows whose table or sequence has been dropped.
	StaleFence = "(SELECT count(*) FROM pg_catalog.pg_class WHERE oid IN (relation, sequence)) < 2"
	// FencesColumns defines that table. A regclass follows a rename, and is dumped as a name.
	FencesColumns = "(relation regclass, key name, sequence regclass NOT NULL, counter text NOT NULL, " +
		"options text NOT NULL, next bigint NOT NULL, finished boolean NOT NULL DEFAULT false, " +
		"PRIMARY KEY (relation, key))"
)

// Sequence is a sequence with the columns that it fills. A fence closes it for all of them at once.
type Sequence struct {
	Name string
	// Options are those from before any fence, without the type and MAXVALUE.
	Options string
	// Recorded means that FencesTable knows it, and that Next is where the fence stopped it.
	Recorded bool
	Next     int64
	// Closed means that nextval fails, and that KeyFunction may set it.
	Closed bool
	Users  []*User
}

// User is a column that a sequence fills, or did until a fence was damaged or finished.
type User struct {
	*schema.Column
	// Before is its counter before any fence. It is nil for a partition that had none.
	Before *schema.Counter
	// Recorded means that it has a row in FencesTable, and Switched that its default is KeyFunction.
	Recorded, Switched, Finished bool
	// Identity means that it is an identity column now.
	Identity bool
}

// User returns the sequence's use by a column, or nil.
func (s *Sequence) User(c *schema.Column) *User {
	if i := slices.IndexFunc(s.Users, func(u *User) bool { return u.FullName() == c.FullName() }); i >= 0 {
		return s.Users[i]
	}
	return nil
}

// Original returns the user whose identity the sequence was before any fence, or nil.
func (s *Sequence) Original() *User {
	if i := slices.IndexFunc(s.Users, func(u *User) bool { return u.Before != nil && u.Before.Default == "" }); i >= 0 {
		return s.Users[i]
	}
	return nil
}

// use notes that a sequence fills a column.
func (r *reader) use(c *schema.Column, options string) {
	s := r.sequence(c.Counter.Name)
	u := &User{Column: c, Before: c.Counter, Identity: c.Counter.Default == ""}
	u.Switched = strings.Contains(c.Counter.Default, "."+KeyFunction+"(")
	s.Options, s.Users = options, append(s.Users, u)
	if u.Switched { // a new partition has no record, and nor has any table in a dump without data
		c.Table.Fenced, c.Counter.Default, c.Counter.Next = true, "nextval("+regclass(s.Name)+")", 1
	}
	if strings.Contains(options, "INCREMENT BY "+ClosedIncrement) {
		s.Options = PlainOptions
	}
}

func (r *reader) sequence(name string) *Sequence {
	if r.Sequences[name] == nil {
		r.Sequences[name] = &Sequence{Name: name}
	}
	return r.Sequences[name]
}

// regclass spells a name as the server does in a default.
func regclass(name string) string { return "'" + strings.ReplaceAll(name, "'", "''") + "'::regclass" }

// fences gives each fenced column the counter that it had before.
func (r *reader) fences(ctx context.Context) error {
	table := dialect.Postgres.Quote(r.Schema, FencesTable)
	var exists bool
	err := r.tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = $2)`,
		r.Schema, FencesTable).Scan(&exists)
	if err != nil || !exists {
		return err
	}
	err = r.tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM "+table+" WHERE "+StaleFence+")").Scan(&r.staleFences)
	if err != nil {
		return err
	}
	var oid int64
	var key, counter string
	var finished bool
	var row Sequence
	var damage error
	err = engine.Query(ctx, r.tx, `SELECT relation::oid::int8, key, counter, finished, sequence::text, options, next,
			seqincrement = `+ClosedIncrement+` AND seqmin = 1 AND NOT seqcycle
			AND CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
				THEN pg_sequence_last_value(seqrelid) IS NOT NULL ELSE true END
			AND EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure($1)
				AND has_sequence_privilege(proowner, seqrelid, 'UPDATE'))
		FROM `+table+` JOIN pg_sequence ON seqrelid = sequence ORDER BY relation::text, key`,
		[]any{&oid, &key, &counter, &finished, &row.Name, &row.Options, &row.Next, &row.Closed}, func() {
			before := new(schema.Counter)
			damage = errors.Join(damage, json.Unmarshal([]byte(counter), before))
			if t := r.byOID[oid]; t != nil && t.Column(key) != nil {
				r.recall(t.Column(key), before, row, finished)
			}
		}, dialect.Postgres.Quote(r.Schema, KeyFunction)+"(regclass)")
	if damage != nil {
		return fmt.Errorf("a row of %s is damaged: %w", table, damage)
	}
	for _, s := range r.Sequences {
		for _, u := range s.Users {
			if u.Switched && !u.Recorded && u.Inherited && s.Original() != nil {
				u.Before, u.Counter, u.Table.Fenced = nil, nil, false
			}
		}
	}
	return err
}

// recall applies a row of FencesTable, unless the column has been given another sequence since.
func (r *reader) recall(c *schema.Column, before *schema.Counter, row Sequence, finished bool) {
	if c.Counter != nil && c.Counter.Name != row.Name {
		return
	}
	before.Default = strings.ReplaceAll(before.Default, regclass(before.Name), regclass(row.Name))
	before.Name, before.Next = row.Name, row.Next
	s := r.sequence(row.Name)
	s.Recorded, s.Options, s.Next, s.Closed = true, row.Options, row.Next, row.Closed
	u := s.User(c)
	if u == nil {
		u = &User{Column: c, Finished: finished}
		s.Users = append(s.Users, u)
	}
	u.Recorded, u.Before = true, before
	if !u.Finished {
		c.Table.Fenced, c.Counter = true, before
	}
}
