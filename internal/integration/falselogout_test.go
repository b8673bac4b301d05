package integration_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

// sees returns the user and the colour that a request with a token gets.
func (p *process) sees(token string) (got string) {
	p.serve(visit(token), func(x exchange) { got = x.s.User() + "/" + must(colour.Get(x.s)) })
	return got
}

// failFrom has the store fail from its nth call on, counting from 0. The nth itself is
// applied if asked. It returns whether that call was reached.
func (p *process) failFrom(n int, applied bool, op func()) bool {
	p.settle()
	var calls atomic.Int64
	p.around(func(c call, do func() error) error {
		switch i := int(calls.Add(1)) - 1; {
		case i < n:
			return do()
		case i == n && applied:
			_ = do()
		}
		return errOutage
	})
	op()
	p.settle()
	p.around(nil)
	p.reports.take()
	return int(calls.Load()) > n
}

func TestOutageDuringLoginOrRotateLeavesTheBrowserASession(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, was := range []string{"", "same", "other"} {
			for _, applied := range []bool{false, true} {
				for _, op := range []string{"Login", "Rotate"} {
					eachGap(func(n int) bool {
						user, s := newID(), a.saved()
						if was != "" {
							check(s.Login(bg, map[string]string{"same": user, "other": newID()}[was]))
						}
						before, after := s.User()+"/red", user+"/red"
						if was == "other" {
							after = user + "/"
						}
						var res answer
						reached := a.failFrom(n, applied, func() {
							res = a.serve(visit(s.Token()), func(x exchange) {
								if op == "Login" {
									_ = x.s.Login(x.ctx, user)
								} else {
									_ = x.s.Rotate(x.ctx)
								}
							})
						})
						what := fmt.Sprintf("%s of %q, failing at call %d, applied: %v", op, was, n, applied)
						token := kept(s.Token(), res)
						if got := b.sees(token); got != before && (got != after || op == "Rotate") {
							t.Errorf("%s: the browser has %q", what, got)
						}
						equal(t, what+": status of a write", b.serve(visit(token), func(x exchange) { check(shade.Set(x.s, "dark")) }).status, 200)
						token = b.serve(visit(token), logIn(user)).token()
						equal(t, what+": after another login", b.sees(token), after)
						equal(t, what+": the first token signs the user in", strings.HasPrefix(b.sees(s.Token()), user), false)
						must(b.RevokeUser(bg, user))
						equal(t, what+": opens after a revocation", b.opens(token), false)
						return reached
					})
				}
			}
		}
	})
}

// Whichever half of a double click fails, and whichever response the browser gets last.
func TestOutageDuringADoubleClick(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		eachGap(func(n int) bool {
			user, old := newID(), a.saved().Token()
			var first, second answer
			var calls atomic.Int64
			a.around(func(_ call, do func() error) error {
				nth := int(calls.Add(1))
				if nth <= n {
					return do()
				}
				if nth == n+1 {
					second = b.serve(visit(old), logIn(user))
				}
				return errOutage
			})
			first = a.serve(visit(old), func(x exchange) { _ = x.s.Login(x.ctx, user) })
			a.settle()
			a.around(nil)
			a.reports.take()
			equal(t, fmt.Sprint("with a failure at call ", n), b.sees(kept(old, second, first))+" "+b.sees(kept(old, first, second)), user+"/red "+user+"/red")
			return int(calls.Load()) > n
		})
	})
}

func TestPanicAfterLoginSendsItsCookie(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		h := p.handler(func(x exchange) {
			logIn("user-1")(x)
			x.w.Header().Set("Location", "/welcome")
			panic("boom")
		})
		recovering := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() { http.Error(w, fmt.Sprint(recover()), http.StatusInternalServerError) }()
			h.ServeHTTP(w, r)
		})
		for _, h := range []http.Handler{h, recovering} {
			for _, http2 := range []bool{false, true} {
				srv := httptest.NewUnstartedServer(h)
				srv.Config.ErrorLog, srv.EnableHTTP2 = log.New(io.Discard, "", 0), http2
				srv.StartTLS()
				res, err := srv.Client().Do(server{srv}.request(bg, p.saved().Token()))
				check(err)
				check(res.Body.Close())
				srv.Close()
				equal(t, "status and Location", fmt.Sprint(res.StatusCode, res.Header["Location"]), "500 []")
				equal(t, "the browser", p.sees(answer{header: res.Header}.token()), "user-1/red")
			}
		}
	})
}

