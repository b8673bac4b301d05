package integration_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/store"

	"github.com/sojourn/sojourn/internal/codec"

	. "github.com/sojourn/sojourn"
)

func TestStoreThatRefusesOrStalls(t *testing.T) {
	for _, c := range []struct {
		fault hook
		cause error
	}{{refuseAll, errOutage}, {stallAll, context.DeadlineExceeded}} {
		for _, afterLoad := range []bool{false, true} {
			timed(t, func(t *testing.T, at site) {
				p := at.start(Options{})
				token := p.loggedIn("user-1").Token()
				if !afterLoad {
					p.around(c.fault)
				}
				start := time.Now()
				res := ask(p.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					// A careless handler, which asks twice and then answers anyway.
					_, _ = p.Session(r.Context())
					if s, err := p.Session(r.Context()); err == nil {
						p.around(c.fault)
						check(colour.Set(s, "blue"))
						_ = s.Save(r.Context())
					}
					http.Redirect(w, r, "/login", http.StatusFound)
				})), visit(token))
				equal(t, "status", res.status, http.StatusServiceUnavailable)
				equal(t, "cookies and Location", append(res.cookies(), res.header["Location"]...), nil)
				atMost(t, "seconds, on a store with no timeout of its own", int(time.Since(start)/time.Second), 5)
				p.wantReport(c.cause)

				equal(t, "cost with no cookie", p.cost(func() { equal(t, "status", p.serve(visit(), readOnly).status, 200) }), cost{})
				p.around(nil)
				p.serve(visit(token), func(x exchange) { equal(t, "user afterwards", x.s.User(), "user-1") })
			})
		}
	}
}

func TestHandlersDeadlineHolds(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		start := time.Now()
		res := p.serve(visit(p.saved().Token()), func(x exchange) {
			p.around(stallAll)
			ctx, cancel := context.WithTimeout(x.ctx, 100*ms)
			defer cancel()
			wantErr(t, "Update", errOf(counter.Update(ctx, x.s, increment)), context.DeadlineExceeded)
		})
		equal(t, "status and time", []any{res.status, time.Since(start)}, []any{http.StatusServiceUnavailable, 100 * ms})
		p.wantReport(context.DeadlineExceeded)
	})
}

func TestErrorHandler(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		var got []error
		p := at.start(Options{ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			got = append(got, err)
			http.Error(w, "sorry", http.StatusTeapot)
		}})
		p.around(refuseAll)
		res := p.serve(visit(), func(x exchange) {
			paint("blue")(x)
			wantErr(t, "Write", errOf(io.WriteString(x.w, "one")), errOutage)
			x.w.WriteHeader(http.StatusOK)
			wantErr(t, "Write again", errOf(io.WriteString(x.w, "two")), errOutage)
		})
		equal(t, "status and body", []any{res.status, res.body}, []any{http.StatusTeapot, "sorry\n"})
		equal(t, "calls", len(got), 1)
		wantErr(t, "its error", got[0], errOutage)
	})
}

func TestValueThatCannotBeStoredIsA500(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		huge := paint(strings.Repeat("x", 600<<10))
		equal(t, "status when too large", p.serve(visit(token), huge).status, 500)
		p.wantReport(ErrTooLarge)
		equal(t, "status of a bad Ref", p.serve(visit(token), func(x exchange) { *must(Key[any]("f").Ref(x.s)) = func() {} }).status, 500)
		p.wantReport(codec.ErrEncode)
		equal(t, "status when the handler says so itself", p.serve(visit(token), func(x exchange) {
			huge(x)
			wantErr(t, "Save", x.s.Save(x.ctx), ErrTooLarge)
			x.w.WriteHeader(http.StatusRequestEntityTooLarge)
		}).status, http.StatusRequestEntityTooLarge)
		equal(t, "colour", must(colour.Get(p.load(token))), "red")
	})
}

func TestFailureAfterTheHeaderReachesTheHook(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.saved().Token()
		late := func(x exchange) {
			must(io.WriteString(x.w, "sent"))
			wantErr(t, "Login", x.s.Login(x.ctx, "user-1"), ErrHeaderSent)
			paint("blue")(x)
			wantErr(t, "Rotate", x.s.Rotate(x.ctx), ErrHeaderSent)
		}
		p.around(failWrites(errOutage))
		equal(t, "body", p.serve(visit(token), late).body, "sent")
		p.wantReport(errOutage)
		p.around(nil)
		p.serve(visit(), late)
		p.wantReport(ErrHeaderSent)
		equal(t, "records", len(p.records()), 1)
	})
}

func TestStoredLoginSendsItsCookieWithALaterError(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		res := p.serve(visit(p.saved().Token()), func(x exchange) {
			logIn("user-1")(x)
			p.around(refuseAll)
			paint("blue")(x)
		})
		p.around(nil)
		p.wantReport(errOutage)
		equal(t, "status", res.status, http.StatusServiceUnavailable)
		equal(t, "user", p.load(res.token()).User(), "user-1")
	})
}

// patient is a store that says that it has a long timeout of its own.
type patient struct{ store.Store }

func (patient) Timeout() time.Duration { return 10 * time.Minute }

func TestStoresOwnTimeoutHoldsForEachCall(t *testing.T) {
	for _, c := range []struct {
		st   store.Store
		call time.Duration
	}{{patient{memory.New()}, 10 * time.Minute}, {embedding{memory.New()}, time.Minute - ms}} {
		timed(t, func(t *testing.T, _ site) {
			slow := new(spy)
			m := must(New(c.st, &Options{IdleTimeout: Never, CleanupInterval: Never, Trace: Trace{Store: func(st store.Store) store.Store { return spiedStore{st, slow} }}}))
			defer m.Close()
			s := m.NewSession()
			check(s.Save(bg))
			slow.around(func(call call, do func() error) error {
				time.Sleep(c.call)
				return cmp.Or(call.ctx.Err(), do())
			})
			together(t, 3, func(int) {
				equal(t, "status", ask(m.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					check(colour.Set(must(m.Session(r.Context())), "blue"))
				})), visit(s.Token())).status, http.StatusOK)
			})
			check(s.Destroy(bg))
		})
	}
}

func TestEveryBackendSaysItsTimeout(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		st := must(store.Open(bg, at.dsn))
		defer st.Close()
		want := 20 * time.Second // The DSN's read_timeout.
		if strings.HasPrefix(at.dsn, "memory:") {
			want = time.Second
		}
		backend := st.(interface{ Unwrap() store.Store }).Unwrap()
		equal(t, "timeout", []time.Duration{store.ReadTimeout(backend), store.ReadTimeout(embedding{st})}, []time.Duration{want, want})
	})
	for _, scheme := range []string{"bolt:", "sqlite:"} {
		inMemory(t, func(t *testing.T, _ site) {
			st := must(store.Open(bg, scheme+filepath.Join(t.TempDir(), "s.db")))
			defer st.Close()
			equal(t, "default timeout of "+scheme, store.ReadTimeout(st), 10*time.Second)
		})
	}
}
