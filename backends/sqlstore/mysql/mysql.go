package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func init() { engine.Register(configure, "mysql", "mariadb") }

var charsetRE = regexp.MustCompile(`^\w+$`)

func configure(d *dsn.DSN, cfg store.Config) (server engine.Server, err error) {
	server.Dialect, server.Prepare = engine.MySQL, true
	if server.User, server.Password, err = engine.Login(d, cfg); err != nil {
		return server, err
	}
	config := mysql.NewConfig()
	config.DBName = strings.TrimPrefix(d.Path, "/")
	config.Logger = logger{cfg.Logger}
	config.Params = map[string]string{"autocommit": "1", "sql_mode": "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"} // whatever the server's defaults
	config.ParseTime = d.Bool("parseTime", false)
	cleartext, charset, socket := d.Bool("allowCleartextPasswords", false), d.Text("charset"), d.Text("socket", "unix_socket")
	ours := d.TLSOptions()
	native, err := readTLS(d)
	if err != nil {
		return server, err
	}
	if d.Has("charset") {
		if !charsetRE.MatchString(charset) {
			return server, errors.New("charset must be one name, such as utf8mb4")
		}
		if err := config.Apply(mysql.Charset(charset, "")); err != nil {
			return server, err
		}
	}
	if config.DBName == "" && !strings.Contains(d.Text("table"), ".") {
		return server, errors.New("no database is named: write mysql://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	addrs := d.Addrs(3306)
	if config.Net = "tcp"; socket != "" {
		if len(addrs) > 1 || addrs[0] != "localhost:3306" {
			return server, errors.New("socket contradicts the host: keep one")
		}
		config.Net, addrs = "unix", []string{socket}
	}

	server.Identity = fmt.Sprintf("%q %q %q %#v %t", addrs, config.DBName, charset, native, cleartext)
	for _, addr := range addrs {
		host, _, _ := net.SplitHostPort(addr)
		native, config := native, config.Clone()
		byDefault := !stated(native, ours, cfg.TLS) && native.Mode == engine.Unstated && socket == "" && !engine.Local(host)
		if byDefault {
			native.Mode = engine.VerifyFull
		}
		secure, optional, err := resolveTLS(native, ours, cfg.TLS, socket != "")
		if err != nil {
			return server, err
		}
		if cleartext && socket == "" && (secure == nil || optional) {
			return server, errors.New("allowCleartextPasswords needs TLS: add ssl-mode=VERIFY_IDENTITY")
		}
		config.AllowFallbackToPlaintext, config.AllowCleartextPasswords = optional, cleartext
		if secure != nil && cfg.Credentials != nil {
			// Cloud tokens go by the cleartext plugin, which is safe with the right server.
			chain, name := secure.Verifies()
			config.AllowCleartextPasswords = cleartext || chain && name
		}
		connect := dial(config, addr, secure)
		if byDefault {
			connect = engine.ByDefault(connect, "ssl-mode=REQUIRED (unverified) or ssl-mode=DISABLED (plaintext)")
		}
		server.Dial = append(server.Dial, connect)
	}
	return server, nil
}

func dial(config *mysql.Config, addr string, secure *dsn.TLS) engine.Dial {
	return func(ctx context.Context, user, password string) (engine.Link, error) {
		link := engine.Link{Addr: addr, TLS: inspect.Plaintext}
		config := config.Clone()
		config.Addr, config.User, config.Passwd = addr, user, password
		if secure != nil {
			host := "localhost"
			if config.Net == "tcp" {
				host, _, _ = net.SplitHostPort(addr)
			}
			// The driver does not say whether it fell back to plaintext.
			config.TLS = secure.Config(host)
			verify := config.TLS.VerifyConnection
			config.TLS.VerifyConnection = func(state tls.ConnectionState) error {
				link.TLS = inspect.DescribeTLS(secure.Verifies())
				return verify(state)
			}
		}
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return link, err
		}
		conn, err := connector.Connect(ctx)
		link.Conn = conn
		return link, explain(err)
	}
}

func explain(err error) error {
	var refusal *mysql.MySQLError
	switch {
	case errors.Is(err, mysql.ErrNoTLS):
		return fmt.Errorf("%w; %w", err, engine.ErrNoTLS)
	case errors.As(err, &refusal) && refusal.Number == 1045:
		return fmt.Errorf("%w; check the user and password, and whether the account requires TLS or a client certificate", err)
	}
	return err
}

// logger takes what the driver would write to stderr.
type logger struct{ *slog.Logger }

func (l logger) Print(v ...any) { l.Warn("sqlstore: mysql driver", "message", fmt.Sprint(v...)) }
