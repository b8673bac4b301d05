package dsn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// TLSOptions is what a DSN says of TLS. The two checks are independent: turning
// one off leaves the other on.
type TLSOptions struct {
	VerifyPeer     *bool  // verify_peer: check the chain; nil means on
	VerifyPeerName *bool  // verify_peer_name: check the host name; nil means on
	CAFile         string // ca_file: trust these authorities, in place of the system's
	CertFile       string // cert_file: the client's certificate
	KeyFile        string // key_file: its key, if not in CertFile
	ServerName     string // server_name: the name to expect, in place of the host's
}

// TLSOptions reads the TLS parameters, and the spellings of redis-py and
// valkey-go. The result is zero if there are none. Most backends want [DSN.TLS].
func (d *DSN) TLSOptions() TLSOptions {
	text := func(names ...string) string {
		value := d.Text(names...)
		switch {
		case value == "" && d.Has(names...):
			d.fail(fmt.Errorf("dsn: %s is empty: give a value, or leave it out", names[0]))
		case isPEM(value):
			d.fail(fmt.Errorf("dsn: %s takes the path of a file, not its contents", names[0]))
			return "" // An error about the file would quote it.
		}
		return value
	}
	o := TLSOptions{
		CAFile:     text("ca_file", "ssl_ca_certs"),
		CertFile:   text("cert_file", "ssl_certfile"),
		KeyFile:    text("key_file", "ssl_keyfile"),
		ServerName: text("server_name"),
	}
	set := func(name string, on bool, checks ...**bool) {
		if !d.Has(name) {
			return
		}
		for _, check := range checks {
			if *check != nil && **check != on {
				d.fail(fmt.Errorf("dsn: %s contradicts another TLS parameter: keep one", name))
			}
			*check = &on
		}
	}
	set("verify_peer", d.Bool("verify_peer", true), &o.VerifyPeer)
	set("verify_peer_name", d.Bool("verify_peer_name", true), &o.VerifyPeerName)
	set("ssl_check_hostname", d.Bool("ssl_check_hostname", true), &o.VerifyPeerName)
	set("skip_verify", !d.Bool("skip_verify", false), &o.VerifyPeer, &o.VerifyPeerName)
	switch strings.TrimPrefix(strings.ToLower(d.Text("ssl_cert_reqs")), "cert_") {
	case "none":
		set("ssl_cert_reqs", false, &o.VerifyPeer, &o.VerifyPeerName)
	case "required", "optional": // A client treats the two alike.
		set("ssl_cert_reqs", true, &o.VerifyPeer)
	default:
		if d.Has("ssl_cert_reqs") {
			d.fail(errors.New("dsn: ssl_cert_reqs must be none, optional or required"))
		}
	}
	return o
}

// TLS reads the TLS parameters and loads their files on top of base, which may
// be nil. If the scheme is not secure it returns nil, and refuses any TLS
// setting, since that would be ignored.
func (d *DSN) TLS(secure bool, base *tls.Config) (*TLS, error) {
	o := d.TLSOptions()
	switch {
	case d.err != nil:
		return nil, d.err
	case secure:
		return o.Load(base)
	case o != TLSOptions{} || base != nil:
		first, rest, _ := strings.Cut(strings.Replace(d.Scheme, "-", "+", 1), "+")
		return nil, fmt.Errorf("dsn: %s:// is plaintext, so TLS options (verify_peer, ca_file and the like) would be ignored: use %s://, or remove them",
			d.Scheme, strings.TrimSuffix(first+"s+"+strings.TrimSuffix(rest, "unix"), "+"))
	}
	return nil, nil
}

// TLS makes the configurations of a store's connections. Each handshake reads ca_file,
// cert_file and key_file again, so a renewed file is used with no restart.
type TLS struct {
	base        *tls.Config
	chain, name bool
	roots       func() *x509.CertPool // nil without ca_file
}

// Load reads the files that o names, on top of base, which may be nil.
func (o TLSOptions) Load(base *tls.Config) (_ *TLS, err error) {
	c := base.Clone()
	if c == nil {
		c = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	verify := !c.InsecureSkipVerify
	t := &TLS{base: c, chain: *cmp.Or(o.VerifyPeer, &verify), name: *cmp.Or(o.VerifyPeerName, &verify)}
	c.ServerName = cmp.Or(o.ServerName, c.ServerName)
	if o.CAFile != "" {
		if t.roots, err = renewing(func() (*x509.CertPool, error) { return loadRoots(o.CAFile) }); err != nil {
			return nil, fmt.Errorf("dsn: ca_file: %w", err)
		}
	}
	if o.CertFile == "" && o.KeyFile != "" {
		return nil, errors.New("dsn: key_file needs cert_file")
	}
	if o.CertFile != "" {
		cert, err := renewing(func() (tls.Certificate, error) { return loadKeyPair(o.CertFile, cmp.Or(o.KeyFile, o.CertFile)) })
		if err != nil {
			return nil, fmt.Errorf("dsn: cert_file and key_file: %w", err)
		}
		c.Certificates = nil
		c.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if current := new(cert()); request.SupportsCertificate(current) == nil {
				return current, nil
			}
			return new(tls.Certificate), nil // None, as crypto/tls would choose.
		}
	}
	return t, nil
}

