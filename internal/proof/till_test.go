//go:build unix

package proof

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"gorm.io/gorm"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/sqlid"
)

// till is a writer's connection to one shard.
type till struct {
	shard  int
	engine dialect.Engine
	pool   *sql.DB
	db     *gorm.DB
	keys   *sqlid.Keys
	notes  int
}

// note begins with the process's ID, so that a row without a receipt can be traced to a kill.
func (t *till) note() string {
	t.notes++
	return fmt.Sprint(os.Getpid(), " ", t.shard, " ", t.notes)
}

func (t *till) newSale(items int) *sale {
	s := &sale{Note: t.note()}
	for range items {
		s.Items = append(s.Items, item{Note: t.note()})
	}
	return s
}

func (t *till) receipts(err error, sales ...*sale) ([]receipt, error) {
	var all []receipt
	for _, s := range sales {
		all = append(all, receipt{t.shard, "sales", s.Note, int64(s.ID), 0, &s.hooks})
		for _, i := range s.Items {
			all = append(all, receipt{t.shard, "items", i.Note, int64(i.ID), int64(s.ID), &i.hooks})
		}
	}
	return all, err
}

func (t *till) sellOne() ([]receipt, error) {
	s := t.newSale(0)
	return t.receipts(t.db.Session(&gorm.Session{SkipDefaultTransaction: rand.IntN(2) == 0}).Create(s).Error, s)
}

func (t *till) sellBatch() ([]receipt, error) {
	batch := []*sale{t.newSale(0), t.newSale(1), t.newSale(0)}
	return t.receipts(t.db.Create(batch).Error, batch...)
}

func (t *till) sellWithItems() ([]receipt, error) {
	s := t.newSale(2)
	return t.receipts(t.db.Create(s).Error, s)
}

// sellSlowly holds one table while the migration asks for it, and then needs the other.
func (t *till) sellSlowly() ([]receipt, error) {
	first, second := t.newSale(0), t.newSale(1)
	return t.receipts(t.db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(first).Error; err != nil {
			return err
		}
		time.Sleep(rand.N(30 * time.Millisecond))
		return tx.Create(second).Error
	}), first, second)
}

// straggle inserts in a transaction whose snapshot is older than the switch.
func (t *till) straggle(stop <-chan struct{}) ([]receipt, error) {
	s := t.newSale(1)
	return t.receipts(t.db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec(switchOn[t.engine].takeSnapshot).Error; err != nil {
			return err
		}
		if err := report(nil, nil); err != nil {
			return err
		}
		<-stop
		return tx.Create(s).Error
	}, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}), s)
}

func (t *till) announce() ([]receipt, error) {
	e := event{Note: t.note()}
	err := t.db.Create(&e).Error
	return []receipt{{t.shard, "events", e.Note, int64(e.ID), 0, &e.hooks}}, err
}

func (t *till) sellWithoutGORM() ([]receipt, error) { return t.sellOn(t.pool) }

func (t *till) sellWithoutGORMInATransaction() ([]receipt, error) {
	tx, err := t.pool.Begin()
	if err != nil {
		return nil, err
	}
	receipts, err := t.sellOn(tx)
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return receipts, tx.Commit()
}

func (t *till) sellOn(q sqlid.Querier) (_ []receipt, err error) {
	s, i := t.blankReceipts()
	s.ID, err = t.keys.Insert(context.Background(), q, s.Table, sqlid.Row{"note": s.Note})
	if i.SaleID = s.ID; err == nil {
		i.ID, err = t.keys.Insert(context.Background(), q, i.Table, sqlid.Row{"note": i.Note, "sale_id": i.SaleID})
	}
	return []receipt{s, i}, err
}

func (t *till) blankReceipts() (ofSale, ofItem receipt) {
	return receipt{Shard: t.shard, Table: "sales", Note: t.note()},
		receipt{Shard: t.shard, Table: "items", Note: t.note()}
}

func (t *till) sellTheOldWay() ([]receipt, error) {
	s, i := t.blankReceipts()
	err := t.insertTheOldWay(&s, "sales (note) VALUES (?)", s.Note)
	if i.SaleID = s.ID; err == nil {
		err = t.insertTheOldWay(&i, "items (note, sale_id) VALUES (?, ?)", i.Note, i.SaleID)
	}
	return []receipt{s, i}, err
}

func (t *till) insertTheOldWay(r *receipt, into string, args ...any) error {
	if t.engine.UsesSequences() {
		return t.pool.QueryRow(t.engine.Bind("INSERT INTO "+into+" RETURNING id"), args...).Scan(&r.ID)
	}
	result, err := t.pool.Exec("INSERT INTO "+into, args...)
	if err == nil {
		r.ID, err = result.LastInsertId()
	}
	return err
}
