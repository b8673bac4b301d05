package integration_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// A pooled server is one whose connections are under test.
type pooled struct {
	*testing.T
	dsn   string // through proxy
	proxy *testserver.TCPProxy
	certs *testserver.Certs
}

// onEachPool runs a test on each client that has connections, under TLS.
func onEachPool(t *testing.T, test func(pooled)) {
	t.Parallel()
	redis := func(scheme string) func(*testing.T, *testserver.Certs) (string, string) {
		return func(t *testing.T, certs *testserver.Certs) (dsn, addr string) {
			s := testserver.Redis(t, testserver.RedisOptions{Certs: certs, ClientCerts: true})
			return s.DSN(scheme), s.Addr
		}
	}
	for name, start := range map[string]func(*testing.T, *testserver.Certs) (dsn, addr string){
		"valkey": redis("valkey"), "redis": redis("redis"),
		"memcache": func(t *testing.T, certs *testserver.Certs) (string, string) {
			s := testserver.Memcached(t, testserver.MemcachedOptions{Certs: certs})
			return s.DSN(), s.Addr
		},
		"postgres": func(t *testing.T, certs *testserver.Certs) (string, string) {
			s := testserver.Postgres(t, testserver.SQLOptions{Certs: certs})
			return s.DSN(), s.Addr
		},
		"mariadb": func(t *testing.T, certs *testserver.Certs) (string, string) {
			s := testserver.MariaDB(t, testserver.SQLOptions{Certs: certs})
			return s.DSN(), s.Addr
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			certs := testserver.NewCerts(t)
			dsn, addr := start(t, certs)
			proxy := testserver.Proxy(t, addr)
			test(pooled{t, strings.Replace(dsn, addr, proxy.Addr, 1) + "&timeout=60", proxy, certs})
		})
	}
}

func (p pooled) open(t *testing.T, params string) store.Store {
	s := must(store.Open(bg, p.dsn+"&"+params))
	t.Cleanup(func() {
		check(s.Close())
		p.awaitOpen(t, 0)
	})
	return s
}

func (p pooled) awaitOpen(t *testing.T, n int) {
	testserver.Eventually(t, fmt.Sprint(n, " connections are open"), func() bool { return p.proxy.Open() == n })
}

func write(s store.Store) error {
	_, err := s.Create(bg, store.Record{Key: newID()})
	return err
}

func TestConnections(t *testing.T) {
	onEachPool(t, func(p pooled) {
		const patient = "read_timeout=60"
		p.Run("a connect takes longer than a call", func(t *testing.T) {
			s := p.open(t, "read_timeout=1")
			p.proxy.SetConnectDelay(1500 * ms)
			defer p.proxy.SetConnectDelay(0)
			p.proxy.CutAll()
			testserver.Eventually(t, "a write succeeds", func() bool { return write(s) == nil })
		})
		p.Run("a balancer forgets the idle ones", func(t *testing.T) {
			s := p.open(t, "initial_pool_size=6&read_timeout=1")
			p.proxy.Forget()
			equal(t, "the first call fails", write(s) != nil, true)
			before := p.proxy.Accepted()
			_ = write(s) // A busy machine may fail it, but it must not wait on another of them.
			testserver.Eventually(t, "the second call connects", func() bool { return p.proxy.Accepted() > before })
			p.proxy.CutAll()
		})
		p.Run("idle ones close", func(t *testing.T) {
			p.open(t, patient+"&initial_pool_size=6&max_idle_time=0.2")
			testserver.Eventually(t, "one at most is left", func() bool { return p.proxy.Open() <= 1 })
		})
		p.Run("max_idle_pool_size=0 keeps none", func(t *testing.T) {
			check(write(p.open(t, patient+"&max_idle_pool_size=0")))
			p.awaitOpen(t, 0)
		})
		p.Run("old ones are replaced", func(t *testing.T) {
			s := p.open(t, patient+"&max_connection_age=0.1")
			before := p.proxy.Accepted()
			testserver.Eventually(t, "two more are made", func() bool { check(write(s)); return p.proxy.Accepted() >= before+2 })
		})
		p.Run("the TLS files are renewed", func(t *testing.T) {
			s, other := p.open(t, patient), testserver.NewCerts(t)
			replace := func(renewals map[string]string) (undo func()) {
				old := map[string][]byte{}
				for file, with := range renewals {
					old[file] = must(os.ReadFile(file))
					check(os.WriteFile(file, must(os.ReadFile(with)), 0o600))
				}
				p.proxy.CutAll()
				return func() {
					for file, content := range old {
						check(os.WriteFile(file, content, 0o600))
					}
					p.proxy.CutAll()
					check(write(s))
				}
			}
			undo := replace(map[string]string{p.certs.CAFile: other.CAFile})
			equal(t, "the new CA is used", strings.Contains(fmt.Sprint(write(s)), "x509"), true)
			undo()
			if !strings.Contains(p.dsn, "cert_file") {
				return
			}
			undo = replace(map[string]string{p.certs.ClientCertFile: other.ClientCertFile})
			check(write(s)) // The key has yet to follow.
			undo()
			undo = replace(map[string]string{p.certs.ClientCertFile: other.ClientCertFile, p.certs.ClientKeyFile: other.ClientKeyFile})
			equal(t, "the new certificate is used", write(s) != nil, true)
			undo()
		})
	})
}

func TestRevocationsGoOnPastAFrozenReplica(t *testing.T) {
	t.Parallel()
	set := testserver.RedisSentinel(t, testserver.RedisOptions{FailAfter: 5 * time.Minute})
	dsn := set.Primary().DSN("valkey")
	patient, hasty := must(sojourn.Open(bg, dsn+"?read_timeout=60", nil)), must(sojourn.Open(bg, dsn+"?read_timeout=2", nil))
	defer func() { check(errors.Join(patient.Close(), hasty.Close())) }()
	together(t, 300, func(i int) { check(patient.NewSession().Login(bg, fmt.Sprint("user-", i%2))) })
	replica := set.Replicas()[0]
	replica.Freeze()
	defer replica.Thaw()
	revokeAll := func() (int, error) { return hasty.RevokeAll(bg) }
	for i, revoke := range []func() (int, error){func() (int, error) { return hasty.RevokeUser(bg, "user-1") }, revokeAll, revokeAll} {
		_, err := revoke()
		equal(t, fmt.Sprint(err, ": it says so"), strings.Contains(fmt.Sprint(err), "unconfirmed"), true)
		equal(t, "sessions left", must(patient.Count(bg)), max(150-150*i, 0))
	}
}

func TestARepeatedRevokeAllWaitsForEveryShard(t *testing.T) {
	t.Parallel()
	cluster := testserver.RedisCluster(t, testserver.RedisOptions{FailAfter: 5 * time.Minute})
	m := must(sojourn.Open(bg, cluster.DSN("valkey")+"?read_timeout=60", nil))
	defer func() { check(m.Close()) }()
	for _, primary := range cluster.Primaries() {
		replica := cluster.ReplicasOf(primary)[0]
		replica.Freeze()
		ctx, cancel := context.WithTimeout(bg, 500*ms)
		_, err := m.RevokeAll(ctx)
		cancel()
		replica.Thaw()
		equal(t, "it fails, with nothing to end", err != nil, true)
	}
	must(m.RevokeAll(bg))
}
