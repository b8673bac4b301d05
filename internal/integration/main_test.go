package integration_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/settle"

	. "github.com/sojourn/sojourn"

	_ "github.com/sojourn/sojourn/backends/all"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/store"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var (
	bg        = context.Background()
	errOutage = errors.New("the server is down")

	colour  = Key[string]("colour")
	shade   = Key[string]("shade")
	counter = Key[int]("counter")
	notices = Flash[string]("notices")
	pages   = Cache[string]("pages")
)

const (
	ms     = time.Millisecond
	idSize = naming.IDSize
)

// newID and newToken make up what no Manager has issued.
func newID() string             { return rand.Text()[:idSize] }
func newToken(id string) string { return id + "." + newID() }

func increment(n *int) error { *n++; return nil }

// site is one empty namespace, which any number of processes may share.
type site struct {
	t   *testing.T
	dsn string
}

// evicting starts a process whose store does not say that it keeps its records.
func (at site) evicting(o Options) *process {
	st := must(store.Open(bg, at.dsn))
	at.t.Cleanup(func() { _ = st.Close() })
	return at.startWith(o, func(o *Options) (*Manager, error) { return New(struct{ store.Store }{st}, o) })
}

// everywhere runs a test on every backend.
func everywhere(t *testing.T, test func(*testing.T, site)) {
	for _, target := range testserver.Targets() {
		t.Run(target.Name, func(t *testing.T) {
			t.Parallel()
			defer catch(t)
			test(t, site{t, target.DSN(t)})
		})
	}
}

// inMemory runs a test in which the backend plays no part.
func inMemory(t *testing.T, test func(*testing.T, site)) {
	defer catch(t)
	test(t, site{t, "memory://" + strings.ToLower(newID())})
}

// timed is inMemory under a clock that moves only when everything sleeps. It
// fails if the test leaves a goroutine behind.
func timed(t *testing.T, test func(*testing.T, site)) {
	synctest.Test(t, func(t *testing.T) { inMemory(t, test) })
}

// pass moves the clock of a timed test, and lets background work finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// fatal is the panic of check, which catch turns into the test's failure.
type fatal string

func catch(t *testing.T) {
	switch p := recover().(type) {
	case nil:
	case fatal:
		t.Error(string(p))
	default:
		panic(p)
	}
}

// check ends the test if err is not nil.
func check(err error) {
	if err == nil {
		return
	}
	var where string
	for skip := 1; ; skip++ {
		_, file, line, ok := runtime.Caller(skip)
		if !ok {
			panic(fatal(where + err.Error()))
		}
		if strings.HasSuffix(file, "_test.go") && filepath.Base(file) != "main_test.go" {
			where += fmt.Sprintf("%s:%d: ", filepath.Base(file), line)
		}
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// optional is a value, and whether there was one.
type optional[T any] struct {
	v  T
	ok bool
}

func maybe[T any](v T, ok bool, err error) optional[T] { return must(optional[T]{v, ok}, err) }

func some[T any](v T) optional[T] { return optional[T]{v, true} }

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func atMost(t *testing.T, what string, got, most int) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %d, want at most %d", what, got, most)
	}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one that says %q", err, part)
	}
}

// together calls fn(0) to fn(n-1) at once.
func together(t *testing.T, n int, fn func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			defer catch(t)
			<-start
			fn(i)
		})
	}
	close(start)
	wg.Wait()
}

// collected is a list that goroutines add to.
type collected[T any] struct {
	mu  sync.Mutex
	all []T
}

func (c *collected[T]) add(v ...T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, v...)
}

func (c *collected[T]) take() (all []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, c.all = c.all, nil
	return all
}

// process is a Manager with connections of its own. Its test fails on a report
// that it has not taken.
type process struct {
	*Manager
	*spy
	t       *testing.T
	reports collected[error]
}

// start returns a process with no background cleaner, unless o asks for one.
func (at site) start(o Options) *process {
	return at.startWith(o, func(o *Options) (*Manager, error) { return Open(bg, at.dsn, o) })
}

func (at site) startWith(o Options, open func(*Options) (*Manager, error)) *process {
	p := &process{spy: new(spy), t: at.t}
	o.Trace.Store = func(st store.Store) store.Store { p.raw = st; return spiedStore{st, p.spy} }
	if o.OnError == nil {
		o.OnError = func(_ context.Context, err error) { p.reports.add(err) }
	}
	if o.CleanupInterval == 0 {
		o.CleanupInterval = Never
	}
	p.Manager = must(open(&o))
	at.t.Cleanup(func() {
		if err := errors.Join(p.Close(), errors.Join(p.reports.take()...)); err != nil {
			at.t.Errorf("unexpected report: %v", err)
		}
	})
	return p
}

