// Package upgrade tests this code beside the first release, which it builds from the
// repository's history.
package upgrade

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sojourn/sojourn"
	_ "github.com/sojourn/sojourn/backends/all" // for any DSN
)

const (
	counter = sojourn.Key[int]("counter")
	notices = sojourn.Flash[string]("notices")
	pages   = sojourn.Cache[string]("pages")
)

// App is an application that compiles against either release. A request's path is an
// operation, and its query the argument.
type App struct {
	*sojourn.Manager
	mu    sync.Mutex
	heard []string
}

// Open returns the application, with a cookie of some name.
func Open(dsn, cookie string) (*App, error) {
	m, err := sojourn.Open(context.Background(), dsn, &sojourn.Options{Cookie: sojourn.Cookie{Name: cookie}, CleanupInterval: sojourn.Never})
	if err != nil {
		return nil, err
	}
	a := &App{Manager: m}
	m.OnEnd(func(_ context.Context, e sojourn.Ended) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.heard = append(a.heard, e.Session.User()+":"+string(e.Reason))
		return nil
	})
	return a, nil
}

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := a.Session(r.Context())
		if err != nil {
			return
		}
		result, err := a.do(r.Context(), s, strings.TrimPrefix(r.URL.Path, "/"), r.URL.RawQuery)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprint(w, result)
	})).ServeHTTP(w, r)
}

func (a *App) do(ctx context.Context, s *sojourn.Session, op, arg string) (any, error) {
	switch op {
	case "add":
		return counter.Update(ctx, s, func(n *int) error { *n++; return nil })
	case "set":
		var n int
		_, _ = fmt.Sscan(arg, &n)
		return "", counter.Set(s, n)
	case "login":
		return "", s.Login(ctx, arg)
	case "rotate":
		return "", s.Rotate(ctx)
	case "remember":
		return "", s.Remember(48 * time.Hour)
	case "logout":
		return "", s.Destroy(ctx)
	case "flash":
		return "", notices.Add(s, arg)
	case "notices":
		return notices.Take(ctx, s)
	case "put":
		return "", pages.Put(ctx, s, "/", arg, 0)
	case "get":
		page, _, err := pages.Get(ctx, s, "/")
		return page, err
	case "devices":
		all, err := a.UserSessions(ctx, arg)
		return len(all), err
	case "revoke":
		return a.RevokeUser(ctx, arg)
	case "cleanup":
		err := a.Cleanup(ctx)
		a.mu.Lock()
		defer a.mu.Unlock()
		return slices.Sorted(slices.Values(a.heard)), err
	}
	n, err := counter.Get(s)
	return fmt.Sprintf("%s %d %v", s.User(), n, s.Keys()), err
}
