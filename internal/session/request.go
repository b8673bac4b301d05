package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/detach"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
)

// Transport is a request as its protocol knows it. It is asked only if the session is.
type Transport interface {
	// Tokens appends the well-formed tokens that the request presents.
	Tokens(dst []record.Token) []record.Token
	// Passive reports whether the request should leave the idle timeout alone.
	Passive() bool
	// Client returns the client's address and its user agent.
	Client() (addr, agent string)
}

// Request is the session's side of one request. A transport calls:
//
//   - Start as the request arrives, and then Prefetch if it likes;
//   - Load whenever the handler asks for its session;
//   - KeepAlive as the request's body comes in;
//   - Commit just before the response's header leaves, and Finish after the handler;
//   - or Abort, if the handler panics;
//   - End last, whatever has happened.
type Request struct {
	handle    *Handle
	transport Transport
	sent      atomic.Bool // the header has left
	loaded    atomic.Bool // handle is ready

	mu         sync.Mutex
	err        error           // of the load
	prefetched chan prefetched // nil without a prefetch
	nextTouch  int64           // KeepAlive does nothing before then; under the Handle's lock

	// Room for a load, so that it allocates nothing.
	tokens  [1]record.Token
	context detach.Detached
}

type prefetched struct {
	lookup
	err    error
	doneAt int64
}

// Start begins a request whose session will be h. It costs no call to the store.
func (q *Request) Start(svc *Service, h *Handle, t Transport) {
	q.handle, q.transport = h, t
	h.svc, h.req, h.auth.arrived = svc, q, clock.NowMillis()
}

// Prefetch starts to read the session in the background. It writes nothing.
func (q *Request) Prefetch(ctx context.Context) {
	svc, arrived, tokens := q.handle.svc, q.handle.auth.arrived, q.transport.Tokens(nil)
	if len(tokens) == 0 {
		return
	}
	result := make(chan prefetched, 1)
	q.prefetched = result
	go func() {
		var p prefetched
		p.err = panics.Catch(func() error { return p.findAny(svc.Sessions.Detach(ctx), svc, tokens, arrived) })
		if _, panicked := errors.AsType[*panics.Panic](p.err); panicked {
			svc.Sessions.Report(ctx, p.err) // The handler may never ask.
		}
		p.doneAt = clock.NowMillis()
		result <- p
	}()
}

// Load loads the session, the first time that it is called.
func (q *Request) Load(ctx context.Context) error {
	if q.loaded.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.loaded.Load() && q.err == nil {
		q.err = errLoadPanicked // unless load returns
		q.err = q.load(ctx)
		q.loaded.Store(q.err == nil)
	}
	return q.err
}

var errLoadPanicked = errors.New("sojourn: load session: it panicked")

func (q *Request) load(ctx context.Context) error {
	h := q.handle
	h.passive = q.transport.Passive()
	tokens := q.transport.Tokens(q.tokens[:0])
	if len(tokens) == 0 {
		return nil
	}
	ctx, cancel := h.svc.keepOnlyDeadline(ctx, &q.context)
	defer cancel()
	var p prefetched
	if q.prefetched != nil {
		p = <-q.prefetched
	}
	// A logout or a login may have come since an early prefetch.
	if q.prefetched == nil || clock.NowMillis()-p.doneAt >= freshFor {
		p.err = p.findAny(ctx, h.svc, tokens, h.auth.arrived)
	}
	if p.err != nil {
		return panics.Resume(p.err)
	}
	return h.open(ctx, &p.lookup)
}

// Loaded reports whether the session has been loaded. It never waits.
func (q *Request) Loaded() bool { return q.loaded.Load() }

