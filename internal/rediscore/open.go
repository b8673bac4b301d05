package rediscore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// Register makes the client serve a plaintext scheme and some encrypted ones,
// each in all its forms.
func (c Client) Register(plain string, secure ...string) {
	store.Register(plain+"+unix", c.open)
	for _, scheme := range append(secure, plain) {
		for _, form := range []string{"", "+cluster", "+sentinel", "-sentinel"} {
			store.Register(scheme+form, c.open)
		}
	}
}

func newStore(client, prefix string, timeout time.Duration, params dsn.Pool, logger *slog.Logger) *Store {
	s := &Store{
		client: client, prefix: prefix, timeout: timeout, confirm: true, logger: logger,
		retryAttempts: params.RetryAttempts, retryDelay: params.RetryDelay, nodes: map[string]*node{},
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

func (c Client) open(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
	conf, err := readDSN(d, cfg)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	own := fmt.Sprintf("%#v %#v %q %t", conf.login, conf.sentinelLogin, conf.addrs, conf.tls != nil)
	key, err := pool.KeyOf(ctx, d, cfg, conf.limits, c.Name, conf.network, own)
	if err != nil {
		return nil, err
	}
	s := newStore(c.Name, cfg.Prefix, d.ReadTimeout, conf.pool, cfg.Logger)
	s.poolSize, s.confirm, s.tls = conf.limits.MaxSize, conf.confirm, inspect.Plaintext
	if conf.tls != nil {
		s.tls = inspect.DescribeTLS(conf.tls.Verifies())
	}
	s.newSource = func(addr, _ string, sentinel bool) source {
		return (&dialer{config: conf, client: c, sentinels: sentinel, credentials: cfg.Credentials}).source(key, addr)
	}
	switch conf.topology {
	case Sentinel:
		s.topology, err = openSentinels(ctx, s, conf.addrs, conf.master)
	case Cluster:
		if err = s.joinCluster(ctx, conf.addrs); refused(err) {
			err = fmt.Errorf("%w; if this is not a cluster, take +cluster out of the scheme", err)
		}
	default:
		// One address may turn out to be a cluster's.
		if err = s.joinCluster(ctx, conf.addrs); refused(err) {
			s.topology, err = single{s.node(conf.addrs[0], ""), Standalone}, nil
		}
	}
	if err == nil {
		err = s.prove(ctx, conf.pool.InitialSize, cfg.MustExist)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Borrow returns a store on the application's own client. A timeout of 0 is the
// default read_timeout.
func Borrow(ctx context.Context, lender Lender, prefix string, timeout time.Duration) (store.Store, error) {
	if err := dsn.CheckPrefix(prefix); err != nil {
		return nil, err
	}
	if timeout < 0 {
		return nil, errors.New("the timeout is negative")
	}
	s := newStore(lender.Name, prefix, cmp.Or(timeout, dsn.DefaultReadTimeout), new(dsn.DSN).Pool(), slog.New(slog.DiscardHandler))
	s.tls = "as the application's client has it"
	s.newSource = func(addr, key string, _ bool) source { return lent{&lender, addr, key} }

	ctx, cancel := context.WithTimeout(ctx, max(s.timeout, dsn.DefaultTimeout))
	defer cancel()
	var err error
	if lender.Topology == Cluster {
		if err = s.joinCluster(ctx, lender.Addrs); err == nil {
			err = refuseReadOnly(ctx, s.topology.route(probeKey))
		}
	} else {
		s.topology = single{s.node(lender.Addrs[0], ""), lender.Topology}
	}
	if err == nil {
		err = s.prove(ctx, 0, false)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// ErrReplicaReads refuses a client of the application's.
var ErrReplicaReads = errors.New("the client reads from replicas, which could miss a logout: give the store a client that uses primaries alone")

// refuseReadOnly fails if connections to n are in READONLY mode, in which a
// primary that has been demoted answers reads and does not redirect them.
func refuseReadOnly(ctx context.Context, n *node) error {
	reply, _ := n.askOne(ctx, "CLIENT", "INFO")
	_, flags, _ := strings.Cut(reply.Text, " flags=")
	if flags, _, _ = strings.Cut(flags, " "); strings.Contains(flags, "r") {
		return ErrReplicaReads
	}
	return nil
}

func (s *Store) joinCluster(ctx context.Context, addrs []string) error {
	t, err := openCluster(ctx, s, addrs)
	if err == nil {
		s.topology, s.cluster = t, t
		s.slotted.Store(true)
	}
	return err
}