func TestLostLoginResponse(t *testing.T) {
	for name, was := range map[string]string{"anonymous": "", "the same user": "user-1", "another user": "user-2"} {
		timed(t, func(t *testing.T, at site) {
			a, b := at.pair(Options{})
			s := a.saved()
			if was != "" {
				check(s.Login(bg, was))
			}
			old := s.Token()
			lost := a.serve(visit(old), logIn("user-1")).token()

			pass(5*time.Second - ms)
			res := b.serve(visit(old), paint("blue"))
			equal(t, name+": while the response may be on its way", []any{res.status, res.cookies()}, []any{http.StatusConflict, []string(nil)})
			pass(ms)
			equal(t, name+": a stored value", b.sees(b.serve(visit(old), paint("blue")).token()), "/blue")
			equal(t, name+": Max-Age of a logout", b.serve(visit(old), logOut).cookie(cookieName).MaxAge, -1)
			equal(t, name+": what the old token sees", b.sees(old), "/")

			pass(10 * time.Minute)
			again := b.serve(visit(old), logIn("user-1")).token()
			equal(t, name+": a second try", b.sees(again), a.sees(lost))
			pass(time.Minute)
			equal(t, name+": a try once the session is in use", b.sees(b.serve(visit(old), logIn("user-1")).token()), "user-1/")
			equal(t, name+": another user's try", b.sees(b.serve(visit(old), logIn("user-3")).token()), "user-3/")
		})
	}
}

func TestOuterTimeoutHandlerDropsALogin(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		old := p.saved().Token()
		res := ask(http.TimeoutHandler(p.handler(func(x exchange) { logIn("user-1")(x); time.Sleep(2 * time.Second) }), time.Second, ""), visit(old))
		equal(t, "status and cookies", []any{res.status, res.cookies()}, []any{http.StatusServiceUnavailable, []string(nil)})
		pass(9 * time.Second)
		equal(t, "a stored value", p.sees(p.serve(visit(old), paint("blue")).token()), "/blue")
		equal(t, "a second login", p.sees(p.serve(visit(old), logIn("user-1")).token()), "user-1/red")
	})
}

func TestRepeatedLoginEndsThePreviousUsersSession(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		eachGap(func(n int) bool {
			s := p.loggedIn("user-1")
			old := s.Token()
			reached := p.failFrom(n, false, func() { _ = s.Login(bg, "user-2") })
			check(s.Login(bg, "user-2"))
			equal(t, fmt.Sprint("the first user's token opens, after a failure at call ", n), p.opens(old), false)
			return reached
		})
	})
}

// A write that changes nothing can share the queue's write with a login that follows it.
func TestQueuedReaderDoesNotFollowALogin(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for delay := range 40 {
			s := p.saved()
			views := p.loadMany(s.Token(), 40)
			p.around(latency(ms))
			together(t, len(views)+1, func(i int) {
				if i == len(views) {
					time.Sleep(time.Duration(delay) * ms / 4)
					check(s.Login(bg, "user-1"))
					return
				}
				time.Sleep(time.Duration(i) * ms / 7)
				for range 6 {
					if i%4 == 0 {
						_, _ = counter.Update(bg, views[i], increment)
					} else {
						_, _, _ = shade.Take(bg, views[i])
					}
					equal(t, "the user that an old token sees", views[i].User(), "")
				}
			})
			p.around(nil)
		}
	})
}

func TestLostRotateResponseIsNoLogout(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for name, rotateIn := range map[string]func(exchange){
			"once":       rotate,
			"many times": func(x exchange) { rotateTimes(x, 30) },
		} {
			old := a.loggedIn("user-1").Token()
			a.serve(visit(old), rotateIn)
			equal(t, name+": cookies while the response may be on its way", b.serve(visit(old), rotate).cookies(), nil)
			var resent string
			for range 20 { // Each of these responses is lost too.
				pass(20 * time.Minute)
				resent = b.serve(visit(old), readOnly).token()
				equal(t, name+": the old token", a.sees(old), "user-1/red")
			}
			equal(t, name+": the token that came at last", a.sees(resent), "user-1/red")
			pass(30*time.Second - ms)
			equal(t, name+": cookies in the grace", b.serve(visit(old), readOnly).cookies(), nil)
			equal(t, name+": the old token in its grace", a.sees(old), "user-1/red")
			pass(ms)
			equal(t, name+": the old token after it", a.sees(old), "/")
		}
	})
}

func rotateTimes(x exchange, n int) {
	for range n {
		rotate(x)
	}
}

