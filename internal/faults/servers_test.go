//go:build linux || darwin

package faults

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// password is what the checker looks for, on the servers that let us choose one.
const password = "fault-harness-password"

// A server is what one backend runs on, and the ways to break it.
type server struct {
	dsn, password string
	exclusive     bool   // it serves one process
	path          string // of an embedded store's file

	nodes    []*testserver.Server      // those that hold data
	redis    []*testserver.RedisServer // the same, if they speak its protocol
	cluster  *testserver.Cluster
	sentinel *testserver.SentinelSet

	durable   bool // it keeps what it acknowledged through a kill -9
	forgetful bool // it keeps nothing through a restart
}

type backend struct {
	name  string
	start func(*testing.T) *server
}

// A redisClient is one of the two clients, and the server that it is run on.
type redisClient struct {
	scheme string
	flavor testserver.Flavor
}

var (
	valkeyGo     = redisClient{"valkey", testserver.Valkey}
	goRedis      = redisClient{"redis", testserver.Redis8}
	redisClients = []redisClient{valkeyGo, goRedis}
)

// steady keeps a busy machine from causing a failover that nobody asked for.
const steady = 5 * time.Minute

func backends() []backend {
	all := []backend{
		// Those that are slow to start come first.
		{"mysql", func(t *testing.T) *server { return sqlServer(testserver.MySQL(t, testserver.SQLOptions{}), true) }},
		{"postgres", func(t *testing.T) *server { return sqlServer(testserver.Postgres(t, testserver.SQLOptions{}), true) }},
		{"valkey-cluster", func(t *testing.T) *server { return valkeyGo.cluster(t, steady) }},
		{"redis-cluster", func(t *testing.T) *server { return goRedis.cluster(t, steady) }},
		{"valkey-sentinel", func(t *testing.T) *server { return valkeyGo.sentinel(t, steady) }},
		{"redis-sentinel", func(t *testing.T) *server { return goRedis.sentinel(t, steady) }},
		{"valkey", func(t *testing.T) *server { return valkeyGo.standalone(t) }},
		{"redis", func(t *testing.T) *server {
			s := redisClient{"redis", testserver.Redis7}.standalone(t, "--appendonly", "yes")
			s.durable = true
			return s
		}},
		{"memcache", func(t *testing.T) *server { return memcached(t) }},
		{"bolt", func(t *testing.T) *server { return embedded("bolt", t.TempDir()) }},
		{"sqlite", func(t *testing.T) *server { return embedded("sqlite", t.TempDir()) }},
	}
	if soak {
		all = append(all,
			backend{"mariadb", func(t *testing.T) *server { return sqlServer(testserver.MariaDB(t, testserver.SQLOptions{}), true) }},
			backend{"h2", startH2})
	}
	return all
}

func sqlServer(s *testserver.SQLServer, durable bool) *server {
	return &server{dsn: s.DSN(), password: s.Password, nodes: []*testserver.Server{s.Server}, durable: durable}
}

// startH2 makes the first connection, which makes the database and may take a
// cold Java longer than the default timeout.
func startH2(t *testing.T) *server {
	s := sqlServer(testserver.H2(t), false)
	first, err := store.Open(t.Context(), with(s.dsn, "timeout=60&read_timeout=60"))
	must(t, err)
	must(t, first.Close())
	return s
}

func memcached(t *testing.T, args ...string) *server {
	s := testserver.Memcached(t, testserver.MemcachedOptions{User: "app", Password: password, Args: args})
	return &server{dsn: s.DSN(), password: password, nodes: []*testserver.Server{s.Server}, forgetful: true}
}

var embeddedSchemes = []string{"bolt", "sqlite"}

func embedded(scheme, dir string) *server {
	path := filepath.Join(dir, "sessions.db")
	return &server{dsn: scheme + ":" + path, path: path, exclusive: scheme == "bolt"}
}

func (c redisClient) options(failAfter time.Duration) testserver.RedisOptions {
	return testserver.RedisOptions{Flavor: c.flavor, Password: password, SentinelPassword: password + "-2", FailAfter: failAfter}
}

func (c redisClient) standalone(t *testing.T, args ...string) *server {
	s := testserver.Redis(t, testserver.RedisOptions{Flavor: c.flavor, Password: password, Args: args})
	return redisServer(s.DSN(c.scheme), s)
}

func (c redisClient) cluster(t *testing.T, failAfter time.Duration) *server {
	opts := c.options(failAfter)
	opts.Args = []string{"--cluster-ping-interval", "500"} // By default, news travels at half of failAfter.
	cluster := testserver.RedisCluster(t, opts)
	s := redisServer(cluster.DSN(c.scheme), cluster.Nodes()...)
	s.cluster = cluster
	return s
}

func (c redisClient) sentinel(t *testing.T, failAfter time.Duration) *server {
	set := testserver.RedisSentinel(t, c.options(failAfter))
	s := redisServer(set.DSN(c.scheme), set.Nodes...)
	s.sentinel = set
	return s
}

func redisServer(dsn string, nodes ...*testserver.RedisServer) *server {
	s := &server{dsn: dsn, password: password, redis: nodes}
	for _, node := range nodes {
		s.nodes = append(s.nodes, node.Server)
	}
	return s
}

// patient lengthens a DSN's timeouts in the short form, for scenarios in which no
// request may fail however busy the machine is. The soak keeps the defaults.
func patient(dsn string) string { return scale(with(dsn, "read_timeout=30&timeout=30"), dsn) }

func with(dsn, params string) string {
	if strings.Contains(dsn, "?") {
		return dsn + "&" + params
	}
	return dsn + "?" + params
}

// files returns an embedded store's file and its logs.
func (s *server) files() []string {
	if s.path == "" {
		return nil
	}
	names, _ := filepath.Glob(s.path + "*")
	return names
}

func (s *server) fileSize() (size int) {
	for _, name := range s.files() {
		if info, err := os.Stat(name); err == nil {
			size += int(info.Size())
		}
	}
	return size
}

// proxied puts a proxy before each node, until the test ends. It is not for
// Sentinel, whose clients dial the addresses that the nodes really have.
func (s *server) proxied(t *testing.T) (dsn string, proxies []*testserver.TCPProxy) {
	dsn = s.dsn
	for _, node := range s.nodes {
		proxy := testserver.Proxy(t, node.Addr)
		dsn, proxies = strings.Replace(dsn, node.Addr, proxy.Addr, 1), append(proxies, proxy)
	}
	if s.cluster != nil {
		s.cluster.Behind(proxies)
		t.Cleanup(func() { s.cluster.Behind(nil) })
	}
	return dsn, proxies
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// awaitHealth waits until a cluster serves, and each replica follows its primary.
func (s *server) awaitHealth(t *testing.T) {
	await(t, "the nodes to be well", func() bool {
		return !slices.ContainsFunc(s.redis, func(node *testserver.RedisServer) bool {
			info := node.Do("INFO", "replication")
			return info.Field("role") == "slave" && info.Field("master_link_status") != "up" ||
				s.cluster != nil && node.Do("CLUSTER", "INFO").Field("cluster_state") != "ok"
		})
	})
}
