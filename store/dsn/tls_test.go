package dsn_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store/dsn"
)

// exchange connects a client to a server on loopback, which is plaintext if its
// configuration is nil, and returns the client's explained error.
func exchange(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() {
		raw, err := l.Accept()
		if err != nil {
			return
		}
		defer raw.Close()
		conn := raw
		if server != nil {
			conn = tls.Server(raw, server)
		}
		_, _ = io.WriteString(conn, "-ERR hello\r\n")
		_, _ = io.Copy(io.Discard, raw) // Closing first could lose an alert to a reset.
	}()
	raw, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	// In TLS 1.3 a client learns that it was refused only by reading.
	_, err = tls.Client(raw, client).Read(make([]byte, 1))
	return dsn.ExplainTLS(err)
}

func loadTLS(t *testing.T, query string, base *tls.Config) *dsn.TLS {
	t.Helper()
	d := parse(t, "rediss://?"+query)
	c, err := d.TLS(true, base)
	if err = errors.Join(err, d.Err()); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return c
}

func file(name, path string) string { return "&" + name + "=" + url.PathEscape(path) }

func TestTLSMatrix(t *testing.T) {
	certs, other := testserver.NewCerts(t, "kv.example"), testserver.NewCerts(t, "kv.example")
	authorities := map[string]string{"right": file("ca_file", certs.CAFile), "wrong": file("ca_file", other.CAFile), "system": ""}
	for peer, chain := range map[string]bool{"": true, "&verify_peer=1": true, "&verify_peer=0": false} {
		for peerName, name := range map[string]bool{"": true, "&verify_peer_name=1": true, "&verify_peer_name=0": false} {
			for ca, caFile := range authorities {
				c := loadTLS(t, peer+peerName+caFile, nil)
				for _, host := range []string{"kv.example", "other.example", "192.0.2.1"} {
					label := fmt.Sprintf("%s%s, %s CA, %s", peer, peerName, ca, host)
					badChain, badName := chain && ca != "right", name && host != "kv.example"
					switch err := exchange(t, certs.ServerConfig(), c.Config(host)); {
					case badChain && badName:
						wantError(t, label, err, "skips this check")
					case badChain:
						wantError(t, label, err, "set ca_file")
					case badName:
						wantError(t, label, err, "set server_name")
					case err != nil:
						t.Errorf("%s: %v", label, err)
					}
				}
			}
		}
	}
}

func TestTLSSpellings(t *testing.T) {
	for query, want := range map[string][2]bool{
		"":                                 {true, true},
		"verify_peer=0&verify_peer_name=0": {false, false},
		"ssl_cert_reqs=CERT_NONE":          {false, false},
		"ssl_cert_reqs=required":           {true, true},
		"ssl_check_hostname=False":         {true, false},
		"skip_verify":                      {false, false},
		"skip_verify=false":                {true, true},
	} {
		if chain, name := loadTLS(t, query, nil).Verifies(); [2]bool{chain, name} != want {
			t.Errorf("%s: verifies %v and %v", query, chain, name)
		}
	}
}

func TestTLSRefuses(t *testing.T) {
	for input, want := range map[string]string{
		"redis://kv.example?verify_peer=1":       "use rediss://",
		"redis+cluster://kv.example?skip_verify": "use rediss+cluster://",
		"redis-sentinel://kv.example?ca_file=a":  "use rediss+sentinel://",
		"redis+unix:///kv.sock?server_name=a":    "use rediss://",
		"rediss://?skip_verify&verify_peer=1":    "contradicts",
		"rediss://?ssl_cert_reqs=sometimes":      "none, optional or required",
		"rediss://?ca_file=":                     "ca_file is empty",
		"rediss://?ssl_ca_certs=":                "ca_file is empty",
		"rediss://?ca_file=missing.pem":          "ca_file: open missing.pem",
		"rediss://?key_file=a":                   "needs cert_file",

		"rediss://?cert_file=a&key_file=-----BEGIN%20PRIVATE%20KEY-----s3c": "path of a file",
	} {
		d := parse(t, input)
		_, err := d.TLS(d.Scheme == "rediss", nil)
		wantError(t, input, err, want)
	}
	_, err := parse(t, "redis://").TLS(false, &tls.Config{})
	wantError(t, "a configuration from code", err, "plaintext")
	if c, err := parse(t, "redis://").TLS(false, nil); c != nil || err != nil {
		t.Errorf("plaintext: %v, %v", c, err)
	}
}

