package sojourn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/cache"
	"github.com/sojourn/sojourn/internal/ending"
	"github.com/sojourn/sojourn/internal/operator"
	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/userindex"
	"github.com/sojourn/sojourn/internal/watch"
	"github.com/sojourn/sojourn/store"
)

// Manager keeps sessions in a store. It is safe for concurrent use, and any
// number of Managers, in any number of processes, may share one store.
type Manager struct {
	opts   Options
	policy *record.Policy

	db       *table.DB
	sessions *session.Table
	service  session.Service

	users   *userindex.Index
	caches  *cache.Store
	cleaner *ending.Cleaner
	watcher *watch.Watcher

	close func() error
}

// Open connects to the store that dsn names, and returns a Manager that closes
// it at [Manager.Close]. The program must import the scheme's backend. The
// context bounds the connecting only.
func Open(ctx context.Context, dsn string, opts *Options, storeOpts ...store.Option) (*Manager, error) {
	o, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	defaults := []store.Option{store.WithDefaultPrefix(o.Cookie.prefix()), store.WithLogger(o.Logger)}
	st, err := store.Open(ctx, dsn, append(defaults, storeOpts...)...)
	if err != nil {
		return nil, err
	}
	m, err := newManager(st, o, st.Close)
	if err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return m, nil
}

// New returns a Manager on the caller's store, which [Manager.Close] leaves open.
//
// The store's namespace is used as it is. If the cookie has a name of its own and the
// store comes straight from [store.Open], its DSN must have a prefix, since [Open]
// would have chosen another namespace for the same DSN.
func New(st store.Store, opts *Options) (*Manager, error) {
	if st == nil {
		return nil, errors.New("sojourn: the store is nil")
	}
	o, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	opened, ok := st.(interface{ HasDefaultPrefix() bool })
	if prefix := o.Cookie.prefix(); ok && opened.HasDefaultPrefix() && prefix != store.DefaultPrefix {
		return nil, fmt.Errorf("sojourn: the store's DSN has no prefix, so its namespace is %q, but the sessions of the cookie %s belong in %q: add prefix=%s to the DSN",
			store.DefaultPrefix, o.Cookie.Name, prefix, url.QueryEscape(prefix[:len(prefix)-1])+":")
	}
	return newManager(st, o, func() error { return nil })
}

// newManager puts the layers together. docs/architecture.md describes them.
func newManager(st store.Store, o Options, closeStore func() error) (*Manager, error) {
	policy, err := o.policy(st)
	if err != nil {
		return nil, err
	}
	if _, ok := st.(operator.EveryCookie); ok {
		policy.Realm = record.EveryRealm
	}
	limit := callLimit(st)
	if o.Trace.Store != nil {
		st = o.Trace.Store(st)
	}
	m := &Manager{opts: o, policy: policy}
	m.db = table.NewDB(st, o.transforms(), limit, m.report)
	m.sessions = session.NewTable(m.db, policy, m.sessionStored)

	m.caches = cache.New(m.sessions)
	m.users = userindex.New(m.sessions, policy, o.MaxUserSessions, m.ender(nil))
	m.cleaner = &ending.Cleaner{Sessions: m.sessions, Policy: policy, ListenerTimeout: o.ListenerTimeout, Caches: m.caches, Lag: m.traceLag}
	m.watcher = &watch.Watcher{Sessions: m.sessions, Users: m.users, Interval: o.WatchInterval}
	m.service = session.Service{Sessions: m.sessions, Policy: policy, Users: m.users, End: m.ender(m.users.Remove), SweepCache: m.caches.Sweep}

	m.close = sync.OnceValue(func() error {
		m.cleaner.Close()
		m.watcher.Close()
		m.db.Close()
		return closeStore()
	})
	return m, m.StartCleaner(o.CleanupInterval)
}

// callLimit returns how long to wait for a call that no caller can cancel. It is a
// backstop for a store that hangs, so the store's own timeout must come first.
func callLimit(st store.Store) time.Duration {
	if own := store.ReadTimeout(st); own != 0 {
		return max(5*time.Second, own+own/4)
	}
	return time.Minute
}

// ender returns a function that ends a session and removes its cache. If the session
// had a user, it also calls unlist, unless that is nil.
func (m *Manager) ender(unlist func(ctx context.Context, user, id string) error) session.EndFunc {
	return ending.Ender{Sessions: m.sessions, Policy: m.policy, Unlist: unlist, Caches: m.caches}.End
}

// Close stops the cleaner, ends the contexts of [Session.Watch], and finishes the writes
// that requests have left to the background. If the store takes none for two seconds, it
// drops the rest and tells OnError. Sessions stay in the store. It may be called twice,
// but not from a hook or a listener, which it waits for.
func (m *Manager) Close() error { return m.close() }

// String names the Manager by its cookie, and shows no secret.
func (m *Manager) String() string { return "sojourn.Manager(" + m.opts.Cookie.Name + ")" }

// sessionStored tells those who care of a session's start, login or end.
func (m *Manager) sessionStored(ctx context.Context, id string, before, after record.Record) {
	ended := before.Ended == "" && after.Ended != ""
	if ended || before.Exists() && before.Logins != after.Logins {
		m.watcher.Notify(id, &after)
	}
	if t := m.opts.Trace.Created; t != nil && !before.Exists() {
		t(m.hookContext(ctx))
	}
	if t := m.opts.Trace.Ended; t != nil && ended {
		t(m.hookContext(ctx), Reason(after.Ended))
	}
}

func (m *Manager) traceLag(ctx context.Context, lag time.Duration) {
	if t := m.opts.Trace.Lag; t != nil {
		t(m.hookContext(ctx), lag)
	}
}

// report passes on a failure that no caller can receive. It may be running on any
// goroutine, so a panic in OnError is only logged.
func (m *Manager) report(ctx context.Context, err error) {
	ctx = m.hookContext(ctx)
	if m.opts.OnError != nil {
		panicked := panics.Catch(func() error { m.opts.OnError(ctx, err); return nil })
		if panicked == nil {
			return
		}
		err = fmt.Errorf("%w (and then in Options.OnError, %w)", err, panicked)
	}
	// If the logger panics too, nobody is left to tell.
	_ = panics.Catch(func() error {
		cmp.Or(m.opts.Logger, slog.Default()).ErrorContext(ctx, "session failure", "error", err)
		return nil
	})
}
