package testserver

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
)

// A SQLPair is a primary whose commits wait for its standby.
type SQLPair struct {
	Primary, Standby *SQLServer
	// Link carries the replication.
	Link *TCPProxy

	promotion string
}

// DSN lists both servers.
func (p *SQLPair) DSN() string {
	return strings.Replace(p.Primary.DSN(), p.Primary.Addr, p.Primary.Addr+","+p.Standby.Addr, 1)
}

// FailOver kills the primary and promotes the standby, which gets nothing more from it.
func (p *SQLPair) FailOver() {
	p.Primary.t.Helper()
	p.Primary.end(cmp.Or(p.Primary.quit, syscall.SIGKILL))
	p.Link.CutAll()
	p.Standby.run(p.promotion)
}

func (p *SQLPair) awaitStandby(query string) *SQLPair {
	await(p.Primary.t, "the standby to follow", func() error {
		if got := p.Primary.run(query); got != "1" {
			return fmt.Errorf("%s gives %q", query, got)
		}
		return nil
	})
	return p
}

// PostgresPair starts a PostgreSQL primary with a synchronous standby.
func PostgresPair(t T) *SQLPair {
	t.Helper()
	p := &SQLPair{Primary: Postgres(t, SQLOptions{Args: []string{"-c", "synchronous_standby_names=*"}}), promotion: "SELECT pg_promote()"}
	p.Link = Proxy(t, p.Primary.Addr)
	p.Standby = startPostgres(t, SQLOptions{}, func(s *SQLServer, data string) {
		s.Password = p.Primary.Password
		s.prepare(filepath.Join(s.bin, "pg_basebackup"), "-D", data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
			"-d", strings.Replace(p.Primary.DSN(), p.Primary.Addr, p.Link.Addr, 1))
	})
	return p.awaitStandby("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'")
}

// MariaDBPair starts a MariaDB primary with a semi-synchronous replica. It has the default
// wait point, at which a commit is visible while it waits.
func MariaDBPair(t T) *SQLPair {
	t.Helper()
	p := &SQLPair{
		Primary:   MariaDB(t, SQLOptions{Args: []string{"--server-id=1", "--log-bin=log", "--binlog-format=ROW"}}),
		Standby:   MariaDB(t, SQLOptions{Args: []string{"--server-id=2", "--read-only", "--rpl-semi-sync-slave-enabled"}}),
		promotion: "STOP SLAVE IO_THREAD; SELECT MASTER_GTID_WAIT(@@gtid_slave_pos); DO SLEEP(1); STOP SLAVE; SET GLOBAL read_only = 0",
	}
	p.Link = Proxy(t, p.Primary.Addr)
	_, port, _ := net.SplitHostPort(p.Link.Addr)
	p.Primary.run("RESET MASTER; SET GLOBAL rpl_semi_sync_master_enabled = 1, rpl_semi_sync_master_timeout = 3600000")
	p.Standby.run(fmt.Sprintf("ALTER USER %s IDENTIFIED BY '%s'; CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = '%[1]s', MASTER_PASSWORD = '%[2]s'; START SLAVE",
		p.Primary.User, p.Primary.Password, loopback, port))
	p.Standby.Password = p.Primary.Password
	return p.awaitStandby("SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'RPL_SEMI_SYNC_MASTER_CLIENTS'")
}

// run runs statements through the server's own client, and returns what they print.
func (s *SQLServer) run(statements string) string {
	s.t.Helper()
	argv := []string{"mariadb", "--no-defaults", "-h", loopback, "-P", s.port, "-u", s.User, "-p" + s.Password, "-NBe", statements}
	if s.name == "postgres" {
		argv = []string{filepath.Join(s.bin, "psql"), "-XAtc", statements, s.DSN()}
	}
	out, err := s.command(argv...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("testserver: %s: %v\n%s", statements, err, out)
	}
	return strings.TrimSpace(string(out))
}
