package server

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// stays is how long a connection may be in each state.
var stays = [...]time.Duration{
	http.StateNew:    5 * time.Second,  // until its first request's headers are in
	http.StateActive: 20 * time.Second, // outlasts the longest wait for an ID
	http.StateIdle:   2 * time.Minute,  // until the next request's headers are in
}

// patrolEvery is how much later than its time a connection may be closed.
const patrolEvery = time.Second

// watchdog closes the connections that overstay. It stands in for the timeouts of
// http.Server, whose timers cost a twentieth of a request for one ID.
type watchdog struct {
	left sync.Map // by net.Conn, an *atomic.Int64 with the time that it has left
}

// note is an [http.Server.ConnState].
func (d *watchdog) note(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		d.left.Delete(conn)
		return
	}
	left, known := d.left.Load(conn)
	if !known {
		left = new(atomic.Int64)
		defer d.left.Store(conn, left)
	}
	left.(*atomic.Int64).Store(int64(stays[state]))
}

// patrol counts the connections' time down, until stop is closed.
func (d *watchdog) patrol(stop <-chan struct{}) {
	for ticks := time.Tick(patrolEvery); ; {
		select {
		case <-stop:
			return
		case <-ticks:
		}
		for conn, left := range d.left.Range {
			if left.(*atomic.Int64).Add(-int64(patrolEvery)) < 0 {
				d.left.Delete(conn)
				go conn.(net.Conn).Close() // TLS can wait while it says goodbye
			}
		}
	}
}
