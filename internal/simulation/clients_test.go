package simulation

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

const cookieName = "__Host-session"

// jar is a browser's cookie, which all its tabs share.
type jar struct {
	mu    sync.Mutex
	token string
	setBy *request
}

func (j *jar) get() (string, *request) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.token, j.setBy
}

func (j *jar) set(r *request) {
	j.mu.Lock()
	defer j.mu.Unlock()
	r.overwrote = j.setBy
	j.token, j.setBy = r.cookie, r
}

var users = []string{"user-1", "user-2", "user-3"}

// usual is how often each kind of request comes.
var usual = slices.Concat(
	slices.Repeat([]op{opRead, opSet, opRotate}, 6),
	slices.Repeat([]op{opLogin, opUpdate}, 3),
	[]op{opTake, opTake, opRemember, opLogout, opWatch, opCache, opCache, opPage, opPage},
)

// browse makes visits, with minutes between them. The requests of a visit come from
// several tabs, and overlap.
func (w *world) browse(browser int, j *jar, d dice) {
	var keys []string
	for n := 0; time.Now().Before(w.over); time.Sleep(d.upTo(pick(d, time.Minute, time.Minute, 8*time.Minute, 8*time.Minute, 20*time.Minute))) {
		pace := pick(d, 20*time.Millisecond, time.Second, 8*time.Second)
		for range 1 + d.IntN(8) {
			p := newPlan(d, pick(d, usual...))
			n++
			switch p.item = fmt.Sprintf("%s%d.%d", keyPrefix, browser, n); p.op {
			case opSet:
				keys = append(keys, p.item)
			case opTake:
				if len(keys) > 0 {
					p.item = keys[max(0, len(keys)-1-d.IntN(2))]
				}
			case opLogin:
				if p.item, p.remember = users[browser%len(users)], d.oneIn(4); d.oneIn(6) {
					p.item = pick(d, users...)
				}
			}
			w.running.Go(func() { w.fetch(browser, j, p) })
			if (p.op == opLogin || p.op == opTake) && d.oneIn(3) {
				time.Sleep(d.upTo(pick(d, 5*time.Millisecond, 300*time.Millisecond)))
				second := newPlan(d, p.op) // A double click.
				second.item, second.remember = p.item, p.remember
				w.running.Go(func() { w.fetch(browser, j, second) })
			}
			if p.op == opLogin && d.oneIn(6) {
				// A busy page, whose requests share their writes with the login.
				for i := range 12 {
					busy := plan{op: pick(d, opUpdate, opTake, opTake), item: fmt.Sprintf("%s%d.%d.%d", keyPrefix, browser, n, i), slot: p.slot, toServer: d.upTo(20 * time.Millisecond)}
					w.running.Go(func() { w.fetch(browser, j, busy) })
				}
			}
			time.Sleep(d.upTo(pace))
		}
		if d.oneIn(40) {
			time.Sleep(d.upTo(time.Hour))
		}
	}
}

func newPlan(d dice, kind op) plan {
	if string(kind) == *without {
		kind = opRead
	}
	rarely := func(n int, most time.Duration) time.Duration {
		if d.oneIn(n) {
			return d.upTo(most)
		}
		return 0
	}
	return plan{
		op: kind, slot: d.IntN(2),
		toServer:     d.upTo(20*time.Millisecond) + rarely(20, 2*time.Second),
		beforeAsking: rarely(15, pick(d, time.Minute, 10*time.Minute)),
		bodyTime:     rarely(60, 50*time.Minute),
		beforeActing: rarely(15, pick(d, time.Second, 2*time.Minute)),
		afterActing:  rarely(15, pick(d, time.Second, time.Minute)),
		toBrowser:    d.upTo(20*time.Millisecond) + rarely(10, pick(d, 3*time.Second, 3*time.Second, 40*time.Second)),
		panics:       d.oneIn(40),
		lost:         d.oneIn(15),
	}
}

