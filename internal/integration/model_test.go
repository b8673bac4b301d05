package integration_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"

	"pgregory.net/rapid"
)

// The model has no records, versions, lists or retries: just what the
// documentation says of sessions. Its clock moves in steps that are longer than a
// rotation's grace and miss the minute by which an idle timeout may be late.
const (
	modelStep     = 7 * time.Minute
	modelIdle     = 30 * time.Minute
	modelLifetime = 2 * time.Hour
)

type modelSession struct {
	id, user      string
	token         string   // the newest
	retiring      []string // those that work until the newest is used
	rotated       []string // those in their grace
	data          map[string]int
	created, seen time.Time
	logins        int
	ended         bool
}

func (s *modelSession) alive() bool {
	return !s.ended && time.Since(s.seen) <= modelIdle && time.Since(s.created) < modelLifetime
}

// modelView is a Session that a request holds, and what it should contain.
type modelView struct {
	real    *Session
	of      *modelSession
	logins  int
	pending map[string]*int // nil: deleted
}

func (v *modelView) owns() bool { return v.of.alive() && v.logins == v.of.logins }

// wrote checks the outcome of a write, and reports whether it was to succeed.
func (v *modelView) wrote(t *rapid.T, err error) bool {
	if ok := v.owns(); ok && err != nil || !ok && !errors.Is(err, ErrEnded) {
		t.Fatalf("got error %v from a view whose ownership is %v", err, ok)
	}
	if v.owns() {
		v.of.seen = time.Now()
	}
	return v.owns()
}

func (v *modelView) flush(names ...string) {
	for name, value := range v.pending {
		if len(names) > 0 && names[0] != name {
			continue
		}
		if delete(v.of.data, name); value != nil {
			v.of.data[name] = *value
		}
		delete(v.pending, name)
	}
}

func TestRandomOperationsMatchTheModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		check(seed.Set("1"))
	}
	check(flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, runModel) })
}

