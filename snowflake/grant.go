package snowflake

import "time"

// This file is the issuer as the keeper sees it.

// wanted returns the ceiling to ask for, if the grant will start at from. It
// covers the time until well after the next renewal, and then the reserve.
func (s *issuer) wanted(from int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.layout
	byTime := l.tickAt(s.clock.now().Add(leadTime).UnixMilli()) + 1
	byUse := max(l.tickFrom(from), s.lastTick()+1, l.tickOf(s.floor)+1) + s.borrow
	return l.millis(min(max(byTime, byUse), l.endTick()) + s.reserve)
}

// grant replaces the current grant with the ticks that start in [from, to).
func (s *issuer) grant(worker int, from, to int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.worker, s.to, s.renewed = worker, s.layout.tickFrom(to), time.Now()
	s.startAt(max(s.layout.tickFrom(from), s.lastTick()+1))
}

// prolong moves the end of the current grant.
func (s *issuer) prolong(to int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to, s.renewed = s.layout.tickFrom(to), time.Now()
	s.until.Store(0)
}

// raiseFloor asks for a renewal at once if the floor has cut into the reserve.
func (s *issuer) raiseFloor(floor int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if floor <= s.floor {
		return
	}
	s.floor = floor
	if s.startAt(s.from); s.reserveLeft() < s.reserve {
		select {
		case s.hungry <- struct{}{}:
		default:
		}
	}
}

// startAt gives up the ticks below the given one, and those up to the floor.
func (s *issuer) startAt(tick int64) {
	s.from = max(tick, s.layout.tickOf(s.floor)+1)
	s.lead = max(s.lead, s.from-s.layout.tickAt(s.clock.now().UnixMilli()))
	s.until.Store(0)
}

// reserveLeft counts the untouched ticks of the reserve. The caller holds mu.
func (s *issuer) reserveLeft() int64 {
	return max(min(s.to, s.layout.endTick())-max(s.to-s.reserve, s.from, s.lastTick()+1), 0)
}

// low reports whether half the reserve is gone. At the layout's full rate the
// other half still outlasts a renewal period.
func (s *issuer) low() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reserveLeft()*2 < s.reserve
}

// follow passes a time to the clock, and returns the clock's own.
func (s *issuer) follow(t time.Time) (now time.Time, followed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	followed = s.clock.follow(t)
	s.until.Store(0)
	return s.clock.now(), followed
}

// report records how a renewal ended, and returns how the one before did.
func (s *issuer) report(err error) (previous error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.failure = s.failure, err
	if err != nil {
		s.failures++
	}
	return previous
}

// reach notes a ceiling, and returns the floor and the time up to which
// generators of this space may have issued.
func (s *issuer) reach(ceiling int64) (floor, millis int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.horizon = max(s.horizon, ceiling)
	return s.floor, max(s.horizon, s.clock.now().Add(leadTime+reserveTime).UnixMilli())
}
