package rediscore_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func TestProxyThatEnforcesSlots(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		// One node with every slot, which denies being a cluster.
		srv := testserver.Redis(t, options{Args: []string{"--cluster-enabled", "yes", "--cluster-port", freePort(t)}})
		srv.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
		eventually(t, func() error { return errOf(srv.Try("GET", "k")) })
		srv.Do("ACL", "SETUSER", "default", "-cluster")

		s := open(t, srv.DSN(scheme))
		exercise(t, s)
		fill(t, s, 200, store.Record{})
		reader := open(t, srv.DSN(scheme)) // It meets the rule in an MGET first.
		together(t, 200, func(i int) error { return errOf(reader.Get(t.Context(), "k"+strconv.Itoa(i))) })
	})
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestProxyWithoutScanGetsOneKeyAtATime(t *testing.T) {
	t.Parallel()
	front := rewriting(t, testserver.Redis(t, options{}).Addr, func(args []string) string {
		switch name := strings.ToUpper(args[0]); {
		case name == "SCAN", name == "MGET", name == "EVALSHA" && args[2] != "1":
			return "-ERR unsupported command"
		}
		return ""
	})
	s := open(t, "redis://"+front)
	together(t, 200, func(i int) error {
		key := strconv.Itoa(i)
		_, err := s.Create(t.Context(), store.Record{Key: key})
		if err == nil {
			err = increment(t.Context(), s, key)
		}
		return err
	})
}

type logBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func TestManagedServices(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		var args []string
		for _, name := range strings.Fields("CONFIG KEYS FLUSHALL FLUSHDB CLIENT HELLO SCRIPT CLUSTER WAIT ROLE INFO COMMAND SELECT") {
			args = append(args, "--rename-command", name, "")
		}
		var log logBuffer
		s := open(t, testserver.Redis(t, options{Args: args, Password: "secret"}).DSN(scheme), store.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		exercise(t, s)
		report, err := inspect.Of(t.Context(), s)
		must(t, err)
		if !strings.Contains(fmt.Sprint(report.Risks), "not confirmed") || strings.Count(log.String(), "not confirmed") != 1 || len(report.Unknown) == 0 {
			t.Errorf("logouts are weakened silently: report %+v, log %q", report, log.String())
		}
	})
}

// minimalACL is the rule in docs/redis.md.
const minimalACL = "~session:* +get +mget +scan +evalsha +eval +getrange +setrange +append +exists +set +del +zadd +zrem +zscore +zrangebyscore +time +ping +select +info +role +wait +asking +cluster|slots +cluster|nodes"

func TestMinimalACL(t *testing.T) {
	t.Parallel()
	opts := options{Flavor: testserver.Redis7, User: "app", Password: "secret", NoReplicas: true, FailAfter: steady}
	srv, c := testserver.Redis(t, opts), testserver.RedisCluster(t, opts)
	servers := append(c.Nodes(), srv)
	for _, node := range servers {
		node.Do(strings.Fields("ACL SETUSER app resetkeys resetchannels -@all " + minimalACL)...)
	}
	for _, s := range append(openBoth(t, srv.DSN), openBoth(t, c.DSN)...) {
		exercise(t, s)
	}
	for _, node := range servers {
		for _, entry := range node.Do("ACL", "LOG").Array {
			t.Errorf("%s was refused", entry.Field("object"))
		}
	}
}
