package writers

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/dialect"
)

// patience is how long a healthy process may take to answer.
const patience = 2 * pollEvery

// Answers is what the processes say that they have inserted.
type Answers struct {
	// Workers are the worker numbers of the processes that answered.
	Workers map[int]bool

	ids     map[string]map[int64]bool
	unknown map[string]int
}

// Unclaimed returns how many of a table's rows, given by their keys, no process can have inserted.
func (a Answers) Unclaimed(table string, keys []int64) int {
	n := -a.unknown[tableKey(table)]
	for _, id := range keys {
		if !a.ids[tableKey(table)][id] {
			n++
		}
	}
	return max(n, 0)
}

// Ask puts a question in each database, and gathers answers until they are enough
// or every healthy process has had time. After an error, the answers are incomplete.
func Ask(ctx context.Context, databases []*sql.DB, enough func(Answers) bool) (Answers, error) {
	questions := map[*board]int64{}
	for _, db := range databases {
		b, err := openBoard(ctx, db, false)
		defer b.close()
		if b != nil && err == nil {
			questions[b], err = b.ask(ctx)
		}
		if err != nil {
			return Answers{}, fmt.Errorf("cannot write to %s: %w", Table, err)
		}
	}
	for deadline := time.Now().Add(patience); ; {
		a := Answers{Workers: map[int]bool{}, ids: map[string]map[int64]bool{}, unknown: map[string]int{}}
		for b, question := range questions {
			if err := b.Read(ctx, func(q dialect.Querier) error { return a.read(ctx, q, b, question) }); err != nil {
				return a, fmt.Errorf("cannot read %s: %w", Table, err)
			}
		}
		if enough(a) || time.Now().After(deadline) {
			return a, nil
		}
		if err := await.Sleep(ctx, pollEvery/10); err != nil {
			return a, err
		}
	}
}

// ask also removes old answers, but not those that another asker may still be reading.
func (b *board) ask(ctx context.Context) (question int64, err error) {
	question, err = b.question(ctx)
	if err == nil {
		err = b.put(ctx, "", 0, question+1, "")
	}
	if err == nil {
		_, _ = b.Write(ctx, fmt.Sprintf("DELETE FROM %s WHERE question < %d", b.name(), question-1)) // they can wait
	}
	return question + 1, err
}

func (a Answers) read(ctx context.Context, q dialect.Querier, b *board, question int64) error {
	query := fmt.Sprintf("SELECT worker, question, detail FROM %s WHERE process <> '' AND question >= %d",
		b.name(), question-1) // a process that closed just now has answered the question of any other asker
	rows, err := q.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var worker int
		var answered int64
		var detail []byte
		var tables map[string]inserts
		err := rows.Scan(&worker, &answered, &detail)
		if err == nil {
			err = json.Unmarshal(detail, &tables)
		}
		if err != nil {
			return err
		}
		for table, in := range tables {
			if a.ids[table] == nil {
				a.ids[table] = map[int64]bool{}
			}
			for _, id := range in.IDs {
				a.ids[table][id] = true
			}
			if answered >= question {
				a.unknown[table] += in.Unknown
			}
		}
		a.Workers[worker] = a.Workers[worker] || answered >= question
	}
	return rows.Err()
}
