package rediscore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/inspect"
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

func newStore(client, prefix string, timeout time.Duration, pool dsn.Pool, logger *slog.Logger) *Store {
	s := &Store{
		client: client, prefix: prefix, timeout: timeout, confirm: true, logger: logger,
		poolSize: pool.MaxSize, retryAttempts: pool.RetryAttempts, retryDelay: pool.RetryDelay, nodes: map[string]*node{},
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

func (c Client) open(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
	conf, err := readDSN(d, cfg)
	if err != nil {
		return nil, err
	}
	s := newStore(c.Name, cfg.Prefix, d.ReadTimeout, conf.pool, cfg.Logger)
	s.confirm, s.tls = conf.confirm, inspect.Plaintext
	if conf.tls != nil {
		s.tls = inspect.DescribeTLS(conf.tls.Verifies())
	}
	s.newSource = func(addr, _ string, sentinel bool) source {
		return (&dialer{config: conf, client: c, sentinels: sentinel, credentials: cfg.Credentials}).source(addr, cfg.TLS)
	}

	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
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
		err = s.prove(ctx, conf.pool.InitialSize)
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
		err = s.prove(ctx, 0)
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

// prove checks each primary, and makes that many connections to it. The store is then ready.
func (s *Store) prove(ctx context.Context, connections int) error {
	primaries := s.topology.primaries()
	failures := make(chan error)
	for _, n := range primaries {
		go func() { failures <- n.named(n.prove(ctx, connections)) }()
	}
	var first error
	for range primaries {
		first = cmp.Or(first, <-failures)
	}
	if first == nil {
		s.watchEviction(ctx)
	}
	return first
}

func (n *node) prove(ctx context.Context, connections int) error {
	s := n.store
	cmds := []Cmd{command("GET", s.prefix+probeKey), command("SCAN", "0", "MATCH", globEscape(s.prefix+probeKey), "COUNT", "1"), command("ROLE")}
	if err := n.ask(ctx, cmds); err != nil {
		return err
	}
	switch err, role := cmds[0].Err, cmds[2].Reply.at(0).Text; {
	case role == "sentinel":
		return errors.New("it is a sentinel: add +sentinel to the scheme, and the master's name as the path")
	case role == "slave" && s.cluster == nil:
		return errReplica
	case replied(err, "MOVED", "ASK"):
		if s.cluster == nil {
			return errors.New("it is part of a cluster: allow CLUSTER SLOTS, or give the store a cluster client")
		}
	case replied(err, "NOPERM"):
		return fmt.Errorf("%w; grant this user the keys %q, or set prefix to one that it has", err, s.prefix+"*")
	case err != nil && !replied(err, "CLUSTERDOWN"):
		return err
	}
	if refused(cmds[1].Err) && !replied(cmds[1].Err, "NOPERM") {
		// Proxies that lack SCAN also send a script to its first key's shard,
		// whatever the others.
		s.slotted.Store(true)
	}
	if s.confirm {
		n.countReplicas(ctx)
	}
	for range connections {
		l, err := n.source.get(ctx)
		if err != nil {
			return err
		}
		defer n.source.put(l)
	}
	return nil
}
