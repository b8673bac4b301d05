package memcache

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// dialer makes the connections to one server.
type dialer struct {
	network, addr string
	dial          func(ctx context.Context, network, addr string) (net.Conn, error)
	timeout       time.Duration
	tls           *dsn.TLS          // nil for plaintext
	credentials   store.Credentials // nil for none
}

// connect returns a connection that is authenticated, to a server that can keep
// the contract.
func (d dialer) connect(ctx context.Context) (*conn, error) {
	limited, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	c, err := d.handshake(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("no answer within %v (timeout): %w", d.timeout, err)
	}
	return c, err
}

func (d dialer) handshake(ctx context.Context) (*conn, error) {
	nc, err := d.dial(ctx, d.network, d.addr)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = context.DeadlineExceeded // The socket's timer fired before the context's.
	}
	if err != nil {
		return nil, err
	}
	if d.tls != nil {
		host, _, _ := net.SplitHostPort(d.addr)
		encrypted := tls.Client(nc, d.tls.Config(host))
		// The application's TLS callbacks run in this.
		if err := panics.Catch(func() error { return encrypted.HandshakeContext(ctx) }); err != nil {
			_ = nc.Close()
			return nil, explain(err, "the TLS handshake failed: if the server runs without -Z, use the plaintext scheme, memcache://")
		}
		nc = encrypted
	}
	c := newConn(nc)
	fit, err := c.during(ctx, func(c *conn) error {
		if err := d.greet(ctx, c); err != nil {
			return err
		}
		return vet(c)
	})
	if fit {
		return c, nil
	}
	c.discard()
	if err == nil {
		err = ctx.Err()
	}
	return nil, err
}

// explain adds the cure for a TLS error, or else the one given.
func explain(err error, otherwise string) error {
	if explained := dsn.ExplainTLS(err); explained != err { //nolint:errorlint // It returns others as they are.
		return explained
	}
	return fmt.Errorf("%w; %s", err, otherwise)
}

// greet authenticates only when told to: a server without -Y would keep the
// credentials as an item that anyone can read.
func (d dialer) greet(ctx context.Context, c *conn) error {
	const sasl = "with SASL (-S), which rules out the text protocol: use -Y in its place"
	// A server of the binary protocol hangs up only once it has a header's 24 bytes.
	reply, err := c.ask(fmt.Sprintf("%-24s", "version"))
	switch {
	case err != nil && d.tls != nil:
		return explain(err, "the server hung up: it may want a client certificate (set cert_file and key_file), or run "+sasl)
	case err != nil:
		return explain(err, "the server hung up: it may want TLS (use memcaches://), or run "+sasl)
	case strings.HasPrefix(reply, "VERSION ") && d.credentials != nil:
		return errors.New("the server asks for no password, so the credentials would be ignored: start it with -Y, or remove them")
	case strings.HasPrefix(reply, "VERSION "):
		return nil
	case !strings.Contains(reply, "unauthenticated"):
		return fmt.Errorf("%w; check that this is memcached's port, and whether it wants TLS (memcaches://)", replyError(reply))
	case d.credentials == nil:
		return errors.New("the server wants a user and password: write USER:PASSWORD@ before the host")
	}

	user, password, err := d.credentials(ctx)
	if err != nil {
		return fmt.Errorf("credentials: %w", err)
	}
	if err := checkCredentials(user, password); err != nil {
		return err
	}
	secret := user + " " + password
	reply, err = c.ask("set auth 0 0 ", strconv.Itoa(len(secret)), "\r\n", secret)
	if err == nil && reply != "STORED" {
		return errors.New("authentication failed: check the user and password against the server's -Y file")
	}
	return err
}

func checkCredentials(user, password string) error {
	if user == "" || password == "" {
		return errors.New("memcached needs both a user and a password: write USER:PASSWORD@ before the host")
	}
	if strings.ContainsAny(user+password, " \r\n\x00") {
		return errors.New("memcached takes no space, line end or NUL in a user or password")
	}
	return nil
}

// vet refuses a server that is too old or has no CAS ids. One that hides its
// settings is caught at the first hit.
func vet(c *conn) error {
	settings, err := c.stats("stats settings")
	if err != nil {
		return err
	}
	if settings["cas_enabled"] == "no" {
		return errNoCAS
	}
	if err = c.ping(); errors.As(err, new(replyError)) {
		return fmt.Errorf("%w to a meta command: use memcached 1.6 or later", err)
	}
	return err
}
