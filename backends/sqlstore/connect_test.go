package sqlstore_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func testCredentials(t *testing.T, d *database) {
	user, password := d.server.User, d.server.Password
	dsn, proxy := d.proxied(t)
	dsn = with(dsn, patient)
	refused(t, strings.Replace(dsn, password, "wrong-secret", 1), []string{"check the user and password"})

	anonymous := strings.Replace(dsn, user+":"+password+"@", "", 1)
	open(t, "jdbc:"+with(anonymous, "user="+user, "password="+password))

	var asked atomic.Int64
	var log bytes.Buffer
	s := open(t, anonymous, store.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
		store.WithCredentials(func(context.Context) (string, string, error) {
			asked.Add(1)
			return user, password, nil
		}))
	before := asked.Load()
	proxy.CutAll()
	create(t, s, store.Record{Key: "k"})
	if asked.Load() != before+1 {
		t.Errorf("a new connection asked for credentials %d times", asked.Load()-before)
	}
	if d.is("mysql", "mariadb") && !strings.Contains(log.String(), "closing bad idle connection") {
		t.Errorf("the driver's message did not reach the logger: %q", &log)
	}
	refused(t, anonymous, []string{"vault is sealed"}, store.WithCredentials(func(context.Context) (string, string, error) {
		return "", "", errors.New("vault is sealed")
	}))
}

func testTLS(t *testing.T, d *database) {
	good, wrong := d.server.Certs.CAFile, testserver.NewCerts(t).CAFile
	both, chain := inspect.DescribeTLS(true, true), inspect.DescribeTLS(true, false)
	name, neither := inspect.DescribeTLS(false, true), inspect.DescribeTLS(false, false)
	const unknownCA, otherName = "error: set ca_file", "error: set server_name"
	cases := map[string]string{
		"":                 neither,
		"ca_file=" + good:  both,
		"ca_file=" + wrong: unknownCA,
		"verify_peer=1":    unknownCA,
		"verify_peer=0":    name,

		"verify_peer_name=0":                                          unknownCA,
		"verify_peer=0&verify_peer_name=0":                            neither,
		"verify_peer=0&server_name=db.example":                        otherName,
		"ca_file=" + good + "&server_name=db.example":                 otherName,
		"ca_file=" + good + "&server_name=db.test&verify_peer_name=0": chain,
	}
	for params, want := range map[string]map[string]string{
		"postgres": {
			"sslmode=disable":                          inspect.Plaintext,
			"sslmode=require":                          neither,
			"sslmode=require&sslrootcert=" + wrong:     unknownCA,
			"sslmode=require&ca_file=" + good:          both,
			"sslmode=verify-ca&sslrootcert=" + good:    chain,
			"sslmode=verify-full&sslrootcert=" + good:  both,
			"sslmode=verify-full&sslrootcert=" + wrong: unknownCA,
			"ssl=true": unknownCA,
		},
		"mysql": {
			"ssl-mode=DISABLED":                      inspect.Plaintext,
			"ssl-mode=REQUIRED":                      neither,
			"ssl-ca=" + good:                         chain,
			"sslMode=VERIFY_IDENTITY&ssl-ca=" + good: both,
			"sslMode=VERIFY_CA&ssl-ca=" + wrong:      unknownCA,
			"sslaccept=strict":                       unknownCA,
			"sslaccept=strict&ca_file=" + good:       both,
		},
	}[d.name] {
		cases[params] = want
	}
	for params, want := range cases {
		t.Run(strings.NewReplacer(good, "good", wrong, "wrong").Replace(params), func(t *testing.T) {
			dsn := with(d.bare(), patient, params)
			if cure, fails := strings.CutPrefix(want, "error: "); fails {
				refused(t, dsn, []string{cure})
			} else if got := report(t, open(t, dsn)).TLS; got != want {
				t.Errorf("TLS is %q, want %q", got, want)
			}
		})
	}
	if got := report(t, open(t, with(d.bare(), patient), store.WithTLSConfig(d.server.Certs.ClientConfig()))).TLS; got != both {
		t.Errorf("with a tls.Config, TLS is %q", got)
	}
}

func testNoTLS(t *testing.T, d *database) {
	refused(t, with(d.bare(), patient, "verify_peer=0&verify_peer_name=0"), []string{"has no TLS"})
	if got := report(t, open(t, with(d.bare(), patient))).TLS; got != inspect.Plaintext {
		t.Errorf("TLS is %q", got)
	}
}

