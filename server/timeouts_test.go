package server_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/lease"
)

// pipes is a listener without sockets, so that the fake clock can run.
type pipes struct {
	net.Listener
	conns chan net.Conn
}

func (p pipes) Close() error { close(p.conns); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestServeClosesSlowConnections(t *testing.T) {
	const request = "GET " + leafRoute + " HTTP/1.1\r\nHost: ids\r\n\r\n"
	const halfHeader = "GET / HTTP/1.1\r\nHo"
	const halfBody = "POST /v1/ids HTTP/1.1\r\nHost: ids\r\nContent-Length: 9\r\n\r\nx"
	for name, c := range map[string]struct {
		answered int // requests, a minute apart
		then     string
		limit    time.Duration
	}{
		"silent":              {0, "", 5 * time.Second},
		"half a header":       {0, halfHeader, 5 * time.Second},
		"half a body":         {0, halfBody, 20 * time.Second},
		"half a later header": {1, halfHeader, 5 * time.Second},
		"reads no answer":     {1, request, 20 * time.Second},
		"idle after a time":   {4, "", 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				s, listener := start(t, lease.NewMemory()), pipes{conns: make(chan net.Conn)}
				ctx, stop := context.WithCancel(t.Context())
				served := make(chan error)
				go func() { served <- s.Serve(ctx, listener) }()
				client, conn := net.Pipe()
				listener.conns <- conn
				for i := range c.answered {
					time.Sleep(time.Duration(min(i, 1)) * time.Minute)
					_, err := io.WriteString(client, request)
					require.NoError(t, err)
					_, err = http.ReadResponse(bufio.NewReader(client), nil) //nolint:bodyclose // it is buffered
					require.NoError(t, err)
				}
				if c.then != "" {
					_, err := io.WriteString(client, c.then)
					require.NoError(t, err)
				}
				if c.then == halfHeader {
					// net/http answers 400 before it closes. A socket would buffer that, and a pipe does not.
					go func() { _, _ = io.Copy(io.Discard, client) }()
				}
				time.Sleep(c.limit - time.Millisecond)
				assert.NoError(t, client.SetDeadline(time.Time{}), "closed early")
				time.Sleep(time.Second + 2*time.Millisecond)
				assert.ErrorIs(t, client.SetDeadline(time.Time{}), io.ErrClosedPipe)
				stop()
				assert.NoError(t, <-served)
			})
		})
	}
}
