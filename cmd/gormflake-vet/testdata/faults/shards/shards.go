package shards

import (
	"context"
	"database/sql"

	"github.com/gormflake/gormflake/snowflake"
	"github.com/gormflake/gormflake/sqlid"
	"gorm.io/gorm"
)

type Parcel struct {
	ID    int64 `gorm:"snowflakeShard:Depot"`
	Depot int64
}

type Pallet struct {
	gorm.Model `gorm:"snowflakeShard:Depot"`
	Depot      int64
}

func Tagged(parcel Parcel, pallet Pallet) {
	_ = int32(parcel.ID) // want `into int32`
	_ = int32(pallet.ID) // want `into int32`
	_ = int32(parcel.ID % 16)
	_ = int32(parcel.Depot)
}

func Drawn(ctx context.Context, gen *snowflake.Generator, depot int64) {
	id, _ := gen.NextFor(ctx, depot)
	_ = int32(id) // want `into int32`
	ids, depots := make([]int64, 1), []int64{depot}
	_ = gen.FillFor(ctx, ids, depots)
	_ = int32(ids[0]) // want `into int32`
	_ = int32(depots[0])
}

func Inserted(ctx context.Context, keys *sqlid.Keys, db *sql.DB, depot int64, insert sqlid.InsertFunc) {
	first, _ := keys.InsertFor(ctx, db, "parcels", depot, nil)
	_ = int32(first) // want `into int32`
	second, _ := keys.InsertWithFor(ctx, db, "parcels", depot, insert)
	_ = int32(second) // want `into int32`
	_ = int32(depot)
}
