package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/backends/sqlstore/internal/pgwire"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store/dsn"
)

// connector is what a DSN says of connecting.
type connector struct {
	settings    pgwire.Settings
	keyPassword string
	logger      *slog.Logger
	secure      *dsn.TLS    // nil unless our own TLS options are set
	dialer      *net.Dialer // nil for pgx's
}

// hosts returns a configuration for each host, from the files that libpq's parameters
// name as they are now.
func (c connector) hosts() ([]*pgx.ConnConfig, error) {
	config, err := c.settings.Parse(c.keyPassword, c.logger)
	if err != nil {
		return nil, err
	}
	if c.dialer != nil {
		config.DialFunc = c.dialer.DialContext
	}
	if c.secure != nil {
		err = replaceTLS(config, c.secure)
	}
	return eachHost(config), err
}

// dial returns the way to the ith host.
func (c connector) dial(i int, host *pgx.ConnConfig) (engine.Dial, error) {
	// Left to itself, pgx tries TLS unverified, and then plaintext unless it negotiates directly.
	unstated := c.settings["sslmode"] == "" && os.Getenv("PGSSLMODE") == "" && host.TLSConfig != nil &&
		host.TLSConfig.InsecureSkipVerify && (len(host.Fallbacks) > 0 || host.SSLNegotiation == "direct")
	if unstated && !engine.Local(host.Host) {
		c.settings = maps.Clone(c.settings)
		c.settings["sslmode"] = "verify-full"
		hosts, err := c.hosts()
		if err != nil {
			return nil, err
		}
		dial, err := c.dial(i, hosts[i])
		return engine.ByDefault(dial, "sslmode=require (unverified) or sslmode=disable (plaintext)"), err
	}

	var pooled atomic.Bool
	return func(ctx context.Context, user, password string) (engine.Link, error) {
		config := host.Copy()
		c.renewRoots(i, config.TLSConfig)
		if !pooled.Load() {
			link, err := pgwire.Dial(config, c.verified(config))(ctx, user, password)
			if err != nil || c.settings["default_query_exec_mode"] != "" {
				return link, err
			}
			found, err := pgwire.Pooled(ctx, link)
			if !found && err == nil {
				return link, nil
			}
			if _ = link.Close(); err != nil {
				return engine.Link{}, err
			}
			pooled.Store(true)
		}
		// A pooler gives each transaction any connection, so no statement can have a name.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		return pgwire.Dial(config, c.verified(config))(ctx, user, password)
	}, nil
}

// renewRoots reads sslrootcert again, as pgx does only for a client's certificate. All else
// stays as it was at Open, since the environment may have changed.
func (c connector) renewRoots(i int, config *tls.Config) {
	if c.secure != nil || config == nil || config.RootCAs == nil {
		return
	}
	hosts, err := c.hosts()
	if err != nil || i >= len(hosts) {
		return
	}
	// Under verify-ca, the roots are in a function of pgx's.
	fresh := hosts[i].TLSConfig
	if fresh != nil && fresh.RootCAs != nil && (fresh.VerifyPeerCertificate == nil) == (config.VerifyPeerCertificate == nil) {
		config.RootCAs, config.VerifyPeerCertificate = fresh.RootCAs, fresh.VerifyPeerCertificate
	}
}

// verified describes what a host's TLS checks.
func (c connector) verified(config *pgx.ConnConfig) string {
	switch t := config.TLSConfig; {
	case c.secure != nil:
		return inspect.DescribeTLS(c.secure.Verifies())
	case t == nil:
		return inspect.DescribeTLS(false, false) // sslmode=allow tries TLS second.
	default:
		return inspect.DescribeTLS(!t.InsecureSkipVerify || t.VerifyPeerCertificate != nil, !t.InsecureSkipVerify)
	}
}

// eachHost splits a configuration by host, so that each gets its own time.
// A host's own fallbacks, with and without TLS, stay together.
func eachHost(config *pgx.ConnConfig) []*pgx.ConnConfig {
	// The copies are shallow: pgx finds a client certificate by its *tls.Config.
	last := new(*config)
	last.Fallbacks = nil
	configs := []*pgx.ConnConfig{last}
	for _, f := range config.Fallbacks {
		if f.Host == last.Host && f.Port == last.Port {
			last.Fallbacks = append(last.Fallbacks, f)
			continue
		}
		last = new(*config)
		last.Host, last.Port, last.TLSConfig, last.Fallbacks = f.Host, f.Port, f.TLSConfig, nil
		configs = append(configs, last)
	}
	return configs
}

// replaceTLS gives every host, the fallbacks too, Sojourn's TLS in place of pgx's.
func replaceTLS(config *pgx.ConnConfig, secure *dsn.TLS) (err error) {
	replace := func(host string, old *tls.Config) *tls.Config {
		if old == nil {
			err = errors.New("a Unix socket has no TLS: name a host, or remove the TLS settings")
			return nil
		}
		c := secure.Config(host)
		c.NextProtos = old.NextProtos
		return c
	}
	config.TLSConfig = replace(config.Host, config.TLSConfig)
	for _, f := range config.Fallbacks {
		f.TLSConfig = replace(f.Host, f.TLSConfig)
	}
	return err
}