func testSocket(t *testing.T, d *database) {
	var socket string
	must(t, d.db.QueryRow("SELECT @@socket").Scan(&socket))
	s := open(t, with(strings.Replace(d.bare(), d.server.Addr, "", 1), patient, "socket="+socket))
	if addr := report(t, s).Nodes[0].Addr; addr != socket {
		t.Errorf("connected to %s", addr)
	}
}

func testUnprepared(t *testing.T, d *database) {
	s, _ := d.open(t, "default_query_exec_mode=exec")
	churn(t, 16, 2, s)
}

func testClientCertificate(t *testing.T, d *database) {
	certs := d.server.Certs
	if d.is("postgres") {
		for name, params := range map[string]string{
			"libpq":   "sslmode=require&sslcert=" + certs.ClientCertFile + "&sslkey=" + certs.ClientKeyFile,
			"sojourn": "verify_peer=0&cert_file=" + certs.ClientCertFile + "&key_file=" + certs.ClientKeyFile,
		} {
			open(t, with(d.bare(), patient, params, "application_name="+name))
			if d.count(t, "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_dn <> '' AND application_name = '"+name+"'") != 1 {
				t.Errorf("the server saw no certificate with %s", params)
			}
		}
		return
	}
	_, table := d.open(t)
	dsn, _, _ := strings.Cut(d.account(t, table), "?")
	user, _, _ := strings.Cut(strings.TrimPrefix(dsn, "mysql://"), ":")
	d.exec(t, "ALTER USER %s REQUIRE X509", user)
	dsn = with(dsn, patient, "table="+table, "ca_file="+certs.CAFile)
	refused(t, dsn, []string{"client certificate"})
	open(t, with(dsn, "cert_file="+certs.ClientCertFile, "key_file="+certs.ClientKeyFile))
}

func testPoolSizes(t *testing.T, d *database) {
	dsn, proxy := d.proxied(t)
	dsn = with(dsn, patient)
	settles := func(s store.Store, want int) {
		t.Helper()
		testserver.Eventually(t, "the pool has its size", func() bool { return proxy.Open() == want })
		must(t, s.Close())
		testserver.Eventually(t, "the pool is closed", func() bool { return proxy.Open() == 0 })
	}
	settles(open(t, with(dsn, "initial_pool_size=3")), 3)

	before := proxy.Accepted()
	s := open(t, with(dsn, "max_pool_size=2"))
	churn(t, 16, 2, s)
	if n := proxy.Accepted() - before; n != 2 {
		t.Errorf("max_pool_size=2 made %d connections", n)
	}
	settles(s, 2)

	s = open(t, with(dsn, "max_idle_pool_size=1", "prefix=idle"))
	churn(t, 4, 1, s)
	settles(s, 1)

	// One of two calls gets the only connection, and the other gives up.
	s = open(t, with(dsn, "max_pool_size=1", "checkout_timeout=0.05"))
	proxy.Blackhole(true)
	errs := make(chan error, 2)
	for range 2 {
		go func() {
			_, err := s.Purge(t.Context())
			errs <- err
		}()
	}
	says(t, <-errs, "checkout_timeout")
	proxy.Blackhole(false)
	<-errs
}

func testPersistent(t *testing.T, d *database) {
	dsn, proxy := d.proxied(t)
	dsn = with(dsn, patient)
	first, second := open(t, with(dsn, "persistent=1")), open(t, with(dsn, "persistent=1", "prefix=second"))
	if n := proxy.Accepted(); n != 1 {
		t.Errorf("two persistent stores made %d connections", n)
	}
	third := open(t, with(dsn, "persistent_id=third"))
	if n := proxy.Accepted(); n != 2 {
		t.Errorf("another persistent_id led to %d connections", n)
	}
	refused(t, with(strings.Replace(dsn, d.server.Password, "wrong-secret", 1), "persistent=1"), nil)
	must(t, errors.Join(first.Close(), third.Close()))
	create(t, second, store.Record{Key: "k"})
	must(t, second.Close())
	testserver.Eventually(t, "the last store closes the pool", func() bool { return proxy.Open() == 0 })
}

func testRetryDelay(t *testing.T, d *database) {
	dsn, proxy := d.proxied(t)
	s := open(t, with(dsn, patient, "retry_delay=1h"))
	proxy.DropReplyTo("the-key")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := s.Get(ctx, "the-key")
	is(t, err, context.DeadlineExceeded)
}
