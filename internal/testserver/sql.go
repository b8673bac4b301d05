package testserver

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// SQLOptions configure [Postgres], [MySQL] and [MariaDB].
type SQLOptions struct {
	TLS   bool     // offer TLS beside plaintext; without it the server has none
	Certs *Certs   // instead of new ones for loopback; implies TLS
	Args  []string // more arguments for the server
}

// A SQLServer is a database server with an account that may create tables,
// users and schemas.
type SQLServer struct {
	*Server
	User, Password, Database string
	Certs                    *Certs // nil without TLS

	query url.Values
	bin   string // the folder of PostgreSQL's programs
}

func newSQLServer(t T, scheme string, opts SQLOptions) *SQLServer {
	t.Helper()
	certs := certsFor(t, opts.TLS, opts.Certs)
	return &SQLServer{
		Server: newServer(t, scheme),
		User:   "sojourn", Password: rand.Text(), Database: "sojourn",
		Certs: certs,
		query: tlsQuery(certs, false),
	}
}

// DSN returns the account's DSN, which verifies the server if it has TLS.
// PostgreSQL's has only libpq's parameters, so pgx takes it as it is.
func (s *SQLServer) DSN() string {
	return FormatDSN(s.name, s.User, s.Password, []string{s.Addr}, "/"+s.Database, s.query)
}

// Postgres starts a PostgreSQL server.
func Postgres(t T, opts SQLOptions) *SQLServer {
	t.Helper()
	return startPostgres(t, opts, func(s *SQLServer, data string) {
		s.prepare(filepath.Join(s.bin, "initdb"), "-D", data, "-U", s.User, "--pwfile", s.file("password"),
			"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	})
}

func startPostgres(t T, opts SQLOptions, makeData func(s *SQLServer, dir string)) *SQLServer {
	t.Helper()
	postgres, err := filepath.EvalSymlinks(postgresProgram.require(t))
	must(t, err)
	s := newSQLServer(t, "postgres", opts)
	s.bin = filepath.Dir(postgres)
	s.Database, s.query = "postgres", url.Values{"sslmode": {"disable"}}
	s.stop, s.quit, s.forks = syscall.SIGINT, syscall.SIGQUIT, true

	data := s.file("data")
	argv := []string{postgres, "-D", data, "-h", loopback, "-k", "", "-c", "max_connections=500"}
	if s.Certs != nil {
		s.query = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {s.Certs.CAFile}}
		argv = append(argv, "-c", "ssl=on")
		// The server wants files of its own user's.
		for setting, file := range map[string]string{"ssl_ca_file": s.Certs.CAFile, "ssl_cert_file": s.Certs.CertFile, "ssl_key_file": s.Certs.KeyFile} {
			content, err := os.ReadFile(file)
			must(t, err)
			argv = append(argv, "-c", setting+"="+writeFile(t, s.file(setting), string(content)))
		}
	}
	writeFile(t, s.file("password"), s.Password)
	s.attr, err = unprivileged(s.dir)
	must(t, err)
	makeData(s, data)

	s.ready = func() error {
		// As pg_ctl does: the first line is the process, and the last its state.
		content, err := os.ReadFile(filepath.Join(data, "postmaster.pid"))
		if err != nil {
			return err
		}
		fields := strings.Fields(string(content))
		if len(fields) == 0 || fields[0] != strconv.Itoa(s.proc.Pid) || fields[len(fields)-1] != "ready" {
			return fmt.Errorf("postmaster.pid has %q", content)
		}
		return nil
	}
	s.launch(func() []string { return slices.Concat(argv, []string{"-p", s.port}, opts.Args) })
	return s
}

// MySQL starts a MySQL server.
func MySQL(t T, opts SQLOptions) *SQLServer {
	t.Helper()
	mysqld := mysqlProgram.require(t)
	s := newSQLServer(t, "mysql", opts)
	// These shortcuts apply only while the empty data directory is made.
	s.prepare(s.mysqlCommand(mysqld, "--initialize-insecure", "--auto-generate-certs=OFF", "--skip-log-bin",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--innodb-flush-log-at-trx-commit=0")...)
	argv := s.mysqlCommand(mysqld, "--mysqlx=OFF", "--auto-generate-certs=OFF")
	if s.Certs == nil {
		argv = append(argv, "--tls-version=")
	}
	s.launchMySQL(argv, opts)
	return s
}

// MariaDB starts a MariaDB server.
func MariaDB(t T, opts SQLOptions) *SQLServer {
	t.Helper()
	mariadbd := mariadbProgram.require(t)
	s := newSQLServer(t, "mariadb", opts)
	s.prepare(s.mysqlCommand("mariadb-install-db", "--skip-test-db", "--skip-name-resolve", "--innodb-flush-log-at-trx-commit=0")...)
	argv := s.mysqlCommand(mariadbd)
	if s.Certs == nil {
		argv = append(argv, "--skip-ssl")
	}
	s.launchMySQL(argv, opts)
	return s
}

// mysqlCommand keeps a MySQL or MariaDB program away from the machine's own
// configuration and from other servers' temporary files.
func (s *SQLServer) mysqlCommand(program string, args ...string) []string {
	argv := []string{program, "--no-defaults", "--datadir=" + s.file("data"), "--tmpdir=" + s.dir}
	if os.Geteuid() == 0 {
		argv = append(argv, "--user=root")
	}
	return append(argv, args...)
}

func (s *SQLServer) launchMySQL(argv []string, opts SQLOptions) {
	s.t.Helper()
	setup := writeFile(s.t, s.file("init.sql"), fmt.Sprintf(`CREATE DATABASE IF NOT EXISTS %s;
CREATE USER IF NOT EXISTS %[2]s IDENTIFIED BY '%[3]s';
GRANT ALL ON *.* TO %[2]s WITH GRANT OPTION;
`, s.Database, s.User, s.Password))
	argv = append(argv, "--bind-address="+loopback, "--socket="+s.file("mysql.sock"), "--init-file="+setup,
		"--skip-name-resolve", "--max-connections=500")
	if s.Certs != nil {
		argv = append(argv, "--ssl-ca="+s.Certs.CAFile, "--ssl-cert="+s.Certs.CertFile, "--ssl-key="+s.Certs.KeyFile)
	}
	s.ready = func() error {
		// The port opens early. The greeting comes once init.sql has run.
		conn, err := net.DialTimeout("tcp", s.Addr, patience)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, err = conn.Read(make([]byte, 1))
		return err
	}
	s.launch(func() []string { return slices.Concat(argv, []string{"--port=" + s.port}, opts.Args) })
}

// H2 starts an H2 server that speaks PostgreSQL's protocol. The first
// connection makes the database, with its account as the administrator.
func H2(t T) *SQLServer {
	t.Helper()
	jar := h2Program.require(t)
	s := newSQLServer(t, "h2", SQLOptions{})
	s.ready = func() error { return dialable(s.Addr) }
	s.launch(func() []string {
		return []string{"java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dh2.bindAddress=" + loopback, "-cp", jar,
			"org.h2.tools.Server", "-pg", "-pgPort", s.port, "-baseDir", s.dir, "-ifNotExists"}
	})
	return s
}

// Oracle returns the DSN in SOJOURN_TEST_ORACLE_DSN, or skips the test. No
// package has an Oracle server, so its absence is never a failure.
func Oracle(t T) string {
	t.Helper()
	dsn := oracleDSN()
	if dsn == "" {
		t.Skipf("no oracle server: set SOJOURN_TEST_ORACLE_DSN")
	}
	return dsn
}

func oracleDSN() string { return os.Getenv("SOJOURN_TEST_ORACLE_DSN") }