func TestLateRotateResponseIsNoLogout(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		token := p.loggedIn("user-1").Token()
		late := p.serve(visit(token), rotate)
		// Meanwhile the browser is sent the token again, and goes on rotating.
		pass(6 * time.Second)
		for range 4 {
			token = p.serve(visit(token), rotate).token()
			pass(5 * time.Second)
		}
		token = kept(token, late)
		for range 3 {
			pass(10 * time.Minute)
			token = kept(token, p.serve(visit(token), func(x exchange) { equal(t, "user", x.s.User(), "user-1") }))
		}
	})
}

// slowly runs a request that asks for its session only after something else has happened.
func (p *process) slowly(token string, meanwhile func(), fn func(exchange)) answer {
	return ask(p.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		meanwhile()
		p.handler(fn).ServeHTTP(w, r)
	})), visit(token))
}

func TestUploadIsJudgedByWhenItArrived(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(exchange)
		times      int
		uploadSees string
		user       string
	}{
		"Rotate":               {rotate, 1, "user-1", "user-1"},
		"ten rotations":        {rotate, 10, "user-1", "user-1"},
		"too many to remember": {rotate, 40, "", "user-1"},
		"Login":                {logIn("user-1"), 1, "", "user-1"},
		"many logins":          {logIn("user-1"), 40, "", "user-1"},
		"another user's login": {logIn("user-2"), 1, "", "user-2"},
	} {
		for _, wait := range []time.Duration{40 * time.Second, 20 * time.Minute} {
			for _, prefetch := range []bool{false, true} {
				timed(t, func(t *testing.T, at site) {
					a, b := at.pair(Options{Prefetch: prefetch})
					token := a.loggedIn("user-1").Token()
					res := a.slowly(token, func() {
						pass(time.Second)
						for range c.times {
							token = b.serve(visit(token), c.change).token()
						}
						b.load(token)
						pass(wait)
					}, func(x exchange) {
						equal(t, name+": the upload's user", x.s.User(), c.uploadSees)
						check(shade.Set(x.s, "uploaded"))
					})
					s := b.load(kept(token, res))
					equal(t, name+": the browser's user", s.User(), c.user)
					equal(t, name+": stored, and said so", []bool{shade.Has(s), res.status == http.StatusOK}, []bool{c.uploadSees != "", c.uploadSees != ""})
				})
			}
		}
	}
}

func TestSlowResponseSendsNoTokenThatHasBeenReplaced(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		old, token := a.saved().Token(), ""
		res := a.serve(visit(old), func(x exchange) {
			logIn("user-1")(x)
			token = b.serve(visit(old), logIn("user-1")).token() // The impatient second click.
			token = b.serve(visit(token), logIn("user-1")).token()
			pass(time.Minute)
		})
		equal(t, "the browser", a.sees(kept(token, res)), "user-1/red")

		res = a.serve(visit(token), func(x exchange) {
			logIn("user-1")(x)
			b.serve(visit(b.serve(visit(token), logIn("user-1")).token()), rotate)
			pass(time.Second)
		})
		equal(t, "cookies of a double click's half that a rotation has overtaken", len(res.cookies()), 0)

		w := httptest.NewRecorder()
		defer func() { equal(t, "cookies after "+fmt.Sprint(recover()), len(w.Header()["Set-Cookie"]), 0) }()
		a.handler(func(x exchange) {
			logIn("user-1")(x)
			b.serve(visit(x.s.Token()), logIn("user-1"))
			pass(time.Second)
			panic("a later login, and a panic")
		}).ServeHTTP(w, visit(a.saved().Token()))
	})
}

// trickle is a body that gives a byte after each pause.
type trickle struct {
	left  int
	pause time.Duration
}

func (b *trickle) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	b.left--
	time.Sleep(b.pause)
	return copy(p, "x"), nil
}

