package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/store"
)

var errOutage = errors.New("the store is down")

// slowestCall is the longest that a call to the store takes.
const slowestCall = time.Second

// faultyStore is one server's connection to the store. Any call may be slow, and may
// fail before or after it applies. A failure may start an outage of some seconds.
type faultyStore struct {
	store.Store
	world *world
	seed  uint64

	mu        sync.Mutex
	downUntil time.Time
	failures  []time.Time
}

// KeepsRecords is true of this store, but only some deploys say so.
func (s *faultyStore) KeepsRecords() bool { return s.seed%2 == 0 }

func (s *faultyStore) call(ctx context.Context, do func() error) error {
	// The choices follow from the time alone, whichever goroutine comes first.
	d := dice{rand.New(rand.NewPCG(s.seed, uint64(time.Now().UnixNano())))}
	latency := d.upTo(5 * time.Millisecond)
	if d.oneIn(30) {
		latency = d.upTo(slowestCall)
	}
	time.Sleep(latency / 2)
	defer time.Sleep(latency / 2)
	if err := ctx.Err(); err != nil {
		return err
	}
	if !s.fails(d) {
		return do()
	}
	if d.oneIn(2) {
		_ = do() // The reply is lost.
	}
	return errOutage
}

func (s *faultyStore) fails(d dice) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if !now.Before(s.downUntil) && !d.oneIn(50) {
		return false
	}
	if !now.Before(s.downUntil) && d.oneIn(2) {
		s.downUntil = now.Add(d.upTo(3 * time.Second))
	}
	s.failures = append(s.failures, now)
	return true
}

// failedBetween reports whether any call, for anyone, failed in that time.
func (s *faultyStore) failedBetween(from, to time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A writer may join the queue behind a call that has failed and not yet returned.
	i, _ := slices.BinarySearchFunc(s.failures, from.Add(-slowestCall), time.Time.Compare)
	return i < len(s.failures) && !s.failures[i].After(to)
}

func (s *faultyStore) Get(ctx context.Context, key string) (r store.Record, err error) {
	if err := s.call(ctx, func() (err error) { r, err = s.Store.Get(ctx, key); return err }); err != nil {
		return store.Record{}, err
	}
	return r, nil
}

func (s *faultyStore) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return s.write(ctx, r, s.Store.Create)
}

func (s *faultyStore) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	return s.write(ctx, r, s.Store.Replace)
}

func (s *faultyStore) write(ctx context.Context, r store.Record, put func(context.Context, store.Record) (store.Version, error)) (v store.Version, _ error) {
	h := s.world.history
	h.noteText(r.Value)
	if s.world.encrypted && bytes.Contains(r.Value, []byte(keyPrefix)) {
		h.notePlaintext()
	}
	if err := s.call(ctx, func() (err error) { v, err = put(ctx, r); return err }); err != nil {
		return 0, err
	}
	return v, nil
}

func (s *faultyStore) Delete(ctx context.Context, key string, v store.Version) error {
	return s.call(ctx, func() error { return s.Store.Delete(ctx, key, v) })
}
