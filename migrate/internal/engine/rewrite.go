package engine

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Rewriter is the part of an Engine that changes keys together with their references.
type Rewriter interface {
	// Traits reads what an update of the table's rows has to reckon with.
	Traits(ctx context.Context, t *schema.Table) (Traits, error)
	// Rewrite calls f in a transaction that waits only briefly for a lock, and in which f may call Update.
	Rewrite(ctx context.Context, f func(tx *sql.Tx) error) error
	// Update makes the updates, which come parents first, as one: no foreign key refuses them or acts on them.
	// Another session cannot add a child to an old key meanwhile. The caller must leave no child behind.
	Update(ctx context.Context, tx *sql.Tx, updates []Update) error
}

// Update is the clauses of an UPDATE, as SQL.
type Update struct {
	Table      *schema.Table
	Set, Where string
}

// SQL returns the statement, for a table that is given as SQL.
func (u Update) SQL(table string) string {
	return "UPDATE " + table + " SET " + u.Set + " WHERE " + u.Where
}

// Trait is a fact about a table, or about one of its columns or triggers.
type Trait string

// The traits.
const (
	Indexed       Trait = "indexed"   // the column comes first in an index
	Generated     Trait = "generated" // the column cannot be set
	Stamped       Trait = "stamped"   // the column changes with each update that does not set it
	Fires         Trait = "fires"     // the trigger or rule acts on an update
	Versioned     Trait = "versioned" // the table keeps each row's history
	NoTransaction Trait = "no transaction"
)

// Traits lists, for each trait, the names of what has it.
type Traits map[Trait][]string

// ReadTraits runs queries that each select traits and names.
func ReadTraits(ctx context.Context, q dialect.Querier, queries ...string) (Traits, error) {
	traits := Traits{}
	var trait Trait
	var name string
	for _, query := range queries {
		err := Query(ctx, q, query, []any{&trait, &name}, func() { traits[trait] = append(traits[trait], name) })
		if err != nil {
			return nil, err
		}
	}
	return traits, nil
}
