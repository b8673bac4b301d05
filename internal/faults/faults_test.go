//go:build linux || darwin

package faults

import (
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
)

// TestFaults runs, on each backend's server in turn, the faults that leave it fit
// for the next. Those that use a server up have tests of their own.
func TestFaults(t *testing.T) {
	overlap(t)
	always := func(*server) bool { return true }
	remote := func(s *server) bool { return len(s.nodes) > 0 }
	proxied := func(s *server) bool { return remote(s) && s.sentinel == nil }
	for _, b := range backends() {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			s := b.start(t)
			for _, fault := range []struct {
				name    string
				touches func(*server) bool
				run     func(*testing.T, *server)
			}{
				{"none", always, testNoFault},
				{"clocks", always, testClocks},
				{"frozen", remote, testFrozen},
				{"packets-dropped", proxied, testPacketsDropped},
				{"reply-dropped", proxied, testReplyDropped},
				{"restarted", remote, testRestarted},
			} {
				if fault.touches(s) {
					t.Run(fault.name, func(t *testing.T) { fault.run(t, s) })
				}
			}
		})
	}
}

func TestFaultsUnderTLS(t *testing.T) {
	overlap(t)
	servers := map[string]func(*testing.T) *server{"valkey": func(t *testing.T) *server {
		s := testserver.Redis(t, testserver.RedisOptions{ClientCerts: true, Password: password})
		return redisServer(s.DSN("valkey"), s)
	}}
	if soak {
		servers["postgres"] = func(t *testing.T) *server {
			return sqlServer(testserver.Postgres(t, testserver.SQLOptions{TLS: true}), true)
		}
		servers["mysql"] = func(t *testing.T) *server {
			return sqlServer(testserver.MySQL(t, testserver.SQLOptions{TLS: true}), true)
		}
		servers["memcache"] = func(t *testing.T) *server {
			s := testserver.Memcached(t, testserver.MemcachedOptions{TLS: true, User: "app", Password: password})
			return &server{dsn: s.DSN(), password: password, nodes: []*testserver.Server{s.Server}, forgetful: true}
		}
	}
	for name, start := range servers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			t.Run("frozen", func(t *testing.T) { testFrozen(t, s) })
			t.Run("packets-dropped", func(t *testing.T) { testPacketsDropped(t, s) })
			t.Run("restarted", func(t *testing.T) { testRestarted(t, s) })
		})
	}
}
