package memcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/kit/inspect"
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
	limits, _ := pool.LimitsOf(&dsn.DSN{Timeout: set.timeout}, defaultPoolSize) // The defaults agree.
	index := map[string]int{}
	err := servers.Each(func(a net.Addr) error {
		if _, listed := index[a.String()]; !listed { // A repeat is a weight.
			index[a.String()] = len(n.servers)
			p := newConnections(dialer{network: a.Network(), addr: a.String(), dial: dial, timeout: set.timeout}, limits)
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
	limits, err := pool.LimitsOf(d, defaultPoolSize)
	if err != nil {
		return nil, err
	}

	base := dialer{dial: new(net.Dialer).DialContext, timeout: d.Timeout, tls: secure}
	if base.credentials, err = credentials(d, cfg); err != nil {
		return nil, err
	}
	var addrs []string
	if base.network, addrs, err = addresses(d, secure != nil); err != nil {
		return nil, err
	}
	key, err := pool.KeyOf(ctx, d, cfg, limits, d.User, d.Password, fmt.Sprint(secure != nil))
	if err != nil {
		return nil, err
	}

	n := &namespace{prefix: cfg.Prefix, timeout: set.timeout, tls: inspect.Plaintext, pick: rendezvous(addrs), servers: make([]*server, len(addrs))}
	if secure != nil {
		n.tls = inspect.DescribeTLS(secure.Verifies())
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, addr := range addrs {
		dial := base
		dial.addr = addr
		group.Go(func() error {
			p, release, err := pools.Acquire(ctx, key, addr, func() (*connections, error) { return newConnections(dial, limits), nil })
			if err != nil {
				return err
			}
			n.servers[i] = newServer(p, release, set)
			if err = p.Fill(ctx, max(set.InitialSize, 1)); err == nil && !cfg.MustExist {
				err = n.servers[i].prove(ctx, dial)
			}
			if err != nil {
				return p.wrap(err)
			}
			return nil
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
