//go:build !unix

package sqllease

// shareAccess has nothing to do where new files inherit their folder's access.
func shareAccess(_, _ string) {}