func (at site) pair(o Options) (a, b *process) { return at.start(o), at.start(o) }

// settle finishes the work that the process has left to the background.
func (p *process) settle() { settle.Background(p.Manager) }

func (p *process) wantReport(want error) {
	p.t.Helper()
	p.settle()
	wantErr(p.t, "report", errors.Join(p.reports.take()...), want)
}

// saved returns a new anonymous session whose colour is red.
func (p *process) saved() *Session {
	s := p.NewSession()
	check(colour.Set(s, "red"))
	check(s.Save(bg))
	return s
}

// loggedIn returns a new session of a user's, whose colour is red.
func (p *process) loggedIn(user string) *Session {
	s := p.NewSession()
	check(colour.Set(s, "red"))
	check(s.Login(bg, user))
	return s
}

func (p *process) load(token string) *Session { return must(p.Load(bg, token)) }

// opens reports whether a token opens a session, which it extends.
func (p *process) opens(token string) bool {
	_, err := p.Load(bg, token)
	return !errors.Is(err, ErrNotFound) && must(true, err)
}

// lives reports whether a session is alive, without extending it.
func (p *process) lives(id string) bool {
	_, err := p.Lookup(bg, id)
	return !errors.Is(err, ErrNotFound) && must(true, err)
}

// records returns all that the namespace holds.
func (p *process) records() map[string]store.Record {
	p.settle()
	all := map[string]store.Record{}
	for r, err := range p.raw.Scan(bg, "") {
		all[r.Key] = must(r, err)
	}
	return all
}

func (p *process) has(key string) bool {
	p.settle()
	_, err := p.raw.Get(bg, key)
	return !errors.Is(err, store.ErrNotFound) && must(true, err)
}

// plant replaces the value of a record, as another program might.
func (p *process) plant(key string, value []byte) {
	r := must(p.raw.Get(bg, key))
	r.Value = value
	must(p.raw.Replace(bg, r))
}

func ids(all []*Session) (ids []string) {
	for _, s := range all {
		ids = append(ids, s.ID())
	}
	return ids
}

func sorted(all []string) []string { return slices.Sorted(slices.Values(all)) }

const cookieName = "__Host-session"

// visit returns a GET request with a session cookie for each token.
func visit(tokens ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "https://shop.example/", nil)
	for _, token := range tokens {
		if token != "" {
			r.AddCookie(&http.Cookie{Name: cookieName, Value: token})
		}
	}
	return r
}

// exchange is what a handler has to work with.
type exchange struct {
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	s   *Session
}

// handler loads the session and, unless that fails, calls fn.
func (p *process) handler(fn func(exchange)) http.Handler {
	return p.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer catch(p.t)
		if s, err := p.Session(r.Context()); err == nil {
			fn(exchange{w, r, r.Context(), s})
		}
	}))
}

func (p *process) serve(r *http.Request, fn func(exchange)) answer { return ask(p.handler(fn), r) }

// answer is a response, with its header as it was when it left.
type answer struct {
	status int
	header http.Header
	body   string
}

func ask(h http.Handler, r *http.Request) answer {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	res := w.Result()
	defer res.Body.Close()
	return answer{res.StatusCode, res.Header, w.Body.String()}
}

func (a answer) cookies() []string { return a.header["Set-Cookie"] }

// cookie returns the one cookie of a name that the answer must set.
func (a answer) cookie(name string) *http.Cookie {
	all := slices.DeleteFunc((&http.Response{Header: a.header}).Cookies(), func(c *http.Cookie) bool { return c.Name != name })
	if len(all) != 1 {
		check(fmt.Errorf("the %d response has %d cookies named %s, want one", a.status, len(all), name))
	}
	return all[0]
}

func (a answer) token() string { return a.cookie(cookieName).Value }

// kept returns the token that a browser holds after some answers.
func kept(token string, answers ...answer) string {
	for _, a := range answers {
		if a.cookies() != nil {
			token = a.token()
		}
	}
	return token
}

func readOnly(x exchange) { must(colour.Get(x.s)) }

func paint(c string) func(exchange) { return func(x exchange) { check(colour.Set(x.s, c)) } }

func logIn(user string) func(exchange) { return func(x exchange) { check(x.s.Login(x.ctx, user)) } }

func logOut(x exchange) { check(x.s.Destroy(x.ctx)) }

func rotate(x exchange) { check(x.s.Rotate(x.ctx)) }
