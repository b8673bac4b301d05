package testserver

import (
	"fmt"
	"strings"
)

// PgBouncer starts a pooler in transaction mode before a PostgreSQL server, and returns the
// account's DSN through it. It has few connections, so that its clients take turns on them.
func PgBouncer(t T, postgres *SQLServer) string {
	t.Helper()
	program, s := pgBouncerProgram.require(t), newServer(t, "pgbouncer")
	users := writeFile(t, s.file("users"), fmt.Sprintf("%q %q\n", postgres.User, postgres.Password))
	s.ready = func() error { return dialable(s.Addr) }
	s.launch(func() []string {
		config := writeFile(t, s.file("pgbouncer.ini"), fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[4]s
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, loopback, postgres.port, s.port, users))
		var err error
		s.attr, err = unprivileged(s.dir)
		must(t, err)
		return []string{program, config}
	})
	return strings.Replace(postgres.DSN(), postgres.Addr, s.Addr, 1)
}

// Twemproxy starts that proxy before a Redis server.
func Twemproxy(t T, redis *RedisServer) *Server {
	t.Helper()
	program, s := twemproxyProgram.require(t), newServer(t, "twemproxy")
	s.ready = func() error { return dialable(s.Addr) }
	s.launch(func() []string {
		config := writeFile(t, s.file("twemproxy.yml"), fmt.Sprintf("sessions:\n  listen: %s\n  redis: true\n  servers:\n   - %s:1\n", s.Addr, redis.Addr))
		return []string{program, "-c", config, "-a", loopback, "-s", FreePort(t)}
	})
	return s
}

// Kvrocks starts a server that speaks Redis's protocol on RocksDB. If primary is not nil,
// it is that one's replica.
func Kvrocks(t T, primary *Server) *Server {
	t.Helper()
	program, s := kvrocksProgram.require(t), newServer(t, "kvrocks")
	s.ready = func() error { return dialable(s.Addr) }
	s.launch(func() []string {
		config := fmt.Sprintf("bind %s\nport %s\ndir %s\nlog-dir stdout\nworkers 2\n", loopback, s.port, s.dir)
		if primary != nil {
			config += fmt.Sprintf("slaveof %s %s\n", loopback, primary.port)
		}
		return []string{program, "-c", writeFile(t, s.file("kvrocks.conf"), config)}
	})
	return s
}
