package rediscore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/batch"
)

const (
	// At each tick every sentinel is asked for the primary's address, and at
	// every tenth for all that it knows. Polling, unlike a subscription, cannot
	// miss an event.
	sentinelTick = 200 * time.Millisecond
	// stragglerWait is how long the other sentinels have after the first.
	stragglerWait = 100 * time.Millisecond
	// switchWait is how long every process has to follow a failover. Until it
	// does it reads from the old primary, which a logout no longer reaches.
	switchWait = 5 * sentinelTick
)

// sentinels follows the primary that a set of sentinels names.
type sentinels struct {
	store   *Store
	master  string
	seeds   []string
	current atomic.Pointer[view]
	surveys *batch.Batcher[struct{}, []*view] // for routing: whoever answers soon
	votes   *batch.Batcher[struct{}, []*view] // for confirming: everyone
	asking  sync.Map                          // the sentinels that a tick is waiting for
}

// view is what one sentinel believes.
type view struct {
	id      string
	epoch   int64
	addr    string // of the primary
	primary *node  // set once the view is adopted
	// leaving is the primary that this sentinel is replacing now, if any.
	leaving    string
	replicas   int
	promotable int
	peers      []string
	peersUp    int
}

func openSentinels(ctx context.Context, s *Store, addrs []string, master string) (*sentinels, error) {
	t := &sentinels{store: s, master: master, seeds: addrs}
	t.surveys = newJoined(s, func(ctx context.Context) ([]*view, error) { return t.survey(ctx, false) })
	t.votes = newJoined(s, func(ctx context.Context) ([]*view, error) { return t.survey(ctx, true) })
	// The second survey takes in the sentinels that the first has found.
	for range 2 {
		if _, err := t.survey(ctx, false); err != nil {
			return nil, err
		}
	}
	s.watch(sentinelTick, func(tick int) {
		for _, n := range t.nodes() {
			if _, busy := t.asking.LoadOrStore(n, true); !busy {
				s.watchers.Go(func() { t.glance(n) })
			}
		}
		if tick%10 == 0 {
			_ = t.refresh(s.life)
		}
	})
	return t, nil
}

func (*sentinels) name() string         { return Sentinel }
func (t *sentinels) route(string) *node { return t.current.Load().primary }
func (t *sentinels) primaries() []*node { return []*node{t.route("")} }
func (t *sentinels) replicas(*node) int { return t.current.Load().replicas }

func (t *sentinels) refresh(ctx context.Context) error {
	_, err := t.surveys.Do(ctx, struct{}{})
	return err
}

// nodes returns the sentinels of the DSN, and those that they know.
func (t *sentinels) nodes() (nodes []*node) {
	addrs := slices.Clone(t.seeds)
	if v := t.current.Load(); v != nil {
		addrs = append(addrs, v.peers...)
	}
	slices.Sort(addrs)
	for _, addr := range slices.Compact(addrs) {
		nodes = append(nodes, t.store.nodeOf(sentinelTier, addr, ""))
	}
	return nodes
}

