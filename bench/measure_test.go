package main

import (
	"strings"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/alexedwards/scs/v2/memstore"
)

func TestRateAcceptsRightAnswers(t *testing.T) {
	r := new(rig)
	for _, sh := range []shape{usual, {keys: 2, size: 40, structs: true}} {
		a := newApp(sh)
		m := r.manager("memory://", nil)
		defer m.Close()
		for _, s := range []subject{onSojourn("Sojourn", a, m), onSCS("scs", a, memstore.NewWithCleanupInterval(0)), onFiber("Fiber", a, nil)} {
			c, err := gather(s, 8)
			if err != nil {
				t.Fatal(err)
			}
			for _, path := range []string{pathWrite, pathRead} {
				if rate, err := c.rate(path, 4, 10*time.Millisecond); err != nil || rate <= 0 {
					t.Errorf("%s %s: rate %v, error %v", s.name, path, rate, err)
				}
			}
		}
	}
}

// forgetful keeps only the first write of each session.
type forgetful struct{ scs.Store }

func (s forgetful) Commit(token string, b []byte, expiry time.Time) error {
	if _, found, _ := s.Find(token); found {
		return nil
	}
	return s.Store.Commit(token, b, expiry)
}

func TestRateRefusesALostWrite(t *testing.T) {
	c, err := gather(onSCS("scs", newApp(usual), forgetful{memstore.NewWithCleanupInterval(0)}), 1)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.visitors[0].visit(c.callers(1)[0], pathWrite, false); err != nil {
		t.Fatal(err)
	}
	if _, err := c.rate(pathRead, 1, time.Millisecond); err == nil || !strings.Contains(err.Error(), "want 1") {
		t.Fatalf("a lost write gave %v", err)
	}
}

func TestTrafficAcceptsRightAnswers(t *testing.T) {
	r, a := new(rig), newApp(everydayShape)
	defer r.close()
	for _, s := range []subject{onSojourn("Sojourn", a, r.manager("memory://", nil)), onSCS("scs", a, memstore.NewWithCleanupInterval(0)), onFiber("Fiber", a, nil)} {
		u := signIn(s, 120)
		for _, callers := range [][]caller{s.callers(2), s.clients(r, 2)} {
			if o, err := u.traffic(s, callers, mix{2, 6, 0.3, 0.1}, time.Minute); err != nil || o.rate <= 0 || o.p99 < o.p50 {
				t.Errorf("%s: %+v, error %v", s.name, o, err)
			}
		}
	}
}