// renewing loads something now, and returns a function that loads it again. If that fails,
// as between the renewal of a certificate and of its key, it gives the last good one.
func renewing[T any](load func() (T, error)) (func() T, error) {
	var mu sync.Mutex
	last, err := load()
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if next, err := load(); err == nil {
			last = next
		}
		return last
	}, err
}

// Verifies reports which of the two checks are on.
func (t *TLS) Verifies() (chain, name bool) { return t.chain, t.name }

// Config returns the configuration for a connection to host, given without its
// port. For a node that was discovered and not named in the DSN, pass the DSN's
// hosts as seeds: a node announced by its IP address may then show a
// certificate for one of their names, as in a managed cluster.
//
// For a client that takes one configuration for all its hosts, pass "" and those hosts.
// A server must then show the name that the client dialled, or if that was an IP
// address, one of those among the hosts.
func (t *TLS) Config(host string, seeds ...string) *tls.Config {
	c := t.base.Clone()
	names := []string{cmp.Or(c.ServerName, host)}
	switch {
	case names[0] == "":
		names = slices.DeleteFunc(slices.Clone(seeds), func(seed string) bool { return !isIP(seed) })
	case c.ServerName == "" && isIP(host):
		names = append(names, slices.DeleteFunc(slices.Clone(seeds), isIP)...)
		fallthrough
	default:
		c.ServerName = names[min(1, len(names)-1)] // A DNS name if there is one, for SNI.
	}
	// crypto/tls makes both checks or neither, with fixed roots, and for a ServerName
	// that some clients overwrite.
	dialled := c.ServerName == ""
	c.InsecureSkipVerify, c.VerifyPeerCertificate = true, nil
	c.VerifyConnection = func(cs tls.ConnectionState) error {
		if dialled && cs.ServerName != "" {
			return t.verify(cs, []string{cs.ServerName})
		}
		return t.verify(cs, names)
	}
	return c
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func (t *TLS) verify(cs tls.ConnectionState, names []string) (err error) {
	if len(cs.PeerCertificates) == 0 {
		return errors.New("tls: the server showed no certificate")
	}
	leaf := cs.PeerCertificates[0]
	if t.chain {
		opts := x509.VerifyOptions{Roots: t.base.RootCAs, Intermediates: x509.NewCertPool()}
		if t.roots != nil {
			opts.Roots = t.roots()
		}
		if t.base.Time != nil {
			opts.CurrentTime = t.base.Time()
		}
		for _, cert := range cs.PeerCertificates[1:] {
			opts.Intermediates.AddCert(cert)
		}
		if cs.VerifiedChains, err = leaf.Verify(opts); err != nil {
			return err
		}
	}
	if t.name {
		err = errors.New("tls: no host name is known to check the certificate against: set server_name")
		for _, name := range names {
			if err = leaf.VerifyHostname(name); err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	// The caller's own checks run after ours, as they do in crypto/tls.
	if check := t.base.VerifyPeerCertificate; check != nil {
		raw := make([][]byte, len(cs.PeerCertificates))
		for i, cert := range cs.PeerCertificates {
			raw[i] = cert.Raw
		}
		if err := check(raw, cs.VerifiedChains); err != nil {
			return err
		}
	}
	if check := t.base.VerifyConnection; check != nil {
		return check(cs)
	}
	return nil
}

// ExplainTLS adds the cure to an error from a TLS handshake, and returns any
// other error as it is.
func ExplainTLS(err error) error {
	var cure string
	mismatch, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(x509.UnknownAuthorityError)):
		cure = "the server's certificate is not from a trusted CA: set ca_file to the CA that signed it, or to the certificate itself if it is self-signed (verify_peer=0 skips this check)"
	case misnamed && len(mismatch.Certificate.DNSNames)+len(mismatch.Certificate.IPAddresses) == 0:
		cure = "the server's certificate names no host, as a Common Name does not count: reissue it with a subjectAltName, or set verify_peer_name=0, with ca_file if it is self-signed"
	case misnamed:
		cure = "the server's certificate is for another name: connect by that name, or set server_name (verify_peer_name=0 skips this check)"
	case errors.As(err, new(x509.CertificateInvalidError)):
		cure = "renew the server's certificate, or check this machine's clock"
	case errors.As(err, new(tls.RecordHeaderError)):
		cure = "the server does not speak TLS on this port: use its TLS port, or the plaintext scheme"
	case strings.Contains(err.Error(), "remote error: tls:") && strings.Contains(err.Error(), "certificate"):
		// crypto/tls does not export the type of a peer's alert.
		cure = "the server wants a client certificate that it trusts: set cert_file and key_file"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, cure)
}