func (w *world) fetch(browser int, j *jar, p plan) {
	r := &request{plan: p, browser: browser}
	r.token, r.tokenFrom = j.get()
	w.send(r)
	if r.status != 0 && !r.lost {
		time.Sleep(r.toBrowser)
		if r.landed = time.Now(); r.setsCookie {
			j.set(r)
		}
	}
	w.history.add(r)
}

// send takes a request to its server, and through the application.
func (w *world) send(r *request) {
	r.sent = time.Now()
	time.Sleep(r.toServer)
	r.server, r.arrived = w.enter(r.slot), time.Now()
	defer r.server.requests.Done()

	ctx := context.WithValue(context.Background(), requestKey{}, r)
	hr := httptest.NewRequestWithContext(ctx, http.MethodGet, "https://shop.example/", &slowBody{left: r.bodyTime})
	if r.token != "" {
		hr.AddCookie(&http.Cookie{Name: cookieName, Value: r.token})
	}
	rec := httptest.NewRecorder()
	panicked := serve(r.server.handler, rec, hr)
	r.done = time.Now()
	if r.session != nil {
		r.idAfter, r.userAfter = r.session.ID(), r.session.User()
	}
	if r.err != nil {
		w.history.noteText([]byte(r.err.Error()))
	}
	if panicked && !rec.Flushed {
		return // net/http closes the connection.
	}
	res := rec.Result()
	defer res.Body.Close()
	r.status = res.StatusCode
	if r.op == opPage && r.status == http.StatusOK && res.Header["Age"] != nil {
		r.cached = rec.Body.String()
	}
	for _, c := range res.Cookies() {
		r.setsCookie, r.cookie, r.lasting = true, c.Value, c.MaxAge > 0
		r.weakCookie = !c.Secure || !c.HttpOnly || res.Header.Get("Cache-Control") != "private, no-store"
	}
}

func serve(h http.Handler, w http.ResponseWriter, r *http.Request) (panicked bool) {
	defer func() {
		p := recover()
		if panicked = p != nil; panicked && p != any(errPlanned) {
			panic(p)
		}
	}()
	h.ServeHTTP(w, r)
	return false
}

// slowBody gives a byte every so often, until its time is up.
type slowBody struct{ left time.Duration }

func (b *slowBody) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, io.EOF
	}
	pause := min(b.left, 45*time.Second)
	time.Sleep(pause)
	b.left -= pause
	return copy(p, "x"), nil
}

// steal copies browsers' cookies, and reads and writes with them, at once and later. The
// thief does not go on with a token that it is sent while that may be good: to the server
// it would be the browser, whose own copy was lost.
func (w *world) steal(jars []*jar, d dice) {
	for n := 0; time.Now().Before(w.over); time.Sleep(d.upTo(4 * time.Minute)) {
		token, _ := pick(d, jars...).get()
		if token == "" {
			continue
		}
		for range 3 {
			n++
			p := newPlan(d, pick(d, opRead, opSet, opTake))
			p.item, p.bodyTime = fmt.Sprintf("%sthief.%d", keyPrefix, n), 0
			wait := d.upTo(pick(d, time.Minute, 10*time.Minute, time.Hour))
			w.running.Go(func() { w.useStolen(token, wait, p) })
		}
	}
}

func (w *world) useStolen(token string, wait time.Duration, p plan) {
	time.Sleep(wait)
	r := &request{plan: p, browser: thief, token: token}
	w.send(r)
	w.history.add(r)
	if r.id == "" || r.cookie == "" {
		return
	}
	time.Sleep(10 * time.Minute)
	if w.history.loggedInSince(r.id, r.done) {
		again := &request{plan: plan{op: opRead}, browser: thief, token: r.cookie}
		w.send(again)
		w.history.add(again)
	}
}

func (w *world) administer(d dice) {
	for time.Sleep(d.upTo(time.Hour)); time.Now().Before(w.over); time.Sleep(d.upTo(time.Hour)) {
		r := &request{plan: plan{op: opRevoke, item: pick(d, users...)}, browser: nobody, sent: time.Now()}
		r.server = w.enter(d.IntN(2))
		_, r.err = r.server.RevokeUser(context.Background(), r.item)
		r.done = time.Now()
		r.server.requests.Done()
		w.history.add(r)
	}
}
