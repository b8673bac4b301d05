// Package pgwire connects through pgx, to PostgreSQL and to H2.
package pgwire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/internal/socket"
	"github.com/sojourn/sojourn/kit/inspect"
)

// Settings are libpq's, by keyword. They hold no secret.
type Settings map[string]string

func (s Settings) String() string {
	var b strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	for _, keyword := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&b, "%s='%s' ", keyword, escape.Replace(s[keyword]))
	}
	return b.String()
}

// Parse returns the configuration that s describes, with libpq's environment
// variables and files for what it leaves out.
func (s Settings) Parse(keyPassword string, logger *slog.Logger) (*pgx.ConnConfig, error) {
	var options pgx.ParseConfigOptions
	options.GetSSLPassword = func(context.Context) string { return keyPassword }
	config, err := pgx.ParseConfigWithOptions(s.String(), options)
	if err != nil {
		return nil, err
	}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
		logger.Info("sqlstore: notice from the server", "severity", n.Severity, "message", n.Message)
	}
	return config, nil
}

// Dial connects as config says. verified describes what its TLS checks.
func Dial(config *pgx.ConnConfig, verified string) engine.Dial {
	return func(ctx context.Context, user, password string) (engine.Link, error) {
		config := config.Copy()
		if user != "" {
			config.User = user
		}
		if password != "" {
			config.Password = password
		}
		conn, err := stdlib.GetConnector(*config, stdlib.OptionShouldPing(needsPing)).Connect(ctx)
		if err != nil {
			return engine.Link{}, explain(err)
		}
		socket := conn.(*stdlib.Conn).Conn().PgConn().Conn()
		link := engine.Link{Conn: conn, Addr: socket.RemoteAddr().String(), TLS: inspect.Plaintext}
		if _, ok := socket.(*tls.Conn); ok {
			link.TLS = verified
		}
		return link, nil
	}
}

// needsPing reports whether a connection must be proved before it is used again.
func needsPing(ctx context.Context, p stdlib.ShouldPingParams) bool {
	if engine.Reading(ctx) {
		p.IdleDuration = 0
	}
	return !socket.Trusted(p.Conn.PgConn().Conn(), p.IdleDuration)
}

// Pooled reports whether a connection leads to a pooler, such as PgBouncer. That makes up
// the process id in its greeting, since it has no one process to name.
func Pooled(ctx context.Context, link engine.Link) (bool, error) {
	conn := link.Conn.(*stdlib.Conn).Conn().PgConn()
	results, err := conn.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return false, err
	}
	return string(results[0].Rows[0][0]) != fmt.Sprint(conn.PID()), nil
}

func explain(err error) error {
	var refusal *pgconn.PgError
	switch {
	case errors.As(err, &refusal) && strings.HasPrefix(refusal.Code, "28"):
		return fmt.Errorf("%w; check the user and password, and that the server admits them from here", err)
	case strings.Contains(err.Error(), "server refused TLS connection") && refusal == nil:
		return fmt.Errorf("%w; %w", err, engine.ErrNoTLS)
	}
	return err
}