func TestBodyThatIsStillArrivingIsUse(t *testing.T) {
	upload := func(token string, body *trickle) *http.Request {
		r := visit(token)
		r.Method, r.Body = http.MethodPost, io.NopCloser(body)
		return r
	}
	receive := func(x exchange) {
		paint("blue")(x)
		must(io.Copy(io.Discard, x.r.Body))
	}
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Passive: func(r *http.Request) bool { return r.Header["Poll"] != nil }})
		token := p.loggedIn("user-1").Token()
		atMost(t, "writes of a body of 40 minutes", p.cost(func() {
			equal(t, "status", p.serve(upload(token, &trickle{2400, time.Second}), receive).status, http.StatusOK)
		}).writes, 42)
		equal(t, "afterwards", p.sees(token), "user-1/blue")

		equal(t, "cost where the handler never asks", p.cost(func() {
			ask(p.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.ReadAll(r.Body)) })), upload(token, &trickle{10, time.Minute}))
		}), cost{})

		p.around(func(c call, do func() error) error {
			if time.Now().Minute()%7 == 0 && c.writes() {
				return errOutage
			}
			return do()
		})
		p.serve(upload(token, &trickle{40, time.Minute}), func(x exchange) { must(io.Copy(io.Discard, x.r.Body)) })
		p.around(nil)
		p.wantReport(errOutage)
		equal(t, "after outages on the way", p.sees(token), "user-1/blue")

		for name, r := range map[string]func(string) *http.Request{
			"stalled": func(token string) *http.Request { return upload(token, &trickle{1, 40 * time.Minute}) },
			"passive": func(token string) *http.Request {
				return withHeader(upload(token, &trickle{40, time.Minute}), "Poll", "1")
			},
		} {
			equal(t, "status of a body that is "+name, p.serve(r(p.loggedIn("user-1").Token()), receive).status, http.StatusConflict)
		}
	})
}

func TestOuterLimitOnABodyStillLiftsParseForms(t *testing.T) {
	inMemory(t, func(t *testing.T, at site) {
		h := http.MaxBytesHandler(at.start(Options{}).handler(func(x exchange) {
			_, _ = fmt.Fprint(x.w, x.r.ParseForm())
		}), 11<<20)
		for size, want := range map[int]string{10<<20 + 1: "<nil>", 11<<20 + 1: "http: request body too large"} {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("a", size)))
			equal(t, "error", ask(h, withHeader(r, "Content-Type", "application/x-www-form-urlencoded")).body, want)
		}
	})
}

func TestLogoutEndsEverySessionThatItsCookiesOpen(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, applied := range []bool{false, true} {
			eachGap(func(n int) bool {
				bystander := a.loggedIn("user-3")
				tokens := []string{newToken(bystander.ID()), a.loggedIn("user-1").Token(), a.saved().Token(), a.loggedIn("user-2").Token()}
				var res answer
				reached := a.failFrom(n, applied, func() { res = a.serve(visit(tokens...), func(x exchange) { _ = x.s.Destroy(x.ctx) }) })
				if res.status != http.StatusOK {
					res = b.serve(visit(tokens...), logOut)
				}
				equal(t, "Max-Age", res.cookie(cookieName).MaxAge, -1)
				for i, token := range tokens {
					equal(t, fmt.Sprintf("cookie %d opens, after a failure at call %d", i, n), b.opens(token), false)
				}
				equal(t, "a session whose id alone was shown opens", b.opens(bystander.Token()), true)
				return reached
			})
		}
	})
}

func TestASlowLoginSendsNoTokenThatALaterOneHasBarred(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		old := p.saved().Token()
		var newest string
		slow := p.serve(visit(old), func(x exchange) {
			logIn("user-1")(x)
			pass(200 * ms)
			second := p.serve(visit(old), logIn("user-1")).token()
			pass(300 * ms)
			newest = p.serve(visit(second), logIn("user-1")).token()
		})
		pass(10 * time.Second)
		equal(t, "the browser", p.sees(kept(newest, slow)), "user-1/red")
	})
}

func TestAVisitorsCacheEntryIsNotTheUsers(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		old := a.saved().Token()
		// Both halves of a double click offer their tokens. One then waits to bind the user, and one fails to.
		atBinding := func(then func() error) hook {
			var writes atomic.Int64
			return func(c call, do func() error) error {
				if c.writes() && strings.HasPrefix(old, c.key) && writes.Add(1) > 1 {
					if err := then(); err != nil {
						return err
					}
				}
				return do()
			}
		}
		release, done := make(chan struct{}), make(chan string)
		a.around(atBinding(func() error { <-release; return nil }))
		go func() { done <- a.serve(visit(old), logIn("user-1")).token() }()
		pass(ms)
		b.around(atBinding(func() error { return errOutage }))
		offered := b.serve(visit(old), func(x exchange) { _ = x.s.Login(x.ctx, "user-1") }).token()
		var signedIn string
		b.serve(visit(offered), func(x exchange) {
			// The outage has also kept this token's first use from being stored.
			close(release)
			signedIn = <-done
			b.around(nil)
			_ = pages.Put(x.ctx, x.s, "/", "a visitor's", 0)
		})
		b.reports.take()
		_, found, err := pages.Get(bg, a.load(signedIn), "/")
		equal(t, "the user finds it", must(found, err), false)
	})
}
