package simulation

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sojourn/sojourn"
)

type op string

const (
	opRead     op = "read"
	opSet      op = "set"    // the key item
	opTake     op = "take"   // the key item
	opUpdate   op = "update" // appends item to the log
	opLogin    op = "login"  // as the user item
	opRotate   op = "rotate"
	opRemember op = "remember"
	opLogout   op = "logout"
	opWatch    op = "watch"
	opCache    op = "cache" // gets an entry, and puts it
	opPage     op = "page"  // through the response cache

	// These two are no HTTP requests.
	opRevoke op = "revoke" // the user item
	opHear   op = "listener"
)

// plan is what a request is to do, and what is to befall it.
type plan struct {
	op       op
	item     string
	remember bool // with a login
	slot     int  // of the server

	toServer, beforeAsking, bodyTime, beforeActing, afterActing, toBrowser time.Duration

	panics, lost bool
}

const (
	keyPrefix = "value-"
	logKey    = sojourn.Key[[]string]("log")
	ownerOf   = sojourn.Cache[string]("owner")
)

type requestKey struct{}

// newApp returns an application that follows the guide, and notes what it sees in the
// request that its context holds.
func newApp(m *sojourn.Manager) http.Handler {
	page := m.CacheResponses(http.HandlerFunc(func(w http.ResponseWriter, hr *http.Request) {
		r := hr.Context().Value(requestKey{}).(*request)
		_, _ = io.WriteString(w, r.owner())
	}), nil)
	return m.Handler(http.HandlerFunc(func(w http.ResponseWriter, hr *http.Request) {
		ctx := hr.Context()
		r := ctx.Value(requestKey{}).(*request)
		time.Sleep(r.beforeAsking)
		r.asked = time.Now()
		s, err := m.Session(ctx)
		if r.err = err; err != nil {
			return
		}
		r.loaded, r.id, r.user, r.keys = time.Now(), s.ID(), s.User(), s.Keys()
		r.log, r.err = logKey.Get(s)
		_, _ = io.Copy(io.Discard, hr.Body)
		time.Sleep(r.beforeActing)

		r.acting = time.Now()
		r.err = errors.Join(r.err, r.act(ctx, s))
		r.acted = time.Now()
		time.Sleep(r.afterActing)
		r.answering = time.Now()
		switch r.session = s; {
		case r.panics:
			panic(errPlanned)
		case errors.Is(r.err, sojourn.ErrEnded):
			w.WriteHeader(http.StatusConflict)
		case r.err != nil:
			w.WriteHeader(http.StatusInternalServerError)
		case r.op == opPage:
			page.ServeHTTP(w, hr)
		}
	}))
}

var errPlanned = errors.New("a planned panic")

// owner says whose a cached value is.
func (r *request) owner() string { return r.id + "/" + r.user }

func (r *request) act(ctx context.Context, s *sojourn.Session) (err error) {
	switch key := sojourn.Key[bool](r.item); r.op {
	case opSet:
		err = key.Set(s, true)
	case opTake:
		_, r.taken, err = key.Take(ctx, s)
	case opUpdate:
		_, err = logKey.Update(ctx, s, func(log *[]string) error {
			*log = append(*log, r.item)
			return nil
		})
	case opLogin:
		if err = s.Login(ctx, r.item); err == nil && r.remember {
			err = s.Remember(remembered)
		}
	case opRotate:
		err = s.Rotate(ctx)
	case opRemember:
		if r.user != "" {
			err = s.Remember(remembered)
		}
	case opLogout:
		err = s.Destroy(ctx)
	case opWatch:
		watch, stop := s.Watch(ctx)
		defer stop()
		select {
		case <-watch.Done():
			r.cause = context.Cause(watch)
		case <-time.After(2 * time.Minute):
		}
	case opCache:
		if r.id == "" {
			break
		}
		if r.cached, _, err = ownerOf.Get(ctx, s, "/"); err == nil {
			err = ownerOf.Put(ctx, s, "/", r.owner(), 0)
		}
	}
	return err
}
