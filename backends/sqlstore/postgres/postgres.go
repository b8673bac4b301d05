package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sojourn/sojourn/backends/sqlstore/internal/engine"
	"github.com/sojourn/sojourn/backends/sqlstore/internal/pgwire"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func init() { engine.Register(configure, "postgres", "postgresql") }

// passedOn lists the parameters that go to pgx, each with any other spelling.
// No other does, since pgx sends the server whatever it does not know.
var passedOn = [][]string{
	{"host"}, {"port"}, {"dbname"}, {"passfile"}, {"service"}, {"connect_timeout"}, {"options"}, {"client_encoding"},
	{"application_name", "ApplicationName"}, {"search_path", "currentSchema"},
	{"sslmode"}, {"sslrootcert"}, {"sslcert"}, {"sslkey"}, {"sslsni"}, {"sslnegotiation"}, {"sslcertmode"},
	{"channel_binding", "channelBinding"}, {"require_auth"}, {"target_session_attrs"},
	{"min_protocol_version"}, {"max_protocol_version"}, {"default_query_exec_mode"},
}

var modes = map[string]engine.TLSMode{
	"": engine.Unstated, "disable": engine.Disable, "allow": engine.Prefer, "prefer": engine.Prefer,
	"require": engine.Require, "verify-ca": engine.VerifyCA, "verify-full": engine.VerifyFull,
}

func configure(d *dsn.DSN, cfg store.Config) (server engine.Server, err error) {
	ours, keyPassword, dialer := d.TLSOptions(), d.Text("sslpassword"), keepAlive(d)
	server.Dialect = engine.Postgres
	if server.User, server.Password, err = engine.Login(d, cfg); err != nil {
		return server, err
	}
	settings, err := readSettings(d)
	if err = cmp.Or(d.Err(), err); err != nil {
		return server, err
	}
	if server.User != "" {
		settings["user"] = server.User // to find its line in the password file
	}
	server.Identity = settings.String()

	var secure *dsn.TLS
	if ours != (dsn.TLSOptions{}) || cfg.TLS != nil {
		if keyPassword != "" || settings["sslsni"] == "0" {
			return server, errors.New("sslpassword and sslsni work only beside libpq's other TLS parameters: use sslmode, sslrootcert, sslcert and sslkey alone")
		}
		if secure, err = nativeTLS(settings).Mandatory(ours, cfg.TLS); err != nil {
			return server, err
		}
		settings["sslmode"], settings["sslrootcert"], settings["sslcert"], settings["sslkey"] = "require", "", "", ""
	}
	c := connector{settings: settings, keyPassword: keyPassword, logger: cfg.Logger, secure: secure, dialer: dialer}
	hosts, err := c.hosts()
	if err != nil {
		return server, err
	}
	if dialer != nil {
		server.Identity += fmt.Sprint(dialer.KeepAlive, dialer.KeepAliveConfig)
	}
	if settings["connect_timeout"] != "" && !d.Has("timeout") && hosts[0].ConnectTimeout > 0 {
		d.Timeout = hosts[0].ConnectTimeout
	}
	for i, host := range hosts {
		dial, err := c.dial(i, host)
		if err != nil {
			return server, err
		}
		server.Dial = append(server.Dial, dial)
	}
	return server, nil
}

func readSettings(d *dsn.DSN) (pgwire.Settings, error) {
	s := pgwire.Settings{}
	for _, names := range passedOn {
		if value := d.Text(names...); value != "" {
			s[names[0]] = value
		}
	}
	ssl := d.Bool("ssl", false)
	if gss := d.Text("gssencmode"); gss != "" && gss != "disable" && gss != "prefer" {
		return nil, errors.New("gssencmode must be disable or prefer, since pgx has no GSSAPI encryption: encrypt with sslmode")
	}
	var hosts, ports []string
	for _, h := range d.Hosts {
		hosts, ports = append(hosts, h.Name), append(ports, strings.TrimPrefix(strconv.Itoa(h.Port), "0"))
	}
	for keyword, value := range map[string]string{
		"host": strings.Join(hosts, ","), "port": strings.Join(ports, ","), "dbname": strings.TrimPrefix(d.Path, "/"),
	} {
		if strings.Trim(value, ",") == "" {
			continue
		}
		if s[keyword] != "" && s[keyword] != value {
			return nil, fmt.Errorf("the %s parameter contradicts the URL: keep one", keyword)
		}
		s[keyword] = value
	}

	mode, ok := modes[s["sslmode"]]
	switch {
	case !ok:
		return nil, errors.New("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")
	case d.Has("ssl") && mode == engine.Unstated:
		// JDBC verifies under ssl=true and libpq does not: the safer reading wins.
		s["sslmode"] = map[bool]string{true: "verify-full", false: "disable"}[ssl]
	case d.Has("ssl") && ssl != (mode >= engine.Require):
		return nil, errors.New("ssl contradicts sslmode: keep one")
	}
	switch s["target_session_attrs"] {
	case "", "any", "primary", "read-write":
		s["target_session_attrs"] = "any" // The engine passes over a host that takes no writes.
	default:
		return nil, errors.New("target_session_attrs must be read-write, primary or any: a standby could miss a logout")
	}
	return s, nil
}

func nativeTLS(s pgwire.Settings) engine.NativeTLS {
	n := engine.NativeTLS{Mode: modes[s["sslmode"]], Param: "sslmode=" + s["sslmode"], CAFile: s["sslrootcert"], CertFile: s["sslcert"], KeyFile: s["sslkey"]}
	if n.CAFile == "system" {
		n.CAFile = ""
		if n.Mode == engine.Unstated || n.Mode >= engine.Require {
			n.Mode, n.Param = engine.VerifyFull, "sslrootcert=system"
		}
	}
	return n
}
