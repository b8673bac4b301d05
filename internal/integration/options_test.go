package integration_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/record"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/store"
)

func TestBadOptionsAreRefused(t *testing.T) {
	for _, c := range []struct {
		want string
		o    Options
	}{
		{"IdleTimeout", Options{IdleTimeout: 1800}},
		{"Lifetime", Options{Lifetime: -time.Hour}},
		{"RotationGrace", Options{RotationGrace: Never}},
		{"CleanupInterval", Options{CleanupInterval: -1}},
		{"MaxUserSessions", Options{MaxUserSessions: -1}},
		{"MaxUserSessions", Options{MaxUserSessions: 10_001}},
		{"__Host-", Options{Cookie: Cookie{Name: "__Host-a", Domain: "shop.example"}}},
		{"__Host-", Options{Cookie: Cookie{Name: "__host-a", Path: "/a"}}},
		{"__Host-", Options{Cookie: Cookie{Name: "__Host-a", Insecure: true}}},
		{"__Secure-", Options{Cookie: Cookie{Name: "__Secure-a", Insecure: true}}},
		{"__Http-", Options{Cookie: Cookie{Name: "__Http-a", ScriptAccess: true}}},
		{"__Http-", Options{Cookie: Cookie{Name: "__http-a", Insecure: true}}},
		{"__Host-Http-", Options{Cookie: Cookie{Name: "__Host-Http-a", ScriptAccess: true}}},
		{"public suffix", Options{Cookie: Cookie{Domain: "com"}}},
		{"public suffix", Options{Cookie: Cookie{Domain: ".CO.uk"}}},
		{"public suffix", Options{Cookie: Cookie{Domain: "github.io"}}},
		{"1,024", Options{Cookie: Cookie{Path: "/" + strings.Repeat("a", 1024)}}},
		{"SameSite=None", Options{Cookie: Cookie{SameSite: http.SameSiteNoneMode, Insecure: true}}},
		{"Partitioned", Options{Cookie: Cookie{Partitioned: true, Insecure: true}}},
		{"SameSite", Options{Cookie: Cookie{SameSite: 9}}},
		{"Name", Options{Cookie: Cookie{Name: "a b"}}},
		{"Path", Options{Cookie: Cookie{Path: "app"}}},
		{"Path", Options{Cookie: Cookie{Path: "/; Domain=x"}}},
		{"Domain", Options{Cookie: Cookie{Domain: "shop.example:8080"}}},
		{"needs Options.Header", Options{Cookie: Cookie{Disabled: true}}},
		{"name alone", Options{Header: "Authorization: Bearer"}},
		{"needs Options.Transforms", Options{RequireTransform: true}},
		{"Transforms[0]", Options{Transforms: []Transform{nil}}},
		{"Transforms[1]", Options{Transforms: []Transform{ring(1), ring(2)}}},
	} {
		wantText(t, errOf(Open(bg, "memory://", &c.o)), c.want)
	}
	wantText(t, errOf(New(nil, nil)), "nil")
	wantText(t, errOf(Open(bg, "memory://?ttl=60", &Options{IdleTimeout: time.Hour})), "ttl")
}

func TestCookiesThatBrowsersKeepAreAccepted(t *testing.T) {
	defer catch(t)
	for _, c := range []Cookie{
		{Name: "__Http-a"}, {Name: "__Host-Http-a"}, {Domain: "localhost"}, {Domain: "127.0.0.1"},
		{Domain: ".shop.co.uk"}, {Domain: "shop.github.io"}, {Domain: "shop.internal"},
	} {
		check(must(Open(bg, "memory://", &Options{Cookie: c})).Close())
	}
}

func TestDefaultTimeouts(t *testing.T) {
	for _, c := range []struct {
		query          string
		o              Options
		idle, lifetime time.Duration
	}{
		{"", Options{}, 30 * time.Minute, day},
		{"?ttl=1440", Options{}, 24 * time.Minute, day},
		{"?ttl=60", Options{IdleTimeout: time.Minute}, time.Minute, day},
		{"?ttl=0", Options{}, 0, 0},
		{"?ttl=0", Options{Lifetime: time.Hour}, 0, time.Hour},
		{"?ttl=604800", Options{}, 7 * day, 0},
		{"", Options{IdleTimeout: day}, day, 0},
		{"", Options{IdleTimeout: 7 * day, Lifetime: day}, 7 * day, day},
	} {
		st := must(store.Open(bg, "memory://timeouts"+c.query))
		for _, m := range []*Manager{must(Open(bg, "memory://timeouts"+c.query, &c.o)), must(New(st, &c.o))} {
			s := m.NewSession()
			check(s.Save(bg))
			left := func(s *Session) (d time.Duration) {
				if info := s.Info(); !info.Ends.IsZero() {
					d = info.Ends.Sub(info.Created)
				}
				return d
			}
			r, _ := record.Decode(must(st.Get(bg, s.ID())).Value[2:])
			equal(t, "lifetime with "+c.query, time.Duration(max(r.LastDeadline()-r.Created, 0))*ms, c.lifetime)
			check(s.SetLifetime(Never))
			check(s.Save(bg))
			equal(t, "idle timeout with "+c.query, left(s), c.idle+min(c.idle/20, time.Minute))
			check(m.Close())
		}
		check(st.Close())
	}
}
