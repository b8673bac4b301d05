package integration_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/table"

	. "github.com/sojourn/sojourn"
)

func testKey(n byte) []byte { return bytes.Repeat([]byte{n}, 32) }

// ring returns a ring of the test keys with those numbers. 0 is the nil key.
func ring(numbers ...byte) *KeyRing {
	keys := make([][]byte, len(numbers))
	for i, n := range numbers {
		if n != 0 {
			keys[i] = testKey(n)
		}
	}
	return must(NewKeyRing(keys...))
}

func encrypted(numbers ...byte) Options { return Options{Transforms: []Transform{ring(numbers...)}} }

func TestEncryptionIsTurnedOnAndRotatedWithNobodyLoggedOut(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		plain := at.start(Options{})
		s := plain.loggedIn("user-1")
		check(pages.Put(bg, s, "/", "cached page", 0))
		ends := s.Info().Ends
		works := func(p *process) {
			own := p.load(s.Token())
			equal(t, "user and page", own.User()+" "+maybe(pages.Get(bg, own, "/")).v, "user-1 cached page")
			equal(t, "sessions", len(must(p.UserSessions(bg, "user-1"))), 1)
		}

		check(writings["Save"](at.start(encrypted(0, 1)).load(s.Token())))
		works(plain)

		first := at.start(encrypted(1))
		works(first)
		equal(t, "rewritten", must(first.Rewrite(bg)), 4)
		for key, r := range first.records() {
			for _, text := range []string{"user-1", "colour", "cached page", s.ID()} {
				equal(t, key+" shows "+text, bytes.Contains(r.Value, []byte(text)), false)
			}
		}

		second := at.start(encrypted(2, 1))
		works(second)
		equal(t, "rewritten", must(second.Rewrite(bg)), 4)
		last := encrypted(2)
		last.RequireTransform = true
		works(at.start(last))
		equal(t, "the record's expiry is as it was", must(plain.raw.Get(bg, s.ID())).Expires.Equal(ends), true)

		for _, lacking := range []*process{plain, first} {
			res := lacking.serve(visit(s.Token()), paint("green"))
			equal(t, "status and cookies with a key missing", []int{res.status, len(res.cookies())}, []int{http.StatusServiceUnavailable, 0})
			lacking.wantReport(ErrNoKey)
			wantErr(t, "Login", lacking.NewSession().Login(bg, "user-1"), ErrNoKey)
			wantErr(t, "RevokeUser", errOf(lacking.RevokeUser(bg, "user-1")), ErrNoKey)
			wantErr(t, "RevokeAll", errOf(lacking.RevokeAll(bg)), ErrNoKey)
		}
		works(second)
	})
}

func TestEncryptedRecordIsBoundToItsKeyAndContent(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(encrypted(1))
		victim, thief := p.saved(), p.saved()
		sealed := p.records()[victim.ID()].Value
		p.plant(thief.ID(), sealed)
		wantErr(t, "a moved record", errOf(p.Lookup(bg, thief.ID())), ErrCorrupt)
		for i := range sealed {
			altered := bytes.Clone(sealed)
			altered[i] ^= 1
			p.plant(victim.ID(), altered)
			equal(t, fmt.Sprint("altered at ", i, " is unreadable"), table.Unreadable(errOf(p.Load(bg, victim.Token()))), true)
		}

		forged := at.start(Options{}).loggedIn("admin-1")
		strict := encrypted(1)
		strict.RequireTransform = true
		wantErr(t, "a plain record", errOf(at.start(strict).Load(bg, forged.Token())), ErrCorrupt)
	})
}

func TestParseKeyRing(t *testing.T) {
	a, b := testKey(0xfb), testKey(2)
	for text, want := range map[string]*KeyRing{
		hex.EncodeToString(a): ring(0xfb),
		"\ufeff" + base64.StdEncoding.EncodeToString(a) + "\r\n":               ring(0xfb),
		base64.RawURLEncoding.EncodeToString(a) + ", " + hex.EncodeToString(b): ring(0xfb, 2),
		"none " + hex.EncodeToString(b):                                        ring(0, 2),
	} {
		equal(t, "ring", must(ParseKeyRing(text)), want)
	}
	for text, want := range map[string]string{
		"": "needs a key", "none": "needs a key", "hunter2!": "neither base64 nor hex",
		hex.EncodeToString(a[:16]): "16 bytes long", hex.EncodeToString(a) + ",none": "key 2",
	} {
		wantText(t, errOf(ParseKeyRing(text)), want)
	}
}

func FuzzParseKeyRing(f *testing.F) {
	for _, text := range []string{"", "none,", hex.EncodeToString(testKey(1)), "none " + base64.StdEncoding.EncodeToString(testKey(0xfb)), "===="} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseKeyRing(text)
		if err != nil {
			equal(t, "the error shows the key", len(text) >= 43 && !strings.Contains(text, " ") && strings.Contains(err.Error(), text), false)
			return
		}
		if sealed := must(r.Encode("key", []byte(text))); sealed != nil {
			equal(t, "decrypted", string(must(r.Decode("key", sealed))), text)
		}
		if _, err := r.Decode("key", []byte(text)); !errors.Is(err, ErrNoKey) {
			wantErr(t, "Decode of junk", err, ErrCorrupt)
		}
	})
}
