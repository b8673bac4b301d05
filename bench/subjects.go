package main

import (
	"context"
	"io"
	"net/http"

	"github.com/alexedwards/scs/v2"
	"github.com/gofiber/fiber/v3"
	fibersession "github.com/gofiber/fiber/v3/middleware/session"
	"github.com/gorilla/sessions"

	"github.com/sojourn/sojourn"
	_ "github.com/sojourn/sojourn/backends/all"
	"github.com/sojourn/sojourn/internal/settle"
)

// subject is the application on one library and store.
type subject struct {
	name    string
	ours    bool
	handler http.Handler // or:
	fiber   *fiber.App
	settle  func() // finishes its work in the background, if it is ours
}

func answer(w http.ResponseWriter, body string, ok bool) {
	if !ok {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = io.WriteString(w, body)
}

func sessionNumber(r *http.Request) string { return r.Header[sessionHeader][0] }

type sojournValues struct {
	s       *sojourn.Session
	structs bool
}

func (v sojournValues) get(key string) string {
	if v.structs {
		return must(sojourn.Key[order](key).Get(v.s)).Note
	}
	return must(sojourn.Key[string](key).Get(v.s))
}

func (v sojournValues) set(key, value string) {
	if v.structs {
		check(sojourn.Key[order](key).Set(v.s, newOrder(value)))
	} else {
		check(sojourn.Key[string](key).Set(v.s, value))
	}
}

func (v sojournValues) logIn(user string) { check(v.s.Login(background, user)) }
func (v sojournValues) logOut()           { check(v.s.Destroy(background)) }

func (r *rig) manager(dsn string, opts *sojourn.Options) *sojourn.Manager {
	m := must(sojourn.Open(context.Background(), dsn, opts))
	r.closes(m.Close)
	return m
}

func onSojourn(name string, a *app, m *sojourn.Manager) subject {
	return subject{name: name, ours: true, settle: func() { settle.Background(m) }, handler: m.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := m.Session(r.Context())
		if err != nil {
			return
		}
		body, ok := serve(a, sojournValues{s, a.structs}, r.URL.Path, sessionNumber(r))
		answer(w, body, ok)
	}))}
}

type scsValues struct {
	m   *scs.SessionManager
	ctx context.Context
	a   *app
}

func (v scsValues) get(key string) string { return unbox(v.m.Get(v.ctx, key)) }
func (v scsValues) set(key, value string) { v.m.Put(v.ctx, key, v.a.box(value)) }
func (v scsValues) logIn(user string)     { check(v.m.RenewToken(v.ctx)); v.set("user", user) }
func (v scsValues) logOut()               { check(v.m.Destroy(v.ctx)) }

// onSCS keeps scs's default of no idle timeout, under which a read writes nothing.
func onSCS(name string, a *app, st scs.Store, configure ...func(*scs.SessionManager)) subject {
	m := scs.New()
	m.Store = st
	// wrk hangs up on requests at its end, which scs would log.
	m.ErrorFunc = func(w http.ResponseWriter, _ *http.Request, err error) { answer(w, err.Error(), false) }
	for _, f := range configure {
		f(m)
	}
	return subject{name: name, handler: m.LoadAndSave(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := serve(a, scsValues{m, r.Context(), a}, r.URL.Path, sessionNumber(r))
		answer(w, body, ok)
	}))}
}

type gorillaValues struct {
	s *sessions.Session
	a *app
}

func (v gorillaValues) get(key string) string { return unbox(v.s.Values[key]) }
func (v gorillaValues) set(key, value string) { v.s.Values[key] = v.a.box(value) }
func (v gorillaValues) logIn(user string)     { v.s.ID = ""; v.set("user", user) }
func (v gorillaValues) logOut()               { v.s.Options.MaxAge = -1 }

func onGorilla(name string, a *app, st sessions.Store) subject {
	return subject{name: name, handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(r.Context()) // gorilla changes the request, which callers reuse.
		s := must(st.Get(r, "session"))
		body, ok := serve(a, gorillaValues{s, a}, r.URL.Path, sessionNumber(r))
		if r.URL.Path != pathRead {
			check(s.Save(r, w))
		}
		answer(w, body, ok)
	})}
}

type fiberValues struct {
	s *fibersession.Middleware
	a *app
}

func (v fiberValues) get(key string) string { return unbox(v.s.Get(key)) }
func (v fiberValues) set(key, value string) { v.s.Set(key, v.a.box(value)) }
func (v fiberValues) logIn(user string)     { check(v.s.Regenerate()); v.set("user", user) }
func (v fiberValues) logOut()               { check(v.s.Destroy()) }

func onFiber(name string, a *app, st fiber.Storage) subject {
	f := fiber.New()
	f.Use(fibersession.New(fibersession.Config{Storage: st}))
	f.Use(func(c fiber.Ctx) error {
		body, ok := serve(a, fiberValues{fibersession.FromContext(c), a}, c.Path(), c.Get(sessionHeader))
		if !ok {
			c.Status(http.StatusInternalServerError)
		}
		return c.SendString(body)
	})
	return subject{name: name, fiber: f}
}

// noSessions is the same server with nothing to load.
func noSessions() subject {
	return subject{name: "net/http, no sessions", handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(w, sessionNumber(r)+"00000000", true)
	})}
}
