package gormflake

import "sync"

// cache is a typed map for entries that are read often and never change.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
}

// get returns the zero value for a missing key.
func (c *cache[K, V]) get(key K) V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[key]
}

// add keeps an earlier entry, and reports whether there was none.
func (c *cache[K, V]) add(key K, value V) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.entries[key]; ok {
		return false
	}
	if c.entries == nil {
		c.entries = map[K]V{}
	}
	c.entries[key] = value
	return true
}
