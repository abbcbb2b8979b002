package dialect

import (
	"context"
	"fmt"
	"strings"
)

// A table is a sequence to Vitess while its comment holds sequenceMark. Taking that out is the fence: one
// tablet serves the sequence, so from that instant every insert without a key fails, through every vtgate.
// The rest of the comment is the stage, since a sharded keyspace has no journal.
const sequenceMark, stageMark = "vitess_sequence", "gormflake:"

// VitessSequence is the table behind a sequence.
type VitessSequence struct {
	Keyspace, Table string
	// Open means that it gives keys.
	Open bool
	// Stage is what a migration has noted, or "".
	Stage string

	remark string // the user's part of the comment
}

func (s VitessSequence) String() string { return s.Keyspace + "." + s.Table }

// SQL returns the quoted name.
func (s VitessSequence) SQL() string { return MySQL.Quote(s.Keyspace, s.Table) }

// Sequence finds the sequence that a [Route] names. It returns nil if its table is gone.
func (v Vtgate) Sequence(ctx context.Context, name string) (*VitessSequence, error) {
	holders, err := v.Holders(ctx, name)
	switch {
	case len(holders) == 0:
		return nil, err
	case len(holders) > 1:
		return nil, fmt.Errorf("the keyspaces %s each have a table %s, and vtgate does not tell which is the "+
			"sequence: rename or drop the one that is not", strings.Join(holders, " and "), name)
	}
	return v.Reread(ctx, VitessSequence{Keyspace: holders[0], Table: name})
}

// Reread returns a sequence as it is now.
func (v Vtgate) Reread(ctx context.Context, s VitessSequence) (*VitessSequence, error) {
	var comment string
	err := ScanRow(ctx, v.DB, &comment, "SELECT table_comment FROM information_schema.tables "+
		"WHERE table_schema = ? AND table_name = ?", s.Keyspace, s.Table)
	if err != nil {
		return nil, fmt.Errorf("cannot read the sequence %s: %w", s, err)
	}
	s.Open = strings.Contains(comment, sequenceMark)
	s.remark, s.Stage, _ = strings.Cut(strings.ReplaceAll(comment, sequenceMark, ""), stageMark)
	s.remark, s.Stage = strings.TrimSpace(s.remark), strings.TrimSpace(s.Stage)
	return &s, nil
}

// Alter returns the statement that gives the sequence's table its Open and Stage.
func (s VitessSequence) Alter() string {
	comment := s.remark
	if s.Open {
		comment = sequenceMark + " " + comment
	}
	if s.Stage != "" {
		comment = strings.TrimSpace(comment) + " " + stageMark + s.Stage
	}
	comment = strings.NewReplacer("'", "''", `\`, `\\`).Replace(strings.TrimSpace(comment))
	return "ALTER TABLE " + s.SQL() + " COMMENT = '" + comment + "'"
}

// Draw takes n consecutive keys, and returns the first. That is 0 if the sequence is closed.
// It is no part of the caller's transaction.
func (v Vtgate) Draw(ctx context.Context, s VitessSequence, n int) (first int64, err error) {
	err = ScanRow(ctx, v.DB, &first, fmt.Sprintf("SELECT NEXT %d VALUES FROM %s", n, s.SQL()))
	if err != nil && strings.Contains(err.Error(), " is not a sequence") { // Vitess has no code for it
		return 0, nil
	}
	return first, err
}
