package integration_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/wire"

	. "github.com/sojourn/sojourn"
)

const goodToken = "ABCDEFGHIJKLMNOPQRSTUVWXYZ.234567ABCDEFGHIJKLMNOPQRST"

// Each half has 26 characters of five bits.
var tokenPattern = regexp.MustCompile(`^[A-Z2-7]{26}\.[A-Z2-7]{26}$`)

func TestTokensAreRandomThroughout(t *testing.T) {
	defer catch(t)
	m := must(Open(bg, "memory://", nil))
	defer m.Close()
	var seen [naming.TokenSize][256]bool
	for range 2000 {
		s := m.NewSession()
		check(s.Save(bg))
		token := s.Token()
		equal(t, "well-formed", tokenPattern.MatchString(token), true)
		for i := range naming.TokenSize {
			seen[i][token[i]] = true
		}
	}
	for i, at := range seen {
		if n := strings.Count(fmt.Sprint(at), "true"); n != 32 && i != idSize {
			t.Errorf("position %d took %d of its 32 characters", i, n)
		}
	}
}

func TestMalformedTokenCostsNoCall(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{Header: "X-Token", Prefetch: true})
		s := p.saved()
		token := s.Token()
		for _, bad := range []string{"", s.ID(), token[1:], token + "A", strings.ToLower(token), s.ID() + ":" + s.ID(), wire.UserListKey("user-1"), "1" + token[1:], strings.Repeat(token, 999)} {
			equal(t, "cost", p.cost(func() {
				equal(t, "opens", p.opens(bad), false)
				equal(t, "Invalidate", must(p.Invalidate(bg, bad)), false)
				wantErr(t, "PutByToken", pages.PutByToken(bg, p.Manager, bad, "/", "", 0), ErrNotFound)
				p.serve(visit(bad), readOnly)
				p.serve(withHeader(visit(), "X-Token", bad), readOnly)
			}), cost{})
		}
		equal(t, "a pasted token opens", p.opens(" "+token+"\r\n"), true)
	})
}

func TestStoreHoldsNoUsableToken(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		s := p.saved()
		secrets := []string{s.Token()[idSize+1:]}
		check(s.Login(bg, "user-1"))
		secrets = append(secrets, s.Token()[idSize+1:])
		check(s.Rotate(bg))
		secrets = append(secrets, s.Token()[idSize+1:])
		check(pages.PutByToken(bg, p.Manager, s.Token(), "/", "home", 0))

		all := p.records()
		equal(t, "records", len(all), 4)
		for key, r := range all {
			for _, secret := range secrets {
				raw := must(base32.StdEncoding.DecodeString(secret[:24]))
				equal(t, key+" holds a secret", strings.Contains(key+string(r.Value), secret) || bytes.Contains(r.Value, raw), false)
			}
		}
		sum := sha256.Sum256([]byte(secrets[2]))
		equal(t, "the record holds the secret's SHA-256", bytes.Contains(all[s.ID()].Value, sum[:]), true)
		equal(t, "token of a listed session", must(p.List(bg))[0].Token()+must(p.UserSessions(bg, "user-1"))[0].Token(), "")
	})
}

func TestNothingPrintsASecret(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		var out bytes.Buffer
		key := []byte("a key of exactly thirty-two byte")
		o := Options{Transforms: []Transform{must(NewKeyRing(key))}}
		p := at.start(o)
		token := p.loggedIn("user-1").Token()
		show := func(all ...any) {
			for _, v := range all {
				for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
					fmt.Fprintf(&out, verb+"\n", v)
				}
				slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
				slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
			}
		}
		p.serve(visit(token), func(x exchange) {
			show(x.s, []*Session{x.s}, Ended{Session: x.s}, x.s.Info(), x.w, p.Manager, o, o.Transforms[0])
			fmt.Fprintln(&out, x.ctx)
			p.around(refuseAll)
			for _, write := range writings {
				show(write(x.s))
			}
			show(errOf(p.Load(bg, token)), errOf(p.Invalidate(bg, token)), errOf(p.Lookup(bg, token)), x.s.Destroy(bg))
		})
		show(errors.Join(p.reports.take()...), errOf(at.start(Options{}).Load(bg, token)))
		for _, secret := range []string{token[idSize+1:], string(key), strings.Trim(fmt.Sprintf("%d", key), "[]")} {
			if i := strings.Index(out.String(), secret); i >= 0 {
				t.Errorf("a secret is shown after %q", out.String()[max(0, i-200):i])
			}
		}
	})
}

func FuzzToken(f *testing.F) {
	for _, token := range []string{"", goodToken, " " + goodToken + "\n", goodToken[:idSize], strings.Repeat(".", naming.TokenSize)} {
		f.Add(token)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, ok := record.ParseToken(text)
		equal(t, "well-formed", ok, tokenPattern.MatchString(strings.TrimSpace(text)))
		if ok {
			equal(t, "the kind of record that it names", wire.KindOf(token.ID()), wire.Session)
		}
	})
}
