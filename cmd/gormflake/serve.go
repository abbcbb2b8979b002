package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormflake/gormflake/server"
	"github.com/gormflake/gormflake/snowflake"
)

const (
	tokenVariable    = "GORMFLAKE_TOKEN"
	segmentsVariable = "GORMFLAKE_SEGMENTS_DSN"
	// gcPercent trades a few megabytes for speed. The heap is so small that, by
	// default, it would be collected every few hundred requests.
	gcPercent = 400
)

type serveFlags struct {
	dsn, listen, segments string
	ordered               bool
	layout                *parsedFlag[snowflake.Layout]
	workers               *parsedFlag[workerRange]
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve --dsn DSN [--listen ADDR]",
		Short: "Hand out IDs over HTTP",
		Long: `Hand out IDs over HTTP, to programs in other languages that write to the same
tables. Any number of servers can share one store.

  /api/snowflake/get/KEY          one ID as a bare decimal, as Leaf answers
  /api/segment/get/KEY            the same, from the tag KEY of leaf_alloc
  /v1/ids?count=N                 up to ` + strconv.Itoa(server.MaxCount) + ` IDs as JSON
  /v1/segments/KEY/ids?count=N    the same, from a tag
  /v1/decode/ID                   an ID's time, worker and sequence
  /healthz  /readyz  /metrics

If ` + tokenVariable + ` is set, requests need "Authorization: Bearer TOKEN".
SIGTERM or Ctrl-C lets the requests under way finish.`,
		Example: `  gormflake serve --dsn mysql://app@db.internal/shop
  curl 127.0.0.1:8080/api/snowflake/get/orders
  gormflake serve --dsn zk://zk1,zk2,zk3/gormflake --ordered --listen :8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dsn, "dsn", "",
		"`DSN` of the store that holds the leases: SQL, redis:// or zk:// (default $"+dsnVariable+")")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080",
		"`ADDR` to listen on: HOST:PORT, or :PORT for every interface")
	flags.StringVar(&f.segments, "segments", "",
		"`DSN` of the database with leaf_alloc (default $"+segmentsVariable+", or else --dsn)")
	f.workers = addWorkersFlag(cmd)
	flags.BoolVar(&f.ordered, "ordered", false,
		"take turns with other ordered servers, so that every snowflake is above all before it")
	f.layout = addLayoutFlag(cmd, "layout of a new ID space (default: the recorded one)")
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	ctx, logger := cmd.Context(), newLogger(cmd)
	text, err := dsnOrEnv(f.dsn)
	if err != nil {
		return err
	}
	options, err := f.options()
	if err != nil {
		return err
	}
	listener, err := listen(f.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	s, err := openStore(ctx, text)
	if err != nil {
		return err
	}
	defer s.Close()
	segments := s.db
	if text := cmp.Or(f.segments, os.Getenv(segmentsVariable)); text != "" {
		segments, _, err = openDatabase(ctx, text)
		if err != nil {
			return err
		}
		defer segments.Close()
	}
	options = append(options, server.WithSegments(segments), server.WithLogger(logger))
	service, err := server.New(ctx, s.Store, options...)
	if err != nil {
		return errors.New(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "server: "), "snowflake: "))
	}
	if os.Getenv(tokenVariable) == "" && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		logger.Warn("gormflake: anyone who can reach this address can draw IDs; set " + tokenVariable +
			" to require a token")
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	logger.Info("gormflake: listening", "url", "http://"+listener.Addr().String(), "store", s.name)
	defer logger.Info("gormflake: stopped")
	return errors.Join(service.Serve(ctx, listener), service.Close())
}

func (f *serveFlags) options() ([]server.Option, error) {
	token, set := os.LookupEnv(tokenVariable)
	if set && strings.TrimSpace(token) == "" {
		return nil, usagef("%s is set but empty: give it a value, or unset it to serve without a token", tokenVariable)
	}
	options := []server.Option{server.WithToken(token)}
	if f.ordered {
		options = append(options, server.WithOrdered())
	}
	if f.layout.value != nil {
		options = append(options, server.WithLayout(*f.layout.value))
	}
	if r := f.workers.value; r != nil {
		options = append(options, server.WithWorkers(r.lo, r.hi))
	}
	return options, nil
}

// listen takes a bare port for one on loopback.
func listen(address string) (net.Listener, error) {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		address = "127.0.0.1:" + address
	}
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, usagef("--listen is %q, and must be HOST:PORT, such as 127.0.0.1:8080", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}
