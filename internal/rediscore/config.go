package rediscore

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// The topologies, as schemes and reports name them.
const (
	Standalone = "standalone"
	Cluster    = "cluster"
	Sentinel   = "sentinel"
)

const (
	defaultPort         = 6379
	defaultSentinelPort = 26379
	defaultPoolSize     = 16
)

// config is what a DSN says.
type config struct {
	topology      string
	network       string
	addrs         []string // the server, the cluster's seeds, or the sentinels
	master        string
	login         Login
	sentinelLogin Login
	tls           *dsn.TLS // nil for plaintext
	pool          dsn.Pool
	limits        pool.Limits
	dialTimeout   time.Duration
	confirm       bool
}

func readDSN(d *dsn.DSN, cfg store.Config) (c config, err error) {
	base, variant, _ := strings.Cut(strings.Replace(d.Scheme, "-", "+", 1), "+")
	c = config{topology: cmp.Or(variant, Standalone), dialTimeout: d.Timeout, pool: d.Pool(), confirm: d.Bool("confirm", true)}
	if c.limits, err = pool.LimitsOf(d, defaultPoolSize); err != nil {
		return c, err
	}

	masterNames := []string{"master_name", "master_set", "sentinelMasterId"}
	if variant != Sentinel && (d.Has(masterNames...) || d.Has("sentinel_username", "sentinel_password")) {
		return c, fmt.Errorf("for Sentinel write %s+sentinel://USER:PASSWORD@HOST:26379/MASTER/DB?sentinel_username=…&sentinel_password=…, where the userinfo is for the data nodes", base)
	}
	if err := c.readLogin(d, cfg); err != nil {
		return c, err
	}
	path := strings.Trim(d.Path, "/")
	switch variant {
	case "unix":
		if len(d.Hosts) > 0 || path == "" {
			return c, fmt.Errorf("write %s:///PATH, with three slashes, for a Unix socket", d.Scheme)
		}
		if d.TLSOptions() != (dsn.TLSOptions{}) || cfg.TLS != nil {
			return c, errors.New("a Unix socket has no TLS: remove the TLS options")
		}
		c.topology, c.network, c.addrs, path = Standalone, "unix", []string{d.Path}, ""
	case Sentinel:
		c.sentinelLogin = Login{User: d.Text("sentinel_username"), Password: d.Text("sentinel_password")}
		if c.master = d.Text(masterNames...); c.master == "" {
			c.master, path, _ = strings.Cut(path, "/")
		}
		if c.master == "" {
			return c, fmt.Errorf("name the master: %s://HOST:26379/MASTER", d.Scheme)
		}
		err = c.readHosts(d, base, defaultSentinelPort)
	default:
		err = c.readHosts(d, base, defaultPort)
	}
	if err != nil {
		return c, err
	}
	if err := c.readDB(d, base, path); err != nil {
		return c, err
	}
	if c.tls, err = d.TLS(base == "rediss" || base == "valkeys" || base == "tls", cfg.TLS); err != nil {
		return c, err
	}
	return c, d.Err()
}

func (c *config) readLogin(d *dsn.DSN, cfg store.Config) error {
	user, password := d.PasswordFirst()
	userParam, passwordParam := d.Text("username"), d.Text("password")
	if user != "" && userParam != "" || password != "" && passwordParam != "" {
		return errors.New("credentials are given both before the @ and as parameters: keep one (sentinels take sentinel_username and sentinel_password)")
	}
	c.login = Login{User: cmp.Or(user, userParam), Password: cmp.Or(password, passwordParam)}
	if cfg.Credentials != nil && c.login.Password != "" {
		return errors.New("both the DSN and WithCredentials give a password: keep one")
	}
	return nil
}

func (c *config) readHosts(d *dsn.DSN, base string, port int) error {
	more := d.List("addr")
	if len(d.Hosts) > 0 || len(more) == 0 {
		c.addrs = d.Addrs(port)
	}
	for _, list := range more {
		hosts, err := dsn.ParseHosts(list)
		if err != nil {
			return err
		}
		for _, h := range hosts {
			c.addrs = append(c.addrs, h.Addr(port))
		}
	}
	if len(c.addrs) > 1 && c.topology == Standalone {
		return fmt.Errorf("several hosts need %s+cluster:// or %[1]s+sentinel://", base)
	}
	if c.network = map[int]string{0: "tcp", 4: "tcp4", 6: "tcp6"}[d.Int("family", 0)]; c.network == "" {
		return errors.New("family must be 4, 6, or 0 for either")
	}
	return nil
}

func (c *config) readDB(d *dsn.DSN, base, path string) error {
	c.login.DB = d.Int("db", 0)
	if path == "" {
		return nil
	}
	db, err := strconv.ParseUint(path, 10, 31)
	switch {
	case err != nil:
		return fmt.Errorf("the path must end in a database number (for a Unix socket write %s+unix:///PATH, and for Sentinel %s+sentinel://HOST/MASTER/DB)",
			map[bool]string{true: "valkey", false: "redis"}[strings.HasPrefix(base, "valkey")], base)
	case d.Has("db") && c.login.DB != int(db):
		return errors.New("the path and the db parameter name different databases: keep one")
	}
	c.login.DB = int(db)
	return nil
}
