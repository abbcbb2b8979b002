package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No DSN here is the value of a flag that connects.
func TestAMisplacedDSNShowsNoPassword(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shop.db")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	t.Setenv("GORMFLAKE_DSN", file)
	for _, form := range []string{
		"mysql://app:%s@db/shop", "app:%s@tcp(db)/shop", "app:%s@db", "redis://:%s@db", "redis://%s@db",
		"zk://app:%s@a,b/ids", "jdbc:mysql://db/shop?user=app&password=%s", "host=db password='%s' dbname=shop",
		"Server=db;Pwd=%s", "postgres://app:%s@db",
	} {
		for _, middle := range []string{"", ",", " ", "=", ".", ";|[", `"\`, "@", "://", "?#%", "\t，", "&password="} {
			text := fmt.Sprintf(form, "hunter"+middle+"hunter")
			for _, args := range [][]string{
				{text}, {"help", text}, {"migrate", text}, {"next", text}, {"next", "-d" + text}, {"next", "--" + text},
				{"next", "--workers", text}, {"next", "--dns=" + text}, {"decode", text},
				{"decode", "--layout=" + text, "1"},
				{"migrate", "plan", text}, {"migrate", "status", "--json", text},
				{"migrate", "plan", "--all", "--ref", text},
				{"migrate", "plan", "--all", "--mode", text}, {"migrate", "apply", "--plan", text},
				{"next", "--dsn", "sqlite:" + text}, {"next", "-phunter"}, {"decode", "mysql://app:hunter"},
				{"decode"},
			} {
				r := execute(t, text, args...)
				assert.NotContains(t, r.stdout+r.stderr, "hunter", "%q", args)
			}
		}
	}
}

func TestOtherArgumentsAreNotMasked(t *testing.T) {
	args := []string{
		"migrate", "apply", "--dsn", "mysql://app:s3cret@db/shop",
		"--store=redis://:s3cret@db", "--ref", "trips.boarding_pass=passes",
		"--ref=users.password=passwords", "--pause", "/run/10:00@night/pause", "odd:name@2", "--listen", "[::1]:80",
		"--layout", "twitter,epoch=2020-01-01T00:00:00Z",
	}
	assert.Equal(t, args, maskMisplacedDSNs(args))
}
