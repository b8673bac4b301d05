package oracle

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	goora "github.com/sijms/go-ora/v2"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func init() {
	engine.BindOracleBlobs(blob)
	engine.Register(configure, "oracle")
}

// blob binds a short value as RAW, which saves the round trips of a temporary LOB.
func blob(value []byte) driver.Value {
	const maxRaw = 2000
	if len(value) <= maxRaw {
		return value
	}
	return goora.Blob{Data: value}
}

func configure(d *dsn.DSN, cfg store.Config) (server engine.Server, err error) {
	server.Dialect = engine.Oracle
	if server.User, server.Password, err = engine.Login(d, cfg); err != nil {
		return server, err
	}
	// go-ora answers a context that ends by asking the server to stop, so only
	// its own timeout ends a call to one that is frozen.
	query := url.Values{"TIMEOUT": {seconds(d.ReadTimeout)}, "CONNECTION TIMEOUT": {seconds(d.Timeout)}}
	for _, name := range []string{"SID", "INSTANCE NAME", "ENCRYPTION", "DATA INTEGRITY"} {
		if value := d.Text(strings.ReplaceAll(name, " ", "_"), name); value != "" {
			query.Set(name, value)
		}
	}
	service := strings.TrimPrefix(d.Path, "/")
	if (service == "") == !query.Has("SID") {
		return server, errors.New("name a service or a sid, and not both: write oracle://USER:PASSWORD@HOST:PORT/SERVICE")
	}
	ours := d.TLSOptions()
	secure, err := resolveTLS(d, ours, cfg.TLS)
	if err != nil {
		return server, err
	}
	if ours.ServerName != "" || cfg.TLS != nil && cfg.TLS.ServerName != "" {
		return server, errors.New("go-ora always expects the name that it dials, so server_name would be ignored: connect by the certificate's name")
	}
	addrs := d.Addrs(1521)
	if secure != nil {
		query.Set("SSL", "true")
		server.Identity = inspect.DescribeTLS(secure.Verifies())
	}
	server.Identity += fmt.Sprintf("%q %q %s", addrs, service, query.Encode())
	for _, addr := range addrs {
		server.Dial = append(server.Dial, dial(url.URL{Scheme: "oracle", Host: addr, Path: "/" + service, RawQuery: query.Encode()}, secure))
	}
	return server, nil
}

func seconds(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }

// resolveTLS returns nil for plaintext. It reads go-ora's two parameters itself,
// since go-ora takes SSL VERIFY=1 for false.
func resolveTLS(d *dsn.DSN, ours dsn.TLSOptions, base *tls.Config) (*dsn.TLS, error) {
	on, verify := d.Bool("ssl", false), d.Bool("ssl verify", true)
	n := engine.NativeTLS{Param: "ssl"}
	switch stated := ours != (dsn.TLSOptions{}) || base != nil || d.Has("ssl verify"); {
	case !on && !stated:
		return nil, nil
	case !on && d.Has("ssl"):
		n.Mode = engine.Disable
	case !verify:
		if ours.VerifyPeer != nil && *ours.VerifyPeer || ours.VerifyPeerName != nil && *ours.VerifyPeerName {
			return nil, errors.New("ssl verify contradicts verify_peer or verify_peer_name: keep one")
		}
		ours.VerifyPeer, ours.VerifyPeerName = new(false), new(false)
	case d.Has("ssl verify") || !stated:
		n.Mode, n.Param = engine.VerifyFull, "ssl verify"
	}
	return n.Mandatory(ours, base)
}

func dial(address url.URL, secure *dsn.TLS) engine.Dial {
	return func(ctx context.Context, user, password string) (link engine.Link, err error) {
		address := address
		address.User = url.UserPassword(user, password)
		if _, err := url.Parse(address.String()); err != nil {
			return link, errors.New("the host is not one that go-ora can read") // Its own error would quote the password.
		}
		connector := goora.NewConnector(address.String()).(*goora.OracleConnector)
		link.Addr, link.TLS = address.Host, inspect.Plaintext
		if secure != nil {
			host, _, _ := net.SplitHostPort(address.Host)
			connector.WithTLSConfig(secure.Config(host))
			link.TLS = inspect.DescribeTLS(secure.Verifies())
		}
		sockets := new(loginDialer)
		sockets.deadline, _ = ctx.Deadline()
		connector.Dialer(sockets)
		link.Conn, err = connector.Connect(ctx)
		sockets.over.Store(true)
		return link, err
	}
}
