package main

import (
	"errors"
	"time"

	bwmarrin "github.com/bwmarrin/snowflake"
	"github.com/google/uuid"
	"github.com/sony/sonyflake"

	"github.com/gormflake/gormflake/bench/internal/harness"
	"github.com/gormflake/gormflake/lease"
	"github.com/gormflake/gormflake/snowflake"
)

func measureGenerators(b *harness.Bench) error {
	wideLayout := snowflake.Default()
	wideLayout.DatacenterBits, wideLayout.MachineBits, wideLayout.SequenceBits = 0, 1, 21
	standard, err1 := snowflake.New(b.Ctx, lease.NewMemory())
	wide, err2 := snowflake.New(b.Ctx, lease.NewMemory(), snowflake.WithLayout(wideLayout))
	standardNode, err3 := bwmarrinNode(10, 12)
	wideNode, err4 := bwmarrinNode(1, 21)
	sony, err5 := sonyflake.New(sonyflake.Settings{MachineID: func() (uint16, error) { return 1, nil }})
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	next, _ := b.NextAndFill("gormflake", standard)
	wideNext, wideFill := b.NextAndFill("gormflake", wide)
	peer := harness.OneByOne("bwmarrin", func() error { standardNode.Generate(); return nil })
	widePeer := harness.OneByOne("bwmarrin", func() error { wideNode.Generate(); return nil })
	sonyflakes := harness.OneByOne("sonyflake", func() error { _, err := sony.NextID(); return err })
	uuids := harness.OneByOne("UUIDv7", func() error { _, err := uuid.NewV7(); return err })
	origin := time.Now()
	clock := harness.OneByOne("a monotonic clock read", func() error { _ = time.Since(origin); return nil })

	idle := func(harness.Contender) (int64, error) { time.Sleep(b.Span / 3); return 0, nil }
	short, long, parallel := harness.ForSpan(b.Span/4, 1), harness.ForSpan(b.Span, 1), harness.ForSpan(b.Span/4, 16)
	return errors.Join(
		// The short run spends the quarter of a second that ours may borrow, so that it does not count.
		b.Compare("Sustained Next, default layout (limit: 4,096,000 IDs/s)", short, long, next, peer, sonyflakes),
		b.Compare("A burst of 100,000 Next calls, default layout", idle, burst, next, peer),
		b.Compare("Next with 21 sequence bits, 1 goroutine", idle, short, wideNext, widePeer, uuids, clock),
		b.Compare("Next with 21 sequence bits, 16 goroutines", idle, parallel, wideNext, widePeer, uuids),
		b.Compare("Fill of 1,000 with 21 sequence bits", idle, short, wideFill, widePeer),
	)
}

// measureShardBits uses the layout that the manual recommends. Its burst fits into the time that may be borrowed.
func measureShardBits(b *harness.Bench) error {
	layout, err := snowflake.ParseLayout("default,worker=8,sequence=10,shard=4")
	if err != nil {
		return err
	}
	gen, err := snowflake.New(b.Ctx, lease.NewMemory(), snowflake.WithLayout(layout))
	if err != nil {
		return err
	}
	b.Cleanup(gen.Close)
	var key int64
	next := harness.OneByOne("Next", func() error { _, err := gen.Next(b.Ctx); return err })
	oneKey := harness.OneByOne("NextFor, one key", func() error { _, err := gen.NextFor(b.Ctx, 42); return err })
	manyKeys := harness.OneByOne("NextFor, many keys", func() error {
		key += 7
		_, err := gen.NextFor(b.Ctx, key)
		return err
	})
	idle := func(harness.Contender) (int64, error) { time.Sleep(300 * time.Millisecond); return 0, nil }
	short, long := harness.ForSpan(b.Span/4, 1), harness.ForSpan(b.Span, 1)
	return errors.Join(
		b.Compare("A burst of 100,000 calls, 4 shard bits", idle, burst, next, oneKey, manyKeys),
		b.Compare("Sustained, 4 shard bits (limit: 1,024,000 IDs/s)", short, long, next, oneKey, manyKeys),
	)
}

func burst(c harness.Contender) (chunks int64, err error) {
	for ; chunks < 100_000/harness.Chunk && err == nil; chunks++ {
		err = c.Draw()
	}
	return chunks, err
}

func bwmarrinNode(nodeBits, stepBits uint8) (*bwmarrin.Node, error) {
	bwmarrin.NodeBits, bwmarrin.StepBits = nodeBits, stepBits // NewNode copies them
	return bwmarrin.NewNode(1)
}
