package memcache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/internal/inspect"
	"github.com/sojourn/sojourn/internal/shared"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

const (
	defaultPort     = 11211
	defaultPoolSize = 16
)

func init() {
	for _, scheme := range []string{"memcache", "memcached", "memcaches", "memcacheds"} {
		store.Register(scheme, open)
	}
}

// New returns the namespace prefix on the servers of the caller's own client.
// A client does not reveal its servers, so pass the selector that it was made
// from, whose list must not change.
//
// The store dials as the client does, by its DialContext and Timeout, and puts
// each key where the selector says. It uses connections of its own, made when
// first needed, so Close leaves the client as it was.
func New(client *gomemcache.Client, servers gomemcache.ServerSelector, prefix string) (store.Store, error) {
	if client == nil || servers == nil {
		return nil, errors.New("memcache: the client or its selector is nil")
	}
	if err := dsn.CheckPrefix(prefix); err != nil {
		return nil, fmt.Errorf("memcache: %w", err)
	}
	set := settings{
		prefix:  wirePrefix(prefix),
		timeout: cmp.Or(max(client.Timeout, 0), dsn.DefaultReadTimeout),
		Pool:    new(dsn.DSN).Pool(),
	}
	n := &namespace{prefix: prefix, timeout: set.timeout, tls: inspect.Plaintext}
	dial := new(net.Dialer).DialContext
	if client.DialContext != nil {
		dial, n.tls = client.DialContext, "as the client's DialContext decides"
	}
	index := map[string]int{}
	err := servers.Each(func(a net.Addr) error {
		if _, listed := index[a.String()]; !listed { // A repeat is a weight.
			index[a.String()] = len(n.servers)
			p := newPool(dialer{network: a.Network(), addr: a.String(), dial: dial, timeout: set.timeout}, defaultPoolSize, defaultPoolSize)
			n.servers = append(n.servers, newServer(p, p.Close, set))
		}
		return nil
	})
	if err == nil && len(n.servers) == 0 {
		err = gomemcache.ErrNoServers
	}
	if err != nil {
		return nil, err
	}
	n.pick = func(key string) (int, error) {
		a, err := servers.PickServer(set.prefix + key)
		if err != nil {
			return 0, err
		}
		i, ok := index[a.String()]
		if !ok {
			return 0, fmt.Errorf("memcache: %s has joined the selector since New: make a new store", a)
		}
		return i, nil
	}
	return n, nil
}

func open(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
	secure, err := d.TLS(strings.HasSuffix(d.Scheme, "s"), cfg.TLS)
	if err != nil {
		return nil, err
	}
	set := settings{prefix: wirePrefix(cfg.Prefix), timeout: d.ReadTimeout, Pool: d.Pool()}
	if err := d.Err(); err != nil {
		return nil, err
	}
	if set.MaxIdle > 0 && set.InitialSize > set.MaxIdle {
		return nil, errors.New("initial_pool_size is above max_idle_pool_size, which would close those connections at once")
	}
	set.MaxSize = cmp.Or(set.MaxSize, max(defaultPoolSize, set.InitialSize, set.MaxIdle))
	set.MaxIdle = cmp.Or(set.MaxIdle, set.MaxSize)

	base := dialer{dial: new(net.Dialer).DialContext, timeout: d.Timeout}
	if base.credentials, err = credentials(d, cfg); err != nil {
		return nil, err
	}
	var addrs []string
	if base.network, addrs, err = addresses(d, secure != nil); err != nil {
		return nil, err
	}
	var key poolKey
	if set.Persistent {
		if key, err = sharingKey(ctx, d, cfg, base, set); err != nil {
			return nil, err
		}
	}

	n := &namespace{prefix: cfg.Prefix, timeout: set.timeout, tls: inspect.Plaintext, pick: rendezvous(addrs), servers: make([]*server, len(addrs))}
	if secure != nil {
		n.tls = inspect.DescribeTLS(secure.Verifies())
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, addr := range addrs {
		dial := base
		if dial.addr = addr; secure != nil {
			host, _, _ := net.SplitHostPort(addr)
			dial.tls = secure.Config(host)
		}
		group.Go(func() (err error) {
			n.servers[i], err = connect(ctx, dial, set, key)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		n.servers = slices.DeleteFunc(n.servers, func(s *server) bool { return s == nil })
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func credentials(d *dsn.DSN, cfg store.Config) (store.Credentials, error) {
	user, password := d.User, d.Password
	switch {
	case cfg.Credentials != nil && user != "":
		return nil, errors.New("both the DSN and WithCredentials give a user: keep one")
	case user == "" && !d.HasPassword:
		return cfg.Credentials, nil
	}
	return func(context.Context) (string, string, error) { return user, password, nil }, checkCredentials(user, password)
}

func addresses(d *dsn.DSN, secure bool) (network string, addrs []string, _ error) {
	switch socket := len(d.Hosts) == 0 && strings.HasPrefix(d.Path, "/"); {
	case d.Path == "" || d.Path == "/":
	case socket && secure:
		return "", nil, errors.New("memcached has no TLS on a Unix socket: use memcache://")
	case socket:
		return "unix", []string{d.Path}, nil
	default:
		return "", nil, errors.New("memcached has no databases: write memcache://HOST:PORT?prefix=NAME, or memcache:///PATH for a Unix socket")
	}
	addrs = d.Addrs(defaultPort)
	for i, addr := range addrs {
		if slices.ContainsFunc(addrs[:i], func(a string) bool { return strings.EqualFold(a, addr) }) {
			return "", nil, fmt.Errorf("%s is listed twice: servers have no weights, so list it once", addr)
		}
	}
	return "tcp", addrs, nil
}

var persistent shared.Registry[poolKey, *pool]

// poolKey is all that two stores must agree on to share connections, so that
// neither has a setting ignored.
type poolKey struct {
	addr     string
	settings [sha256.Size]byte
	tls      *tls.Config
}

func sharingKey(ctx context.Context, d *dsn.DSN, cfg store.Config, base dialer, set settings) (_ poolKey, err error) {
	var user, password string
	if base.credentials != nil {
		if user, password, err = base.credentials(ctx); err != nil {
			return poolKey{}, fmt.Errorf("credentials: %w", err)
		}
	}
	o, unset := d.TLSOptions(), new(true)
	all := fmt.Sprintf("%q", []string{set.PersistentID, user, password, o.CAFile, o.CertFile, o.KeyFile, o.ServerName}) +
		fmt.Sprint(strings.HasSuffix(d.Scheme, "s"), *cmp.Or(o.VerifyPeer, unset), *cmp.Or(o.VerifyPeerName, unset),
			o.VerifyPeer == nil, o.VerifyPeerName == nil, cfg.Credentials == nil, base.timeout, set.MaxSize, set.MaxIdle)
	return poolKey{settings: sha256.Sum256([]byte(all)), tls: cfg.TLS}, nil
}

func connect(ctx context.Context, d dialer, set settings, key poolKey) (*server, error) {
	registry := &persistent
	if !set.Persistent {
		registry = new(shared.Registry[poolKey, *pool])
	}
	key.addr = d.addr
	p, release, err := registry.Acquire(ctx, key, func() (*pool, error) {
		p := newPool(d, set.MaxSize, set.MaxIdle)
		if err := p.fill(ctx, max(set.InitialSize, 1)); err != nil {
			return nil, errors.Join(err, p.Close())
		}
		return p, nil
	})
	if err != nil {
		return nil, err
	}
	return newServer(p, release, set), nil
}
