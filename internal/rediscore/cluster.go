package rediscore

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sojourn/sojourn/kit/batch"
)

const (
	// The layout is read once a second, and at each tick while calls fail or
	// are redirected.
	clusterTick  = 100 * time.Millisecond
	troubleLasts = 3 * time.Second
	// hedgeAfter is how long one node has to answer before another is asked too.
	hedgeAfter = 50 * time.Millisecond
)

// cluster routes keys by their slots.
type cluster struct {
	store   *Store
	seeds   []*node
	layout  atomic.Pointer[layout]
	reloads *batch.Batcher[struct{}, *layout]
}

// layout is an answer to CLUSTER SLOTS.
type layout struct {
	ranges []slotRange // in order; never empty
	shards map[*node]*shard
	nodes  []*node // primaries and replicas
}

type slotRange struct {
	last    int
	primary *node
}

type shard struct{ replicas []*node }

func openCluster(ctx context.Context, s *Store, addrs []string) (*cluster, error) {
	t := &cluster{store: s}
	for _, addr := range addrs {
		t.seeds = append(t.seeds, s.node(addr, ""))
	}
	t.reloads = newJoined(s, t.load)
	if _, err := t.load(ctx); err != nil {
		return nil, err
	}
	s.watch(clusterTick, func(tick int) {
		if tick%10 == 0 || time.Since(time.Unix(0, s.troubled.Load())) < troubleLasts {
			_ = t.refresh(s.life)
		}
	})
	return t, nil
}

func (*cluster) name() string { return Cluster }

// route gives a slot that nobody serves to a neighbour, which will say so.
func (t *cluster) route(key string) *node {
	ranges := t.layout.Load().ranges
	i, _ := slices.BinarySearchFunc(ranges, slotOf(t.store.prefix, key), func(r slotRange, slot int) int { return r.last - slot })
	return ranges[min(i, len(ranges)-1)].primary
}

func (t *cluster) primaries() []*node {
	l := t.layout.Load()
	return slices.DeleteFunc(slices.Clone(l.nodes), func(n *node) bool { return l.shards[n] == nil })
}

func (t *cluster) refresh(ctx context.Context) error {
	_, err := t.reloads.Do(ctx, struct{}{})
	return err
}

// load takes the layout from the first node to give one.
func (t *cluster) load(ctx context.Context) (*layout, error) {
	var nodes []*node
	if old := t.layout.Load(); old != nil {
		nodes = slices.Clone(old.nodes)
		rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	}
	nodes = append(nodes, t.seeds...)

	type answer struct {
		layout *layout
		err    error
	}
	answers := make(chan answer, len(nodes))
	deadline, _ := ctx.Deadline()
	var failures []error
	for asked := 0; len(failures) < len(nodes); {
		if asked < len(nodes) {
			go func(n *node) {
				// One that is merely slow keeps its connections.
				ctx, cancel := context.WithDeadline(t.store.life, deadline)
				defer cancel()
				l, err := t.ask(ctx, n)
				answers <- answer{l, n.named(err)}
			}(nodes[asked])
			asked++
		}
		select {
		case a := <-answers:
			if a.err == nil {
				t.adopt(a.layout)
				return a.layout, nil
			}
			failures = append(failures, a.err)
		case <-time.After(hedgeAfter):
		case <-cancelled(ctx):
			if ctx.Err() == context.Canceled {
				return nil, ctx.Err()
			}
		}
	}
	return nil, errors.Join(failures...)
}

// cancelled is ctx.Done, or nil once ctx's deadline has passed: work that shares
// the deadline is then about to say more exactly what went wrong.
func cancelled(ctx context.Context) <-chan struct{} {
	if ctx.Err() == context.DeadlineExceeded {
		return nil
	}
	return ctx.Done()
}

func (t *cluster) adopt(l *layout) {
	old := t.layout.Swap(l)
	if old == nil {
		return
	}
	isPrimary := func(n *node) bool { return l.shards[n] != nil }
	for n := range l.shards {
		n.deposed.Store(false)
	}
	for n, sh := range old.shards {
		// One that has merely given its slots away sent its writes with them.
		n.deposed.Store(!isPrimary(n) && slices.ContainsFunc(sh.replicas, isPrimary))
	}
	t.store.forget(func(n *node) bool {
		return slices.Contains(old.nodes, n) && !slices.Contains(l.nodes, n) && !slices.Contains(t.seeds, n)
	})
}

var errNoSlots = errors.New("the cluster serves no slots yet")

func (t *cluster) ask(ctx context.Context, from *node) (*layout, error) {
	reply, err := from.askOne(ctx, "CLUSTER", "SLOTS")
	if err != nil {
		return nil, err
	}
	l := &layout{shards: map[*node]*shard{}}
	for _, entry := range reply.List {
		var members []*node
		for _, member := range entry.List[min(2, len(entry.List)):] {
			members = append(members, t.store.node(announced(from, member.at(0).Text, strconv.FormatInt(member.at(1).Int, 10)), ""))
		}
		if len(members) == 0 {
			continue
		}
		l.ranges = append(l.ranges, slotRange{int(entry.at(1).Int), members[0]})
		if l.shards[members[0]] == nil {
			l.shards[members[0]] = &shard{members[1:]}
			l.nodes = append(l.nodes, members...)
		}
	}
	if len(l.ranges) == 0 {
		return nil, errNoSlots
	}
	slices.SortFunc(l.ranges, func(a, b slotRange) int { return a.last - b.last })
	return l, nil
}

// announced returns the address of a node that from has named. With no host, it
// is on from's.
func announced(from *node, host, port string) string {
	return net.JoinHostPort(cmp.Or(strings.Trim(host, "[]?"), hostOf(from.addr)), port)
}

// redirect returns the node that a MOVED or ASK reply names, or nil. The
// receiver may be nil.
func (t *cluster) redirect(from *node, key string, err error) (to *node, asking bool) {
	if t == nil || !replied(err, "MOVED", "ASK") {
		return nil, false
	}
	reply, _ := errors.AsType[Error](err)
	addr := string(reply[strings.LastIndexByte(string(reply), ' ')+1:])
	colon := strings.LastIndexByte(addr, ':')
	if colon < 0 {
		return nil, false
	}
	t.store.troubled.Store(time.Now().UnixNano())
	return t.store.node(announced(from, addr[:colon], addr[colon+1:]), t.store.prefix+key), replied(err, "ASK")
}

func (t *cluster) replicas(n *node) int {
	if sh := t.layout.Load().shards[n]; sh != nil {
		return len(sh.replicas)
	}
	return 0
}

// promotable counts the replicas that the cluster has not given up on, less
// those that are not running, which the cluster takes many seconds to accept.
func (t *cluster) promotable(ctx context.Context, n *node) (count int, err error) {
	l, err := t.reloads.Do(ctx, struct{}{})
	if err != nil {
		return 0, err
	}
	if l.shards[n] == nil {
		return 0, nil // If it was deposed, that is now known.
	}
	for _, replica := range l.shards[n].replicas {
		if _, err := replica.polls.Do(ctx, struct{}{}); !errors.Is(err, syscall.ECONNREFUSED) {
			count++
		}
	}
	return count, nil
}
