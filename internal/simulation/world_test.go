package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/store"
)

const (
	duration = 6 * time.Hour
	browsers = 4

	// The options that deploys choose between.
	shortestIdle, longestIdle         = 15 * time.Minute, 30 * time.Minute
	shortestLifetime, longestLifetime = 3 * time.Hour, 12 * time.Hour
	shortestGrace, longestGrace       = 10 * time.Second, 30 * time.Second

	remembered    = 48 * time.Hour
	watchInterval = 5 * time.Second
)

// world is one run: a store, two servers that are deployed now and then, and clients.
type world struct {
	t     *testing.T
	seed  uint64
	store store.Store
	over  time.Time

	// These hold for the whole run.
	listeners, encrypted bool

	history *history
	running sync.WaitGroup

	mu      sync.Mutex
	servers [2]*server
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, store: memory.New(), over: time.Now().Add(duration)}
	d := w.dice(0)
	w.listeners, w.encrypted = d.oneIn(2), d.oneIn(4)
	w.history = &history{start: time.Now(), userLimit: 1000, stored: map[string]bool{}}
	if d.oneIn(4) {
		w.history.userLimit = 2
	}
	return w
}

// dice are one actor's choices. Each has its own, so that the order in which goroutines
// run does not change what they choose.
type dice struct{ *rand.Rand }

func (w *world) dice(actor uint64) dice { return dice{rand.New(rand.NewPCG(w.seed, actor))} }

func (d dice) oneIn(n int) bool                      { return d.IntN(n) == 0 }
func (d dice) upTo(most time.Duration) time.Duration { return time.Duration(d.Int64N(int64(most)) + 1) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (w *world) run() *history {
	for i := range w.servers {
		d := w.dice(uint64(1 + i))
		w.deploy(i, d)
		w.running.Go(func() {
			for time.Sleep(d.upTo(2 * time.Hour)); time.Now().Before(w.over); time.Sleep(d.upTo(2 * time.Hour)) {
				w.deploy(i, d)
			}
		})
	}
	var jars []*jar
	for i := range browsers {
		j := new(jar)
		jars = append(jars, j)
		w.running.Go(func() { w.browse(i, j, w.dice(uint64(10+i))) })
	}
	w.running.Go(func() { w.steal(jars, w.dice(20)) })
	w.running.Go(func() { w.administer(w.dice(21)) })
	w.running.Wait()

	for _, s := range w.servers {
		s.stop()
	}
	// Nothing may be left for ever, whatever has failed.
	time.Sleep(2 * remembered)
	for r := range w.store.Scan(context.Background(), "") {
		w.history.leftOver = append(w.history.leftOver, r.Key)
	}
	return w.history
}

// server is one Manager, from one deploy to the next.
type server struct {
	*sojourn.Manager
	handler               http.Handler
	idle, lifetime, grace time.Duration // idle is 0 if the options state none
	faults                *faultyStore
	requests              sync.WaitGroup
}

func (w *world) deploy(slot int, d dice) {
	s := &server{idle: pick(d, 0, shortestIdle, longestIdle), lifetime: pick(d, shortestLifetime, longestLifetime), grace: pick(d, shortestGrace, longestGrace)}
	s.faults = &faultyStore{Store: w.store, world: w, seed: d.Uint64()}
	opts := &sojourn.Options{
		IdleTimeout:     s.idle,
		Lifetime:        s.lifetime,
		RotationGrace:   s.grace,
		Prefetch:        d.oneIn(3),
		MaxUserSessions: w.history.userLimit,
		WatchInterval:   watchInterval,
		CleanupInterval: 5 * time.Minute,
		OnError:         func(_ context.Context, err error) { w.history.noteText([]byte(err.Error())) },
	}
	var err error
	if w.encrypted {
		var ring *sojourn.KeyRing
		ring, err = sojourn.NewKeyRing(bytes.Repeat([]byte{1}, 32))
		opts.Transforms = []sojourn.Transform{ring}
	}
	m, newErr := sojourn.New(s.faults, opts)
	if err := errors.Join(err, newErr); err != nil {
		panic(err)
	}
	if s.Manager, s.handler = m, newApp(m); w.listeners {
		m.OnEnd(func(_ context.Context, e sojourn.Ended) error {
			w.history.add(&request{plan: plan{op: opHear}, browser: nobody, id: e.Session.ID(), sent: time.Now(), done: time.Now(), note: fmt.Sprint(e.Reason)})
			return nil
		})
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.servers[slot]; old != nil {
		w.running.Go(old.stop)
	}
	w.servers[slot] = s
}

// stop lets the requests in flight finish.
func (s *server) stop() {
	s.requests.Wait()
	_ = s.Close()           // It leaves the store open, and so cannot fail.
	time.Sleep(time.Minute) // for a prefetch that nobody waited for
}

// enter returns the server in a slot. The caller must call requests.Done on it.
func (w *world) enter(slot int) *server {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.servers[slot]
	s.requests.Add(1)
	return s
}