// KeepAlive counts as a use of the session, if that has been loaded.
func (q *Request) KeepAlive(ctx context.Context) {
	if !q.loaded.Load() || q.handle.passive {
		return
	}
	h := q.handle
	h.mu.Lock()
	defer h.mu.Unlock()
	now, r := clock.NowMillis(), &h.row.Value
	lastUse := r.Seen
	if h.owed != nil {
		lastUse = max(lastUse, h.owed.use.At)
	}
	if h.state != live || now-lastUse < r.Slack() || now < q.nextTouch {
		return
	}
	q.nextTouch = now + r.Slack() // An outage must not hold up every read of the body.
	// If the session has ended, the handler learns of it when it saves.
	h.reportUnlessEnded(ctx, h.touch(h.svc.Sessions.Detach(ctx), h.use(now)))
}

// Commit saves the session, and returns what the response must say of the token. With
// an error, the transport sends an error response in place of the handler's, and the
// reply with it: a login or a logout that was stored has happened.
//
// used is false if the handler never asked for its session. refusing says that the
// handler's own response is an error.
func (q *Request) Commit(ctx context.Context, refusing bool) (used bool, _ Reply, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.loaded.Load() {
		q.sent.Store(true)
		return q.err != nil, Reply{}, q.err
	}
	h := q.handle
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.failure != nil:
		// A second try would double the wait, and the response may rest on a change
		// that was not made.
		err = h.failure
	case h.tooLarge && refusing:
		// The handler has been told, and is saying so.
	default:
		err = h.saveIfDirty(ctx)
	}
	if err != nil || h.tooLarge {
		h.dropChanges()
	}
	reply, replyErr := h.reply(ctx)
	q.sent.Store(true)
	return true, reply, cmp.Or(err, replyErr)
}

func (h *Handle) saveIfDirty(ctx context.Context) error {
	if dirty, err := h.dirty(); !dirty {
		return err
	}
	return h.save(h.svc.Sessions.Detach(ctx), nil)
}

// Committed reports whether the response's header counts as sent.
func (q *Request) Committed() bool { return q.sent.Load() }

// Uncommit is for a header that did not leave after all. The next Commit gives its
// reply again.
func (q *Request) Uncommit() { q.sent.Store(false) }

// Finish saves what the handler has changed since Commit, and reports a failure.
func (q *Request) Finish(ctx context.Context) {
	if !q.loaded.Load() {
		return
	}
	if err := q.saveLate(ctx); err != nil {
		q.handle.svc.Sessions.Report(ctx, fmt.Errorf("sojourn: save after the response began: %w", err))
	}
}

func (q *Request) saveLate(ctx context.Context) error {
	q.handle.mu.Lock()
	defer q.handle.mu.Unlock()
	return q.handle.saveIfDirty(ctx)
}

// Abort drops the pending changes, and returns the reply that is owed for what was stored.
func (q *Request) Abort(ctx context.Context) Reply {
	if q.sent.Swap(true) || !q.loaded.Load() {
		return Reply{}
	}
	h := q.handle
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropChanges()
	reply := h.owedReply()
	if reply.Urgent {
		// A later login may have replaced it. The store's use may be what panicked, though.
		_ = panics.Catch(func() (err error) { reply, err = h.reply(ctx); return err })
	}
	return reply
}

// End lets the touch that the request owes, if any, go ahead in the background.
func (q *Request) End() {
	if !q.loaded.Load() {
		return
	}
	q.handle.mu.Lock()
	defer q.handle.mu.Unlock()
	if owed := q.handle.owed; owed != nil {
		owed.task.Release()
	}
}

// Outside a request, q is nil in these.

func (q *Request) presented() []record.Token {
	if q == nil {
		return nil
	}
	return q.transport.Tokens(nil)
}

func (q *Request) headerSent() bool { return q != nil && q.sent.Load() }

func (q *Request) client() record.Client {
	if q == nil {
		return record.Client{}
	}
	// A touch may outlast the request, and must not hold on to its header.
	clip := func(s string, size int) string { return strings.ToValidUTF8(strings.Clone(s[:min(len(s), size)]), "") }
	addr, agent := q.transport.Client()
	return record.Client{Known: true, Addr: clip(addr, record.MaxAddrSize), Agent: clip(agent, record.MaxAgentSize)}
}
