package zklease

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/gormflake/gormflake/internal/await"
	"github.com/gormflake/gormflake/internal/leasejson"
	"github.com/gormflake/gormflake/lease"
)

// persistent is the mode of a node that outlives its session.
const persistent = 0

const (
	spaceNode   = "/space"
	workersNode = "/workers"
	clockNode   = "/clock"
	anyVersion  = -1
	// readers is how many reads of a listing are in flight at once.
	readers = 32
)

var _ lease.Store = (*Store)(nil)

// call runs f on the path of a node below the root, until ctx ends.
func call[T any](ctx context.Context, s *Store, node string, f func(path string) (T, error)) (T, error) {
	value, err := await.Call(ctx, func() (T, error) { return f(s.root + node) })
	switch {
	case err == nil || errors.Is(err, lease.ErrConflict):
	case s.closed.Load():
		err = lease.ErrClosed
	case errors.Is(err, zk.ErrNoAuth):
		err = fmt.Errorf("zklease: %s: %w; give the user and password that its ACL names", s.root+node, err)
	default:
		err = fmt.Errorf("zklease: %s: %w", s.root+node, err)
	}
	return value, err
}

// Now implements [lease.Store].
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return call(ctx, s, clockNode, func(node string) (time.Time, error) {
		switch stat, err := s.conn.Set(node, nil, anyVersion); {
		case errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNoAuth):
			return time.Now().Round(0), nil
		case err != nil:
			return time.Time{}, err
		default:
			return time.UnixMilli(stat.Mtime), nil
		}
	})
}

// read returns a node's latest data, which is nil only if there is no node.
func (s *Store) read(node string) (data []byte, version int32, err error) {
	if _, err := s.conn.Sync(node); err != nil {
		return nil, 0, err
	}
	switch data, stat, err := s.conn.Get(node); {
	case errors.Is(err, zk.ErrNoNode):
		return nil, 0, nil
	case err != nil:
		return nil, 0, err
	default:
		return append([]byte{}, data...), stat.Version, nil
	}
}

func get[T lease.Worker | lease.Space](ctx context.Context, s *Store, node string, absent T) (T, error) {
	return call(ctx, s, node, func(node string) (T, error) {
		data, _, err := s.read(node)
		if err != nil {
			return absent, err
		}
		return leasejson.Decode(data, absent)
	})
}

// Workers implements [lease.Store].
func (s *Store) Workers(ctx context.Context) ([]lease.Worker, error) {
	return call(ctx, s, workersNode, func(node string) ([]lease.Worker, error) {
		if _, err := s.conn.Sync(node); err != nil {
			return nil, err
		}
		names, _, err := s.conn.Children(node)
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, err
		}
		values := make([][]byte, len(names))
		var group errgroup.Group
		group.SetLimit(readers)
		for i, name := range names {
			group.Go(func() error {
				data, _, err := s.conn.Get(node + "/" + name)
				values[i] = append([]byte{}, data...)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		return leasejson.Workers(values)
	})
}

func workerNode(id int) string { return workersNode + "/" + strconv.Itoa(id) }

// Worker implements [lease.Store].
func (s *Store) Worker(ctx context.Context, id int) (lease.Worker, error) {
	return get(ctx, s, workerNode(id), lease.Worker{ID: id})
}

// Space implements [lease.Store].
func (s *Store) Space(ctx context.Context) (lease.Space, error) {
	return get(ctx, s, spaceNode, lease.Space{})
}

// SwapWorker implements [lease.Store].
func (s *Store) SwapWorker(ctx context.Context, old int64, next lease.Worker) error {
	return s.swap(ctx, workerNode(next.ID), old, leasejson.Encode(next))
}

// SwapSpace implements [lease.Store].
func (s *Store) SwapSpace(ctx context.Context, old int64, next lease.Space) error {
	return s.swap(ctx, spaceNode, old, leasejson.Encode(next))
}

func (s *Store) swap(ctx context.Context, node string, old int64, data []byte) error {
	_, err := call(ctx, s, node, func(node string) (_ struct{}, err error) {
		if old == 0 {
			err = s.create(node, data)
		} else {
			err = s.replace(node, old, data)
		}
		if errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrBadVersion) {
			err = lease.ErrConflict
		}
		return struct{}{}, err
	})
	return err
}

// replace compares the record's version, and has ZooKeeper compare the node's.
func (s *Store) replace(node string, old int64, next []byte) error {
	data, nodeVersion, err := s.read(node)
	if err != nil {
		return err
	}
	if data == nil {
		return lease.ErrConflict
	}
	switch version, err := leasejson.Version(data); {
	case err != nil:
		return err
	case version != old:
		return lease.ErrConflict
	case nodeVersion == anyVersion:
		return errors.New("the node's version has wrapped around, so it cannot be compared: " +
			"move the ID space to another root")
	}
	_, err = s.conn.Set(node, next, nodeVersion)
	return err
}

func (s *Store) create(node string, data []byte) error {
	for _, needed := range []string{clockNode, workersNode} {
		if err := s.ensure(s.root + needed); err != nil {
			return err
		}
	}
	_, err := s.conn.Create(node, data, persistent, s.acl)
	return err
}

// ensure creates an empty node and its ancestors. It looks first, because
// creating needs a permission even where the node exists.
func (s *Store) ensure(node string) error {
	if found, _, err := s.conn.Exists(node); found || err != nil {
		return err
	}
	if err := s.ensure(path.Dir(node)); err != nil {
		return err
	}
	if _, err := s.conn.Create(node, nil, persistent, s.acl); !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	return nil
}