// glance starts a survey if n names another primary than ours.
func (t *sentinels) glance(n *node) {
	defer t.asking.Delete(n)
	ctx, cancel := context.WithTimeout(t.store.life, t.store.timeout)
	defer cancel()
	reply, err := n.askOne(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", t.master)
	if err == nil && net.JoinHostPort(reply.at(0).Text, reply.at(1).Text) != t.current.Load().addr {
		_ = t.refresh(ctx)
	}
}

// survey asks all sentinels at once, and adopts the newest view. It returns the
// views newest first.
func (t *sentinels) survey(ctx context.Context, patient bool) ([]*view, error) {
	type answer struct {
		view *view
		err  error
	}
	nodes := t.nodes()
	answers := make(chan answer, len(nodes))
	deadline, _ := ctx.Deadline()
	for _, n := range nodes {
		go func() {
			// One that is merely slow keeps its connections.
			ctx, cancel := context.WithDeadline(t.store.life, deadline)
			defer cancel()
			v, err := t.ask(ctx, n)
			answers <- answer{v, n.named(err)}
		}()
	}
	byID := map[string]*view{}
	var views []*view
	var failures []error
	var enough <-chan time.Time
	for waiting := len(nodes); waiting > 0 && !complete(views); {
		select {
		case a := <-answers:
			if waiting--; a.err != nil {
				failures = append(failures, a.err)
				continue
			}
			byID[a.view.id] = a.view
			views = slices.SortedFunc(maps.Values(byID), func(a, b *view) int { return int(b.epoch - a.epoch) })
			if enough == nil && !patient {
				enough = time.After(stragglerWait)
			}
		case <-enough:
			waiting = 0
		case <-cancelled(ctx):
			if ctx.Err() == context.Canceled {
				return nil, ctx.Err()
			}
		}
	}
	if len(views) == 0 {
		return nil, errors.Join(failures...)
	}
	t.adopt(views)
	return views, nil
}

// complete reports whether views has a majority of the sentinels, and as many as
// any of them believes to be up. A failover's leader is then among them.
func complete(views []*view) bool {
	for _, v := range views {
		if len(views) <= v.peersUp || 2*len(views) <= len(v.peers)+1 {
			return false
		}
	}
	return len(views) > 0
}

func (t *sentinels) adopt(views []*view) {
	v, old := *views[0], t.current.Load()
	// Epochs go back only when the whole set is made anew.
	if old != nil && v.epoch < old.epoch && (!complete(views) || v.peersUp < old.peersUp) {
		return
	}
	v.peers = nil
	for _, other := range views {
		v.peers = append(v.peers, other.peers...)
		v.replicas = max(v.replicas, other.replicas)
	}
	if old != nil && !complete(views) {
		v.peers = append(v.peers, old.peers...)
	}
	slices.Sort(v.peers)
	v.peers = slices.Compact(v.peers)
	if v.primary = t.store.node(v.addr, ""); old != nil && old.addr != v.addr {
		v.primary.followed.Store(new(time.Now().Add(switchWait)))
	}
	if !t.current.CompareAndSwap(old, &v) {
		t.adopt(views)
		return
	}
	if v.primary.deposed.Store(false); old == nil {
		return
	}
	if old.addr != v.addr {
		old.primary.deposed.Store(true)
		t.store.logger.Info("the sentinels name a new primary", "master", t.master, "addr", v.addr)
	}
	t.store.forget(func(n *node) bool {
		now := t.current.Load()
		return old.names(n) && !now.names(n) && !slices.Contains(t.seeds, n.addr)
	})
}

func (v *view) names(n *node) bool { return n == v.primary || slices.Contains(v.peers, n.addr) }

func (t *sentinels) ask(ctx context.Context, n *node) (*view, error) {
	cmds := []Cmd{
		command("SENTINEL", "MASTER", t.master),
		command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", t.master),
		command("SENTINEL", "REPLICAS", t.master),
		command("SENTINEL", "SENTINELS", t.master),
		command("SENTINEL", "MYID"),
	}
	if err := n.ask(ctx, cmds); err != nil {
		return nil, err
	}
	for _, cmd := range cmds[:4] {
		switch {
		case cmd.Err == nil:
		case strings.Contains(cmd.Err.Error(), "No such master"):
			return nil, fmt.Errorf("it knows no master named %q: check the DSN's path", t.master)
		case strings.Contains(cmd.Err.Error(), "unknown command"):
			return nil, errors.New("it is not a sentinel: list the sentinels' addresses (port 26379 by default), or take +sentinel out of the scheme")
		default:
			return nil, cmd.Err
		}
	}
	master, addr, replicas, peers := cmds[0].Reply, cmds[1].Reply, cmds[2].Reply.List, cmds[3].Reply.List
	v := &view{id: cmds[4].Reply.Text, addr: net.JoinHostPort(addr.at(0).Text, addr.at(1).Text), replicas: len(replicas), epoch: master.number("config-epoch")}
	if v.id == "" {
		v.id = n.addr
	}
	if master.flagged("failover_in_progress") {
		v.leaving = master.address()
	}
	for _, r := range replicas {
		// Sentinel's own test of a candidate, bar those that have never synced.
		// Priority 0 counts too, or its connection would stand in for another's.
		down := r.number("master-link-down-time")
		if !r.flagged("s_down", "disconnected") && r.field("role-reported") == "slave" &&
			down >= 0 && down <= 10*master.number("down-after-milliseconds") {
			v.promotable++
		}
	}
	for _, peer := range peers {
		if v.peers = append(v.peers, peer.address()); !peer.flagged("s_down", "disconnected") {
			v.peersUp++
		}
	}
	return v, nil
}

func (r Reply) address() string { return net.JoinHostPort(r.field("ip"), r.field("port")) }

func (r Reply) number(name string) int64 {
	n, _ := strconv.ParseInt(r.field(name), 10, 64)
	return n
}

func (r Reply) flagged(flags ...string) bool {
	return slices.ContainsFunc(strings.Split(r.field("flags"), ","), func(f string) bool { return slices.Contains(flags, f) })
}

func (t *sentinels) promotable(ctx context.Context, n *node) (count int, err error) {
	views, err := t.votes.Do(ctx, struct{}{})
	for err == nil && !complete(views) {
		if clock.Sleep(ctx, stragglerWait) != nil {
			return 0, errors.New("a replica is missing, and too few sentinels answer to rule out a failover")
		}
		views, err = t.votes.Do(ctx, struct{}{})
	}
	if err != nil {
		return 0, err
	}
	if views[0].addr != n.addr || slices.ContainsFunc(views, func(v *view) bool { return v.leaving == n.addr }) {
		return 0, errFailover
	}
	for _, v := range views {
		if v.leaving != "" || v.addr != n.addr {
			return 0, nil // n has just been promoted, and the others have yet to follow it.
		}
		count = max(count, v.promotable)
	}
	return count, nil
}
