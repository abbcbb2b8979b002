package main

import (
	"context"
	"database/sql"
	"io"
	"strings"

	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/lease/sqllease"
)

const maxStoreDSN = 8192

// openDatabase connects, and returns a name that holds no password.
func openDatabase(ctx context.Context, text string) (db *sql.DB, name string, err error) {
	target, err := dsn.Parse(text)
	if err != nil {
		return nil, "", err
	}
	db, err = target.Open(ctx)
	return db, target.Name, err
}

// store is an open lease store.
type store struct {
	lease.Store
	io.Closer
	name string
	db   *sql.DB // nil for Redis and ZooKeeper
}

// openStore connects to the lease store that a flag names, or else the environment.
func openStore(ctx context.Context, flag string) (*store, error) {
	text, err := dsnOrEnv(flag)
	if err != nil {
		return nil, err
	}
	// A text that is too long goes on to dsn.Parse, which refuses it.
	if m := remoteScheme.FindStringSubmatch(dsn.Clean(text)); m != nil && len(text) <= maxStoreDSN {
		if scheme := strings.ToLower(m[1]); strings.HasPrefix(scheme, "redis") {
			return openRedis(ctx, scheme, m[2])
		}
		return openZooKeeper(ctx, m[2])
	}
	db, name, err := openDatabase(ctx, text)
	if err != nil {
		return nil, err
	}
	leases, err := sqllease.New(ctx, db)
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return &store{Store: leases, name: name, Closer: db, db: db}, nil
}
