package command

import (
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/backends/bolt"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

// BenchmarkCommand reports the time and the peak heap of the commands that read a
// whole bbolt file. A million sessions take minutes to store: pass -benchtime 1x.
func BenchmarkCommand(b *testing.B) {
	for _, n := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			if n > 10_000 && testing.Short() {
				b.Skip("too long for -short")
			}
			from := fillFile(b, n)
			b.Run("copy", func(b *testing.B) {
				server := testserver.Redis(b, testserver.RedisOptions{})
				measureHeap(b, func() {
					b.StopTimer()
					server.Do("FLUSHALL")
					b.StartTimer()
					if r := objects[copyReport](cli(b, exitOK, "copy", from, server.DSN("valkey")+"?read_timeout=20", "--json"))[0]; r.Copied != n {
						b.Fatalf("got %+v", r)
					}
				})
			})
			for _, name := range []string{"list", "stats"} {
				b.Run(name, func(b *testing.B) {
					measureHeap(b, func() {
						if code := run(b.Context(), []string{name, from}, newConsole(nil, io.Discard, io.Discard)); code != exitOK {
							b.Fatalf("exit code %d", code)
						}
					})
				})
			}
		})
	}
}

// fillFile stores n sessions of eight 32-byte values, and returns the file's DSN.
func fillFile(b *testing.B, n int) string {
	path := filepath.Join(b.TempDir(), "s.db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true, FreelistType: bbolt.FreelistMapType})
	must(b, err)
	s, err := bolt.New(db, store.DefaultPrefix)
	must(b, err)
	m, err := sojourn.New(s, &sojourn.Options{IdleTimeout: day, CleanupInterval: sojourn.Never})
	must(b, err)
	var g errgroup.Group
	g.SetLimit(1024)
	for range n {
		g.Go(func() error {
			session := m.NewSession()
			for i := range 8 {
				if err := sojourn.Key[string](fmt.Sprint("key", i)).Set(session, strings.Repeat("v", 32)); err != nil {
					return err
				}
			}
			return session.Save(b.Context())
		})
	}
	must(b, g.Wait())
	must(b, m.Close())
	must(b, s.Close())
	must(b, db.Sync())
	must(b, db.Close())
	return "bolt:" + filepath.ToSlash(path)
}

// measureHeap runs the benchmark's loop, and samples the heap's objects, garbage
// included, every few milliseconds.
func measureHeap(b *testing.B, work func()) {
	runtime.GC()
	stop, peak := make(chan struct{}), make(chan uint64, 1)
	go func() {
		var most uint64
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for tick := time.Tick(2 * time.Millisecond); ; {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
			select {
			case <-stop:
				peak <- most
				return
			case <-tick:
			}
		}
	}()
	defer func() {
		close(stop)
		b.ReportMetric(float64(<-peak)/(1<<20), "peak-heap-MiB")
	}()
	for b.Loop() {
		work()
	}
}
