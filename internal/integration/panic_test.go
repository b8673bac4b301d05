package integration_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func panicOf(fn func()) (value any) {
	defer func() { value = recover() }()
	fn()
	return nil
}

// fuse panics at the nth time that it is reached after it is lit, and at no other.
type fuse struct{ left atomic.Int64 }

func (f *fuse) reach() {
	if f.left.Add(-1) == 0 {
		panic("boom")
	}
}

func (*fuse) Name() string                                { return "fuse" }
func (f *fuse) Encode(_ string, b []byte) ([]byte, error) { f.reach(); return b, nil }
func (f *fuse) Decode(_ string, b []byte) ([]byte, error) { f.reach(); return b, nil }

// inEveryHook returns options that reach f wherever the application's code can run.
func (f *fuse) inEveryHook() Options {
	return Options{
		Transforms: []Transform{f}, ListenersElsewhere: true,
		ClientAddr: func(*http.Request) string { f.reach(); return "" },
		Trace: Trace{
			Created: func(context.Context) { f.reach() },
			Ended:   func(context.Context, Reason) { f.reach() },
			Lag:     func(context.Context, time.Duration) { f.reach() },
		},
	}
}

// A panic that escaped on one of the library's goroutines would end the test's process.
func TestPanicInTheApplicationsCodeReachesTheCaller(t *testing.T) {
	// Each has another writer come first, so that its own write joins the queue.
	queued := func(fn func(exchange)) func(*process, *process, string) {
		return func(p, other *process, token string) {
			p.serve(visit(token), func(x exchange) {
				pass(2 * time.Minute)
				must(counter.Update(bg, other.load(token), increment))
				fn(x)
			})
		}
	}
	for name, op := range map[string]func(p, other *process, token string){
		"a save":       queued(paint("blue")),
		"an Update":    queued(func(x exchange) { must(counter.Update(x.ctx, x.s, increment)) }),
		"a login":      queued(logIn("user-1")),
		"a logout":     queued(logOut),
		"a Put":        queued(func(x exchange) { check(pages.Put(x.ctx, x.s, "/", "home", 0)) }),
		"UserSessions": func(p, _ *process, _ string) { must(p.UserSessions(bg, "user-1")) },
		"RevokeUser":   func(p, _ *process, _ string) { must(p.RevokeUser(bg, "user-1")) },
		"RevokeAll":    func(p, _ *process, _ string) { must(p.RevokeAll(bg)) },
		"Rewrite":      func(p, _ *process, _ string) { must(p.Rewrite(bg)) },
		"Cleanup":      func(p, other *process, token string) { must(other.Invalidate(bg, token)); check(p.Cleanup(bg)) },
	} {
		for _, prefetch := range []bool{false, true} {
			eachGap(func(n int) (reached bool) {
				timed(t, func(t *testing.T, at site) {
					f := new(fuse)
					o := f.inEveryHook()
					o.Prefetch = prefetch
					p, other := at.start(o), at.start(new(fuse).inEveryHook())
					hear(p)
					over := make(chan struct{})
					p.around(func(c call, do func() error) error {
						if inBackground(c) {
							<-over // Nobody waits for it, so its panic would go to OnError.
						}
						f.reach()
						return do()
					})
					token := other.loggedIn("user-1").Token()

					f.left.Store(int64(n) + 1)
					got := panicOf(func() { op(p, other, token) })
					if reached = f.left.Swap(0) <= 0; reached != (got == "boom") {
						t.Errorf("%s, with a panic at step %d: the caller got %v", name, n, got)
					}
					close(over)
					if reports := errors.Join(p.reports.take()...); reports != nil {
						equal(t, "only a prefetch's is reported too", prefetch && strings.Contains(reports.Error(), "boom"), true)
					}
					equal(t, "status of the next request", p.serve(visit(other.saved().Token()), logIn("user-1")).status, http.StatusOK)
				})
				return reached
			})
		}
	}
}

func TestPanicWithNoCallerIsReported(t *testing.T) {
	eachGap(func(n int) (reached bool) {
		timed(t, func(t *testing.T, at site) {
			f := new(fuse)
			o := f.inEveryHook()
			o.CleanupInterval, o.WatchInterval = time.Minute, time.Minute
			p := at.start(o)
			heard := hear(p)
			watched := watching(t, p.loggedIn("user-1"))
			check(p.loggedIn("user-2").Destroy(bg))

			f.left.Store(int64(n) + 1)
			pass(time.Minute)
			if reached = f.left.Swap(0) <= 0; reached {
				wantText(t, errors.Join(p.reports.take()...), "panic: boom")
			}
			pass(5 * time.Minute)
			check(watched.Err())
			equal(t, "the cleaner has gone on", len(heard.take()) > 0, true)
		})
		return reached
	})
}

func TestPanicInOnErrorIsLogged(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		var out bytes.Buffer
		p := at.start(Options{
			CleanupInterval: time.Minute, Logger: slog.New(slog.NewTextHandler(&out, nil)),
			OnError: func(context.Context, error) { panic("boom") },
		})
		p.around(refuseAll)
		pass(time.Minute)
		equal(t, "the log has both", strings.Contains(out.String(), "boom") && strings.Contains(out.String(), errOutage.Error()), true)
	})
}

func TestSessionOutsideTheMiddlewarePanics(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for name, h := range map[string]func(http.Handler) http.Handler{"no middleware": func(h http.Handler) http.Handler { return h }, "another Manager's": b.Handler} {
			got := panicOf(func() {
				ask(h(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					equal(t, name+": Peek", a.Peek(r.Context()), nil)
					_, _ = a.Session(r.Context())
				})), visit())
			})
			equal(t, name+": the panic names the cure", strings.Contains(fmt.Sprint(got), "m.Handler"), true)
		}
	})
}
