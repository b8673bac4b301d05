package mysql

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/store/dsn"
)

// spellings are the ways to ask for a mode: MySQL's and the two JDBC drivers',
// Prisma's, and go-sql-driver's.
var spellings = []struct {
	names []string
	modes map[string]engine.TLSMode
}{
	{[]string{"ssl-mode", "sslMode", "ssl_mode"}, map[string]engine.TLSMode{
		"disabled": engine.Disable, "preferred": engine.Prefer, "required": engine.Require,
		"verify_ca": engine.VerifyCA, "verify_identity": engine.VerifyFull,
		"disable": engine.Disable, "trust": engine.Require, "verify-ca": engine.VerifyCA, "verify-full": engine.VerifyFull,
	}},
	{[]string{"sslaccept"}, map[string]engine.TLSMode{"strict": engine.VerifyFull, "accept_invalid_certs": engine.Require}},
	{[]string{"tls"}, map[string]engine.TLSMode{
		"true": engine.VerifyFull, "1": engine.VerifyFull, "false": engine.Disable, "0": engine.Disable,
		"skip-verify": engine.Require, "preferred": engine.Prefer,
	}},
}

func readTLS(d *dsn.DSN) (engine.NativeTLS, error) {
	n := engine.NativeTLS{CAFile: d.Text("ssl-ca", "ssl_ca"), CertFile: d.Text("ssl-cert", "ssl_cert"), KeyFile: d.Text("ssl-key", "ssl_key")}
	for _, s := range spellings {
		value := strings.ToLower(d.Text(s.names...))
		if !d.Has(s.names...) {
			continue
		}
		mode, ok := s.modes[value]
		if !ok {
			return n, fmt.Errorf("%s must be one of %s", s.names[0], strings.Join(slices.Sorted(maps.Keys(s.modes)), ", "))
		}
		if n.Mode != engine.Unstated && n.Mode != mode {
			return n, fmt.Errorf("%s contradicts %s: keep one", s.names[0], n.Param)
		}
		n.Mode, n.Param = mode, s.names[0]+"="+value
	}
	switch on := d.Bool("useSSL", false); {
	case !d.Has("useSSL"):
	case n.Mode == engine.Unstated:
		n.Mode, n.Param = map[bool]engine.TLSMode{true: engine.Require, false: engine.Disable}[on], "useSSL"
	case on == (n.Mode == engine.Disable):
		return n, fmt.Errorf("useSSL contradicts %s: keep one", n.Param)
	}
	return n, nil
}

// stated reports whether anything but the mode asks for TLS.
func stated(n engine.NativeTLS, ours dsn.TLSOptions, base *tls.Config) bool {
	return n.CAFile+n.CertFile+n.KeyFile != "" || ours != (dsn.TLSOptions{}) || base != nil
}

// resolveTLS returns nil for plaintext. With nothing said it prefers TLS, unverified, except
// on a socket.
func resolveTLS(n engine.NativeTLS, ours dsn.TLSOptions, base *tls.Config, socket bool) (secure *dsn.TLS, optional bool, err error) {
	if n.Mode >= engine.Require || stated(n, ours, base) {
		secure, err = n.Mandatory(ours, base)
		return secure, false, err
	}
	if n.Mode == engine.Disable || socket {
		return nil, false, nil
	}
	secure, err = dsn.TLSOptions{VerifyPeer: new(false), VerifyPeerName: new(false)}.Load(nil)
	return secure, true, err
}