func runModel(t *rapid.T) {
	same := func(what string, got, want any) {
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
	dsn, o := "memory://"+newID(), Options{Lifetime: modelLifetime, CleanupInterval: Never, ListenersElsewhere: rapid.Bool().Draw(t, "listeners")}
	managers := []*Manager{must(Open(bg, dsn, &o)), must(Open(bg, dsn, &o))}
	t.Cleanup(func() { check(errors.Join(managers[0].Close(), managers[1].Close())) })
	var (
		sessions []*modelSession
		views    []*modelView
		tokens   []string
		names    = rapid.SampledFrom([]string{"a", "b", "c"})
		users    = rapid.SampledFrom([]string{"user-1", "user-2"})
	)
	manager := func(t *rapid.T) *Manager { return managers[rapid.IntRange(0, 1).Draw(t, "process")] }
	started := func(s *Session) *modelView {
		m := &modelSession{id: s.ID(), user: s.User(), token: s.Token(), data: map[string]int{}, created: time.Now(), seen: time.Now()}
		sessions, tokens = append(sessions, m), append(tokens, s.Token())
		return &modelView{s, m, 0, map[string]*int{}}
	}
	// onView runs an action on a recent view, and drops one that has lost its session.
	onView := func(action func(*rapid.T, *modelView)) func(*rapid.T) {
		return func(t *rapid.T) {
			if len(views) == 0 {
				t.Skip()
			}
			i := len(views) - 1 - rapid.IntRange(0, min(len(views)-1, 3)).Draw(t, "view")
			if action(t, views[i]); !views[i].owns() {
				views = slices.Delete(views, i, i+1)
			}
		}
	}
	s := managers[0].NewSession()
	check(s.Save(bg))
	views = append(views, started(s))

	t.Repeat(map[string]func(*rapid.T){
		"create": func(t *rapid.T) {
			s := manager(t).NewSession()
			check(s.Save(bg))
			views = append(views, started(s))
		},
		"load": func(t *rapid.T) {
			token := tokens[len(tokens)-1-rapid.IntRange(0, len(tokens)-1).Draw(t, "token")]
			i := slices.IndexFunc(sessions, func(s *modelSession) bool {
				return s.alive() && (s.token == token || slices.Contains(slices.Concat(s.retiring, s.rotated), token))
			})
			s, err := manager(t).Load(bg, token)
			if same("not found", errors.Is(err, ErrNotFound), i < 0); i >= 0 {
				if s := sessions[i]; s.token == token {
					s.retiring, s.rotated = nil, append(s.rotated, s.retiring...)
				}
				sessions[i].seen = time.Now()
				views = append(views, &modelView{must(s, err), sessions[i], sessions[i].logins, map[string]*int{}})
			}
		},
		"set": onView(func(t *rapid.T, v *modelView) {
			name, n := names.Draw(t, "key"), rapid.IntRange(0, 9).Draw(t, "value")
			check(Key[int](name).Set(v.real, n))
			v.pending[name] = &n
		}),
		"delete": onView(func(t *rapid.T, v *modelView) {
			name := names.Draw(t, "key")
			Key[int](name).Delete(v.real)
			v.pending[name] = nil
		}),
		"save": onView(func(t *rapid.T, v *modelView) {
			if v.wrote(t, v.real.Save(bg)) {
				v.flush()
			}
		}),
		"update": onView(func(t *rapid.T, v *modelView) {
			name := names.Draw(t, "key")
			if n, err := Key[int](name).Update(bg, v.real, increment); v.wrote(t, err) {
				v.flush(name)
				v.of.data[name]++
				same("updated", n, v.of.data[name])
			}
		}),
		"take": onView(func(t *rapid.T, v *modelView) {
			name := names.Draw(t, "key")
			if n, ok, err := Key[int](name).Take(bg, v.real); v.wrote(t, err) {
				v.flush(name)
				want, had := v.of.data[name]
				same("taken", optional[int]{n, ok}, optional[int]{want, had})
				delete(v.of.data, name)
			}
		}),
		"rotate": onView(func(t *rapid.T, v *modelView) {
			old := v.real.Token()
			if slices.Contains(v.of.retiring, old) {
				return // That may give a spare token, which the model does not have.
			}
			if v.wrote(t, v.real.Rotate(bg)) {
				v.flush()
				s, now := v.of, v.real.Token()
				if same("rotated", now != old, old == s.token); old == s.token {
					s.token, s.retiring, tokens = now, append(s.retiring, old), append(tokens, now)
				}
			}
		}),
		"login": onView(func(t *rapid.T, v *modelView) {
			user := users.Draw(t, "user")
			if !v.owns() {
				return
			}
			if v.wrote(t, v.real.Login(bg, user)); v.of.user != "" && v.of.user != user {
				v.of.ended = true
				*v = *started(v.real)
				return
			}
			v.flush()
			v.logins++
			v.of.user, v.of.token, v.of.rotated, v.of.created, v.of.logins = user, v.real.Token(), nil, time.Now(), v.logins
			v.of.retiring, tokens = nil, append(tokens, v.of.token)
		}),
		"destroy": onView(func(_ *rapid.T, v *modelView) {
			if err := v.real.Destroy(bg); v.of.alive() {
				same("refused", errors.Is(err, ErrEnded), !v.owns())
				v.of.ended = v.owns()
			}
		}),
		"revoke": func(t *rapid.T) {
			user, n := users.Draw(t, "user"), 0
			for _, s := range sessions {
				if s.alive() && s.user == user {
					s.ended, n = true, n+1
				}
			}
			same("revoked", must(manager(t).RevokeUser(bg, user)), n)
		},
		"wait": func(t *rapid.T) {
			time.Sleep(modelStep * time.Duration(rapid.IntRange(1, 4).Draw(t, "steps")))
			for _, s := range sessions {
				s.rotated = nil
			}
			check(manager(t).Cleanup(bg))
		},
		"": func(*rapid.T) {
			got, want := map[string]string{}, map[string]string{}
			for _, s := range must(managers[0].List(bg)) {
				data := map[string]int{}
				for _, name := range s.Keys() {
					data[name] = must(Key[int](name).Get(s))
				}
				got[s.ID()] = fmt.Sprint(s.User(), data)
			}
			byUser := map[string][]string{"user-1": nil, "user-2": nil}
			for _, s := range sessions {
				if s.alive() {
					want[s.id], byUser[s.user] = fmt.Sprint(s.user, s.data), append(byUser[s.user], s.id)
				}
			}
			same("sessions", got, want)
			delete(byUser, "")
			for user := range maps.Keys(byUser) {
				same("sessions of "+user, sorted(ids(must(managers[1].UserSessions(bg, user)))), sorted(byUser[user]))
			}
		},
	})
}
