//go:build unix

package sqllease

import (
	"os"
	"syscall"
)

// shareAccess gives a new side file the main file's mode and owner, as far as
// we may, so that a migration run by root does not lock the application out.
func shareAccess(main, side string) {
	info, err := os.Stat(main)
	if err != nil {
		return
	}
	_ = os.Chmod(side, info.Mode().Perm())
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = os.Chown(side, int(stat.Uid), int(stat.Gid))
	}
}
