package rediscore_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// onBothIndexes runs a test where the index is changed with the record, and
// where it lies in other slots.
func onBothIndexes(t *testing.T, test func(t *testing.T, s store.Store, servers ...*testserver.RedisServer)) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		srv := testserver.Redis(t, options{})
		test(t, open(t, srv.DSN("redis")), srv)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := testserver.RedisCluster(t, options{NoReplicas: true, FailAfter: steady})
		test(t, open(t, c.DSN("valkey")), c.Nodes()...)
	})
}

func TestIndexCostsAndEmpties(t *testing.T) {
	onBothIndexes(t, func(t *testing.T, s store.Store, servers ...*testserver.RedisServer) {
		ctx, now := t.Context(), time.Now()
		indexCalls := func() int { return calls("zadd", servers...) + calls("zrem", servers...) + calls("zscore", servers...) }
		ofOpen := indexCalls()
		r := create(t, s, store.Record{Key: "plain"})
		must(t, increment(ctx, s, r.Key))
		must(t, s.Delete(ctx, r.Key, 0))
		must(t, equal(indexCalls(), ofOpen))

		records := fill(t, s, 100, store.Record{Due: now.Add(-time.Minute)})
		before := indexCalls()
		together(t, len(records), func(i int) (err error) {
			records[i].Due = now.Add(time.Hour)
			records[i].Version, err = s.Replace(ctx, records[i])
			return err
		})
		must(t, equal(indexCalls(), before))

		// The first sweep corrects the early entries, and the next reads no record.
		must(t, equal(len(keysOf(t, s.Due(ctx, now))), 0))
		before = calls("get", servers...)
		must(t, equal(len(keysOf(t, s.Due(ctx, now))), 0))
		must(t, equal(calls("get", servers...), before))
		must(t, equal(len(keysOf(t, s.Due(ctx, now.Add(time.Hour)))), len(records)))

		together(t, len(records), func(i int) error {
			if r := records[i]; i%2 == 0 {
				r.Due, r.Expires = time.Time{}, time.Now().Add(50*time.Millisecond)
				return errOf(s.Replace(ctx, r))
			}
			return s.Delete(ctx, records[i].Key, 0)
		})
		create(t, s, store.Record{Key: "unheard", Due: now, Expires: time.Now().Add(100 * time.Millisecond)})
		create(t, s, store.Record{Key: "never", Due: now.Add(time.Hour), Expires: time.Now().Add(100 * time.Millisecond)})
		eventually(t, func() error {
			must(t, errOf(s.Purge(ctx)))
			return equal(fmt.Sprint(rawKeys("*", servers...)), "[]")
		})
	})
}

func TestSweepsNeverLoseAWritersEntry(t *testing.T) {
	onBothIndexes(t, func(t *testing.T, s store.Store, _ ...*testserver.RedisServer) {
		ctx, now := t.Context(), time.Now()
		for range 2 {
			background(t, time.Millisecond, func(int) { _, _ = s.Purge(ctx) })
		}
		const keys = 48
		for round := range 6 {
			together(t, keys, func(i int) error {
				r, random := store.Record{Key: fmt.Sprint("k", i)}, rand.New(rand.NewPCG(uint64(round), uint64(i)))
				for step := range 5 {
					r.Due = []time.Time{{}, now.Add(time.Hour), now.Add(-time.Minute)}[random.IntN(3)]
					if step == 4 {
						r.Due = now
					}
					err := s.Delete(ctx, r.Key, 0)
					if err == nil || answered(err) {
						r.Version, err = s.Create(ctx, store.Record{Key: r.Key, Due: now.Add(-time.Hour)})
					}
					if err == nil {
						r.Version, err = s.Replace(ctx, store.Record{Key: r.Key, Version: r.Version, Due: now.Add(time.Hour)})
					}
					if err == nil {
						_, err = s.Replace(ctx, r)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
			must(t, equal(len(keysOf(t, s.Due(ctx, now))), keys))
		}
	})
}

// A process that dies sends its first few commands and no more.
func TestEntrySurvivesDeathAtEachStep(t *testing.T) {
	t.Parallel()
	srv := testserver.Redis(t, options{})
	var budget atomic.Int64
	front := rewriting(t, srv.Addr, func(args []string) string {
		// Refusing SCAN makes the store use holds, as on a cluster.
		if args[0] == "SCAN" || (args[0] == "EVALSHA" || args[0] == "GET") && budget.Add(-1) < 0 {
			return "-ERR dead"
		}
		return ""
	})
	budget.Store(1000)
	dying, healthy := open(t, "redis://"+front), open(t, srv.DSN("valkey"))
	ctx, now := t.Context(), time.Now()
	for name, act := range map[string]func(r store.Record){
		"create": func(r store.Record) {
			must(t, healthy.Delete(ctx, r.Key, 0))
			_, _ = dying.Create(ctx, store.Record{Key: r.Key, Due: now})
		},
		"hasten": func(r store.Record) {
			_, _ = dying.Replace(ctx, store.Record{Key: r.Key, Version: r.Version, Due: now})
		},
		"sweep": func(store.Record) { _, _ = dying.Purge(ctx) },
	} {
		for steps := range int64(6) {
			srv.Do("FLUSHALL")
			r := create(t, healthy, store.Record{Key: "k", Due: now.Add(-time.Hour)})
			r.Due = now.Add(time.Hour)
			var err error
			r.Version, err = healthy.Replace(ctx, r)
			must(t, err)
			if name == "hasten" {
				must(t, errOf(healthy.Purge(ctx))) // The entry is now an hour off.
			}
			budget.Store(steps)
			act(r)
			must(t, errOf(healthy.Purge(ctx)))
			if r, err = healthy.Get(ctx, "k"); err == nil && keysOf(t, healthy.Due(ctx, r.Due))["k"] != 1 {
				t.Errorf("%s, dead after %d commands: the record is not due; the server has %q", name, steps, dump(srv))
			}
		}
	}
}

func TestWriteAfterItsHoldHasLapsedIsRefused(t *testing.T) {
	t.Parallel()
	srv := testserver.Redis(t, options{})
	front := rewriting(t, srv.Addr, func(args []string) string {
		if args[0] == "SCAN" {
			return "-ERR unsupported"
		}
		if args[0] == "EVAL" { // The hold seems to have been made long ago.
			args[1] = strings.Replace(args[1], "redis.call('TIME')[1]", "(redis.call('TIME')[1] - 7200)", 1)
		}
		return ""
	})
	s := open(t, "redis://"+front)
	says(t, errOf(s.Create(t.Context(), store.Record{Key: "k", Due: time.Now()})), "30 minutes")
	must(t, equal(fmt.Sprint(rawKeys("*", srv)), "[]"))
}
