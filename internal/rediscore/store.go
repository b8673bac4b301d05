package rediscore

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/kit/gate"
	"github.com/sojourn/sojourn/store"
)

// Store implements store.Store. A record is one string, in its envelope, under
// the prefix and its key.
type Store struct {
	client        string
	tls           string // as reports put it
	prefix        string
	timeout       time.Duration
	unlistable    bool // see errUnlistable
	poolSize      int  // 0 if the pool is the application's
	retryAttempts int
	retryDelay    time.Duration
	confirm       bool
	logger        *slog.Logger
	newSource     func(addr, key string, sentinel bool) source

	topology topology
	cluster  *cluster                  // the topology, if it is a cluster
	slotted  atomic.Bool               // a command may name only one key
	troubled atomic.Int64              // when a call last failed or was redirected
	noIfEq   atomic.Bool               // the server lacks SET IFEQ
	keptAt   atomic.Pointer[time.Time] // when it last said that it does not evict
	recent   recent
	warned   sync.Once

	life     context.Context // ends at Close
	stop     context.CancelFunc
	watchers sync.WaitGroup
	gate     gate.Gate

	mu    sync.Mutex
	nodes map[string]*node // by address
}

// topology knows which server has a key, and which could take its place.
type topology interface {
	name() string
	// route returns the primary for a key, given without the prefix.
	route(key string) *node
	primaries() []*node
	// refresh finds out afresh, after a failure.
	refresh(ctx context.Context) error
	// replicas returns how many replicas n was last said to have.
	replicas(n *node) int
	// promotable is asked when n lacks some of those. It finds out afresh how
	// many could still take over from n, and fails if one is doing so.
	promotable(ctx context.Context, n *node) (int, error)
}

const sentinelTier = "sentinel"

// node returns the data node at addr. For key, see Lender.Lend.
func (s *Store) node(addr, key string) *node {
	return s.nodeOf("data node", addr, key)
}

func (s *Store) nodeOf(tier, addr, key string) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[addr]
	if n == nil {
		n = newNode(s, tier, addr, s.newSource(addr, key, tier == sentinelTier))
		if s.gate.Closed() {
			n.close()
		} else {
			s.nodes[addr] = n
		}
	}
	return n
}

// forget drops the nodes that have left. Calls that still hold one can finish.
func (s *Store) forget(gone func(*node) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for addr, n := range s.nodes {
		if gone(n) {
			delete(s.nodes, addr)
			_ = n.source.Close()
		}
	}
}

// watch calls look, with a count, at each interval until the store closes.
func (s *Store) watch(interval time.Duration, look func(tick int)) {
	s.watchers.Go(func() {
		for tick := 1; clock.Sleep(s.life, interval) == nil; tick++ {
			look(tick)
		}
	})
}

// Timeout returns the time within which each call is answered.
func (s *Store) Timeout() time.Duration { return s.timeout }

// KeyOnEachShard returns a key, which no record has, for each primary that holds this namespace's.
func (s *Store) KeyOnEachShard() []string {
	const tries = 1 << 18 // enough to find a shard of one slot
	keys, shards := map[*node]string{}, len(s.topology.primaries())
	for i := 0; i < tries && len(keys) < shards; i++ {
		key := "confirm" + strconv.Itoa(i)
		keys[s.topology.route(key)] = key
	}
	return slices.Collect(maps.Values(keys))
}

// noteCrossSlot reports whether err is the refusal of a proxy that looks
// standalone but enforces slots. From then on, each command names one key.
func (s *Store) noteCrossSlot(err error) bool {
	if err == nil || !replied(err, "CROSSSLOT") {
		return false
	}
	s.slotted.Store(true)
	return true
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string) (store.Record, error) {
	if err := s.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return store.Record{}, err
	}
	c := s.begin(ctx)
	defer c.end()
	for {
		found, err := attempt(&c, key, func(n *node, asking bool) (stored, error) {
			found, err := n.reads.Do(c.batched(), read{key, asking})
			if err == nil && found.kind == absentOrWrongType {
				return n.rereads.Do(c.batched(), read{key, asking})
			}
			return found, err
		})
		if err != nil {
			return store.Record{}, err
		}
		r, err := found.decode(key)
		if err != nil {
			return r, err
		}
		if !r.Expired(clock.Now()) {
			if !s.noIfEq.Load() {
				s.recent.note(r, found.data)
			}
			return r, nil
		}
		// Left there, it would still be alive to a process with a slower clock.
		switch err := s.change(&c, opDelete, store.Record{Key: key}, r.Version, false); {
		case err == nil:
			return store.Record{}, store.ErrNotFound
		case !errors.Is(err, store.ErrConflict):
			return store.Record{}, err
		}
	}
}

func (v stored) decode(key string) (store.Record, error) {
	switch v.kind {
	case present:
		// The client read the text into memory of its own: see Reply.Text.
		return envelope.Decode(key, unsafe.Slice(unsafe.StringData(v.data), len(v.data)))
	case wrongType:
		return store.Record{Key: key}, store.ErrCorrupt
	}
	return store.Record{}, store.ErrNotFound
}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return s.put(ctx, opCreate, r, false)
}

// Replace implements store.Store.
func (s *Store) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	return s.put(ctx, opReplace, r, s.confirm && store.NeedsConfirm(ctx))
}

func (s *Store) put(ctx context.Context, op op, r store.Record, confirm bool) (store.Version, error) {
	if err := s.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	c := s.begin(ctx)
	defer c.end()
	want := r.Version
	r.Version = store.NewVersion()
	if err := s.change(&c, op, r, want, confirm); err != nil {
		return 0, err
	}
	return r.Version, nil
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string, v store.Version) error {
	if err := s.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return err
	}
	c := s.begin(ctx)
	defer c.end()
	op := opDelete
	if v == 0 {
		op = opDeleteAny
	}
	return s.change(&c, op, store.Record{Key: key}, v, s.confirm)
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	s.gate.Close()
	nodes := maps.Clone(s.nodes)
	clear(s.nodes)
	s.mu.Unlock()
	s.stop()
	s.watchers.Wait()
	for _, n := range nodes {
		n.close()
	}
	return nil
}
