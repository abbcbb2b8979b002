//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
	"github.com/gormflake/gormflake/internal/testkv"
)

// serveVariable makes the test binary the command itself.
const serveVariable = "GORMFLAKE_TEST_BE_SERVER"

func init() {
	if os.Getenv(serveVariable) != "" {
		go func() { // a test that dies leaves no server behind
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		main()
	}
}

// service is `gormflake serve` in a process of its own, on a free port.
type service struct {
	*exec.Cmd
	url     string
	printed string // until it listened
}

func startService(t *testing.T, args ...string) *service {
	t.Helper()
	s := &service{Cmd: exec.Command(os.Args[0], append([]string{"serve", "--listen", "0"}, args...)...)}
	s.Env = append(os.Environ(), serveVariable+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	_, err := s.StdinPipe()
	require.NoError(t, err)
	log, err := s.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	t.Cleanup(func() { _ = s.stop(syscall.SIGKILL) })
	for lines := bufio.NewScanner(log); s.url == "" && lines.Scan(); {
		s.printed += lines.Text() + "\n"
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	require.NotEmpty(t, s.url, s.printed)
	var later bytes.Buffer
	copied := make(chan struct{})
	go func() { _, _ = io.Copy(&later, log); close(copied) }()
	t.Cleanup(func() {
		if t.Failed() {
			_ = s.stop(syscall.SIGKILL)
			<-copied
			t.Logf("the server at %s ended with %v, and printed:\n%s%s", s.url, s.ProcessState, s.printed, &later)
		}
	})
	return s
}

func (s *service) stop(signal syscall.Signal) error {
	_ = s.Process.Signal(signal)
	return s.Wait()
}

// get returns the body of a 200, and "" for anything else.
func (s *service) get(path, token string) string {
	request, _ := http.NewRequest(http.MethodGet, s.url+path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func TestServe(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	db.Run(t, "CREATE TABLE leaf_alloc (biz_tag, max_id, step, update_time)",
		"INSERT INTO leaf_alloc VALUES ('orders', 7, 100, 0)")
	t.Setenv(tokenVariable, "secret\n")
	s := startService(t, "--dsn", db.URL, "--layout", "leaf", "--workers", "600")
	assert.Empty(t, s.get("/api/snowflake/get/x", "wrong"))
	assert.Contains(t, s.get("/v1/decode/"+s.get("/api/snowflake/get/x", "secret"), "secret"), `"worker":600`)
	assert.Equal(t, "7", s.get("/api/segment/get/orders", "secret"))
	require.NoError(t, s.stop(syscall.SIGTERM))
	assert.Regexp(t, `\n600 +free `, execute(t, "", "workers", "--dsn", db.URL).stdout)

	t.Run("leases in a Redis that can forget", func(t *testing.T) {
		s := startService(t, "--dsn", "redis://"+testkv.StartRedis(t, "--appendonly", "no").Addr)
		assert.Regexp(t, `^time=\S+ level=WARN .*appendonly is off`, s.printed)
	})
	t.Run("leases in ZooKeeper", func(t *testing.T) {
		s := startService(t, "--dsn", testkv.NewZooKeeper(t).URL(), "--segments", db.URL)
		assert.Equal(t, "107", s.get("/api/segment/get/orders", "secret"))
	})
}

// timeout(1) and other wrappers signal both the process and its group.
func TestASecondSIGTERMDoesNotCutTheDrainShort(t *testing.T) {
	db := testdb.New(t, dialect.SQLite)
	s := startService(t, "--dsn", db.URL)
	address := strings.TrimPrefix(s.url, "http://")
	slow, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer slow.Close()
	fmt.Fprint(slow, "POST /v1/ids HTTP/1.1\r\nHost: ids\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
	answers := bufio.NewReader(slow)
	line, _ := answers.ReadString('\n')
	require.Contains(t, line, " 100 ", "the request is under way")

	require.NoError(t, s.Process.Signal(syscall.SIGTERM))
	require.Eventually(t, func() bool { return s.get("/readyz", "") == "" }, time.Minute, time.Millisecond)
	require.NoError(t, s.Process.Signal(syscall.SIGTERM))
	fmt.Fprint(slow, "0\r\n\r\n")
	rest, _ := io.ReadAll(answers)
	assert.Contains(t, string(rest), `{"ids":["`)
	assert.NoError(t, s.Wait())
}

func TestServeRefusals(t *testing.T) {
	assert.Equal(t, "127.0.0.1:8080", newServeCommand().Flag("listen").DefValue)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	db := testdb.New(t, dialect.SQLite)
	refused := func(status int, message string, args ...string) {
		r := execute(t, "", append([]string{"serve", "--dsn", db.URL, "--listen", "127.0.0.1:0"}, args...)...)
		assert.Equal(t, status, r.status, r.stderr)
		assert.Contains(t, r.stderr, message)
	}
	refused(2, "must be HOST:PORT", "--listen", "localhost")
	refused(2, "must be HOST:PORT", "--listen", "")
	refused(2, `--listen is "99999"`, "--listen", "99999")
	refused(2, "must be a number or a range", "--workers", "9-1")
	refused(1, "choose another address", "--listen", taken.Addr().String())
	refused(1, "out of range", "--workers", "1-5000")
	refused(1, "out of range", "--workers", "5000", "--ordered")
	t.Setenv(tokenVariable, " ")
	refused(2, "set but empty")
	assert.Zero(t, db.Int(t, "SELECT COUNT(*) FROM sqlite_master"), "a refusal writes nothing")
}

func FuzzParseWorkers(f *testing.F) {
	for _, seed := range []string{"3", "0-7", "-1", "1--2", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parseWorkers(text); err == nil {
			require.True(t, 0 <= r.lo && r.lo <= r.hi)
			require.Empty(t, strings.Trim(text, "0123456789+-"))
		}
	})
}
