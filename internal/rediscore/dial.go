package rediscore

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/socket"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// dialer makes the connections to one tier: the data nodes, or the sentinels.
type dialer struct {
	config
	client      Client
	sentinels   bool
	credentials store.Credentials
}

// wire is the connection that a client library is given. It ignores the
// library's deadlines, since a call's context ends it.
type wire struct {
	net.Conn
	raw    net.Conn // beneath TLS
	closed atomic.Bool
}

func (*wire) SetDeadline(time.Time) error      { return nil }
func (*wire) SetReadDeadline(time.Time) error  { return nil }
func (*wire) SetWriteDeadline(time.Time) error { return nil }

// Close skips TLS's farewell, which would wait on a frozen server.
func (s *wire) Close() error {
	if !s.closed.Swap(true) {
		_ = s.raw.Close()
	}
	return nil
}

// attached is a library's connection over a socket of ours.
type attached struct {
	conn  Conn
	guard *socket.Guard
	abort func()
}

func (a *attached) Do(ctx context.Context, cmds []Cmd) error {
	a.guard.Begin(ctx)
	interrupted, err := a.guard.End(ctx, a.conn.Do(context.Background(), cmds))
	if interrupted {
		a.abort() // Now, so that the pool does not keep it.
	}
	return err
}

func (a *attached) Close() {
	a.abort()
	a.conn.Close()
}

func (d *dialer) dial(ctx context.Context, addr string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, d.dialTimeout)
	defer cancel()
	login, err := d.currentLogin(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := new(net.Dialer).DialContext(ctx, d.network, addr)
	if err != nil {
		return nil, err
	}
	sock := &wire{Conn: raw, raw: raw}
	a := &attached{guard: socket.NewGuard(raw), abort: func() { _ = sock.Close() }}
	if d.tls != nil {
		secure := tls.Client(raw, d.tlsConfig(addr))
		// The application's TLS callbacks run in this.
		if err := panics.Catch(func() error { return secure.HandshakeContext(ctx) }); err != nil {
			a.abort()
			return nil, explainTLS(fmt.Errorf("TLS handshake: %w", err), "if the server does not speak TLS on this port, use its TLS port or the plaintext scheme")
		}
		sock.Conn = secure
	}
	stop := context.AfterFunc(ctx, a.abort)
	a.conn, err = d.client.Attach(ctx, sock, login)
	if !stop() && err == nil {
		a.Close()
		err = ctx.Err()
	}
	if err != nil {
		a.abort()
		return nil, d.explain(ctx, addr, cmp.Or(ctx.Err(), err), login)
	}
	return &link{conn: a, socket: sock}, nil
}

func (d *dialer) currentLogin(ctx context.Context) (Login, error) {
	if d.sentinels {
		return d.sentinelLogin, nil
	}
	login := d.login
	if d.credentials != nil {
		user, password, err := d.credentials(ctx)
		if err != nil {
			return login, fmt.Errorf("credentials callback: %w", err)
		}
		login.User, login.Password = cmp.Or(user, login.User), password
	}
	return login, nil
}

func (d *dialer) tlsConfig(addr string) *tls.Config {
	var seeds []string
	if !slices.Contains(d.addrs, addr) {
		for _, seed := range d.addrs {
			seeds = append(seeds, hostOf(seed))
		}
	}
	return d.tls.Config(hostOf(addr), seeds...)
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

// explain says what to change after a failed login.
func (d *dialer) explain(ctx context.Context, addr string, err error, login Login) error {
	where := "the DSN's user and password (scheme://USER:PASSWORD@HOST)"
	if d.sentinels {
		where = "sentinel_username and sentinel_password"
	} else if d.credentials != nil {
		where = "what the credentials callback returns"
	}
	reply, answered := errors.AsType[Error](err)
	switch {
	case replied(err, "NOAUTH"):
		return fmt.Errorf("authentication is required (NOAUTH): set %s", where)
	case replied(err, "WRONGPASS"):
		return fmt.Errorf("wrong user or password (WRONGPASS): check %s", where)
	case strings.Contains(string(reply), "without any password configured"):
		return fmt.Errorf("a password was given, but none is set there: remove %s", where)
	case strings.Contains(string(reply), "DB index"), strings.Contains(string(reply), "SELECT"):
		return fmt.Errorf("database %d: %w: name another in the DSN", login.DB, err)
	case answered && login.Password != "":
		return Error(strings.ReplaceAll(reply.Error(), login.Password, "xxxxx"))
	case answered, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("connected, but the login got no answer: %w", err)
	case d.tls == nil && d.answersPing(ctx, addr):
		return errors.New("it answers PING and hangs up on HELLO, as twemproxy does on each command that it lacks: " +
			"a logout could be neither confirmed nor listed through it, so connect to the server itself")
	case d.tls == nil:
		return fmt.Errorf("the connection was dropped at the login: %w; if the server wants TLS, use rediss:// or valkeys://", err)
	}
	// Under TLS 1.3 the server's reset can overtake its alert.
	return explainTLS(fmt.Errorf("the connection was dropped at the login: %w", err), "if the server wants a client certificate, set cert_file and key_file")
}

// answersPing reports whether a server speaks Redis's protocol in plaintext.
func (d *dialer) answersPing(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, d.network, addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	_, _ = io.WriteString(conn, "*1\r\n$4\r\nPING\r\n")
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(reply, "+PONG") || strings.HasPrefix(reply, "-NOAUTH")
}

// explainTLS adds the cure to err, or a guess if err does not show the cause.
func explainTLS(err error, guess string) error {
	if explained := dsn.ExplainTLS(err); explained.Error() != err.Error() {
		return explained
	}
	return fmt.Errorf("%w; %s", err, guess)
}
