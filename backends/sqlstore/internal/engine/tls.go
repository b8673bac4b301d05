package engine

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/sojourn/sojourn/store/dsn"
)

// TLSMode is what a database's own parameter asks for.
type TLSMode int

// The modes, from the weakest.
const (
	Unstated   TLSMode = iota
	Disable            // plaintext
	Prefer             // unverified TLS, or plaintext
	Require            // TLS, verified only if something else says so
	VerifyCA           // TLS with the chain verified
	VerifyFull         // TLS with the chain and the name verified
)

// NativeTLS is what a DSN says of TLS in its database's own spelling.
type NativeTLS struct {
	Mode                      TLSMode
	Param                     string // the one that gave Mode
	CAFile, CertFile, KeyFile string
}

// Mandatory returns the TLS of a DSN that rules plaintext out. A mode is a floor:
// Sojourn's parameters may add checks to it, and never remove one.
func (n NativeTLS) Mandatory(ours dsn.TLSOptions, base *tls.Config) (*dsn.TLS, error) {
	if n.Mode == Disable || n.Mode == Prefer {
		return nil, fmt.Errorf("%s allows plaintext, which contradicts the other TLS settings: remove one or the other", n.Param)
	}
	off := func(check *bool) bool { return check != nil && !*check }
	if off(ours.VerifyPeer) && n.Mode >= VerifyCA || off(ours.VerifyPeerName) && n.Mode == VerifyFull {
		return nil, fmt.Errorf("%s asks for a check that verify_peer or verify_peer_name turns off: keep one", n.Param)
	}
	native := ours == dsn.TLSOptions{} && base == nil
	switch {
	case n.Mode == VerifyFull:
		ours.VerifyPeer, ours.VerifyPeerName = new(true), new(true)
	case n.Mode == VerifyCA, native && n.CAFile != "":
		ours.VerifyPeer, ours.VerifyPeerName = new(true), cmp.Or(ours.VerifyPeerName, new(ours.ServerName != ""))
	case native:
		ours.VerifyPeer, ours.VerifyPeerName = new(false), new(false)
	}
	for _, file := range []struct {
		name, theirs string
		ours         *string
	}{{"ca_file", n.CAFile, &ours.CAFile}, {"cert_file", n.CertFile, &ours.CertFile}, {"key_file", n.KeyFile, &ours.KeyFile}} {
		if *file.ours = cmp.Or(*file.ours, file.theirs); file.theirs != "" && *file.ours != file.theirs {
			return nil, fmt.Errorf("%s contradicts the database's own parameter for that file: keep one", file.name)
		}
	}
	return ours.Load(base)
}

// Local reports whether a host is this machine: a Unix socket, or loopback. TLS to any
// other is verified, unless the DSN says otherwise.
func Local(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost") || strings.HasPrefix(host, "/") || strings.HasPrefix(host, "@")
}

// ByDefault adds the ways out to the errors of a Dial whose TLS is verified because the DSN
// says nothing of it. weaker names the database's other modes.
func ByDefault(dial Dial, weaker string) Dial {
	return func(ctx context.Context, user, password string) (Link, error) {
		link, err := dial(ctx, user, password)
		if err != nil && (strings.Contains(err.Error(), "x509: ") || errors.Is(err, ErrNoTLS)) {
			err = fmt.Errorf("%w; TLS to another machine is verified by default: set ca_file for a private CA, or choose %s", err, weaker)
		}
		return link, err
	}
}

// ErrNoTLS is for a driver's package to add to its own words for that.
var ErrNoTLS = errors.New("the server has no TLS: set it up there, or allow plaintext in the DSN")