func TestTLSNames(t *testing.T) {
	certs := testserver.NewCerts(t, "kv.example")
	own, stranger := certs.Issue(t, "192.0.2.1"), testserver.NewCerts(t, "kv.example")
	for _, tc := range []struct {
		name, query string
		server      *testserver.Certs
		host        string
		seeds       []string
		ok          bool
	}{
		{"server_name replaces the host", "&server_name=kv.example", certs, "192.0.2.1", nil, true},
		{"server_name is the only name", "&server_name=other.example", certs, "kv.example", nil, false},
		{"an announced IP shows a seed's name", "", certs, "192.0.2.1", []string{"other.example", "kv.example"}, true},
		{"an announced IP shows its own", "", own, "192.0.2.1", []string{"kv.example"}, true},
		{"an announced IP shows another's", "", own, "192.0.2.2", []string{"192.0.2.1", "kv.example"}, false},
		{"an announced name shows a seed's", "", certs, "node.example", []string{"kv.example"}, false},
		{"a seed's name from another CA", "", stranger, "192.0.2.1", []string{"kv.example"}, false},
	} {
		c := loadTLS(t, file("ca_file", certs.CAFile)+tc.query, nil).Config(tc.host, tc.seeds...)
		if err := exchange(t, tc.server.ServerConfig(), c); (err == nil) != tc.ok {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestTLSClientCertificate(t *testing.T) {
	certs := testserver.NewCerts(t)
	server := certs.ServerConfig()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	ca := file("ca_file", certs.CAFile)
	wantError(t, "no certificate", exchange(t, server, loadTLS(t, ca, nil).Config("localhost")), "set cert_file and key_file")
	c := loadTLS(t, ca+file("cert_file", certs.ClientCertFile)+file("key_file", certs.ClientKeyFile), nil)
	if err := exchange(t, server, c.Config("localhost")); err != nil {
		t.Error(err)
	}
}

func TestTLSOnTheCallersConfig(t *testing.T) {
	certs := testserver.NewCerts(t)
	pinned := errors.New("not the pinned key")
	// The second query takes the path on which this package does the verifying.
	for _, query := range []string{"", "verify_peer_name=0"} {
		connect := func(change func(*tls.Config)) error {
			base := certs.ClientConfig()
			change(base)
			err := exchange(t, certs.ServerConfig(), loadTLS(t, query, base).Config("localhost"))
			if base.InsecureSkipVerify || base.ServerName != "" {
				t.Errorf("%q: the caller's configuration was changed", query)
			}
			return err
		}
		if err := connect(func(*tls.Config) {}); err != nil {
			t.Errorf("%q: %v", query, err)
		}
		wantError(t, query, connect(func(c *tls.Config) {
			c.VerifyConnection = func(tls.ConnectionState) error { return pinned }
		}), pinned.Error())
		wantError(t, query, connect(func(c *tls.Config) {
			c.VerifyPeerCertificate = func(_ [][]byte, chains [][]*x509.Certificate) error {
				return fmt.Errorf("%d chain: %w", len(chains), pinned)
			}
		}), "1 chain")
		wantError(t, query, connect(func(c *tls.Config) {
			c.Time = func() time.Time { return time.Now().AddDate(200, 0, 0) }
		}), "renew")
	}
	if chain, name := loadTLS(t, "verify_peer=1", &tls.Config{InsecureSkipVerify: true}).Verifies(); !chain || name {
		t.Errorf("verify_peer=1 over InsecureSkipVerify: verifies %v and %v", chain, name)
	}
}

func TestExplainTLS(t *testing.T) {
	wantError(t, "a plaintext server", exchange(t, nil, loadTLS(t, "", nil).Config("localhost")), "does not speak TLS")
	wantError(t, "a certificate with no names", dsn.ExplainTLS(new(x509.Certificate).VerifyHostname("localhost")), "subjectAltName", "verify_peer_name=0")
	if err := dsn.ExplainTLS(io.EOF); err.Error() != "EOF" {
		t.Errorf("another error became %v", err)
	}
}

// gRPC, for one, takes one configuration for all hosts, and sets ServerName in a copy for each.
func TestTLSWhereTheClientSetsTheName(t *testing.T) {
	certs := testserver.NewCerts(t, "a.example", "127.0.0.1")
	for _, c := range []struct {
		query, dialled string
		hosts          []string
		ok             bool
	}{
		{"", "a.example", []string{"a.example", "b.example"}, true},
		{"", "b.example", []string{"a.example", "b.example"}, false},
		{"", "127.0.0.1", []string{"127.0.0.1"}, true},
		{"", "127.0.0.2", []string{"a.example", "127.0.0.2"}, false},
		{"", "127.0.0.1", nil, false},
		{"&server_name=a.example", "b.example", []string{"b.example"}, true},
		{"&server_name=b.example", "a.example", []string{"a.example"}, false},
	} {
		config := loadTLS(t, file("ca_file", certs.CAFile)+c.query, nil).Config("", c.hosts...)
		config.ServerName = c.dialled
		if err := exchange(t, certs.ServerConfig(), config); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
