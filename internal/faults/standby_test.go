//go:build linux || darwin

package faults

import (
	"testing"

	"github.com/sojourn/sojourn/internal/testserver"
)

// TestSQLFailover cuts a synchronous standby off, repeats logouts and revocations meanwhile,
// and then promotes it.
func TestSQLFailover(t *testing.T) {
	overlap(t)
	pairs := map[string]func(testserver.T) *testserver.SQLPair{"postgres": testserver.PostgresPair}
	if soak {
		pairs["mariadb"] = testserver.MariaDBPair
	}
	for name, start := range pairs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := start(t)
			s := sqlServer(pair.Primary, true)
			r := newRig(t, s, pair.DSN(), 2, func(_ int, c *appConfig) { c.NoSweeps = true })
			before, leaving, revoked := r.populate(8), r.populate(8), r.populate(4)[2:]
			for i, b := range before {
				r.insist(i, b, order{Op: opLogout})
			}
			pair.Link.Blackhole(true)
			for range 3 {
				for _, e := range append(r.visit(leaving, order{Op: opLogout}), r.visit(revoked, order{Op: opRevoke})...) {
					if e.ok() {
						t.Errorf("%v was reported done, with the standby cut off", e)
					}
				}
			}
			pair.FailOver()
			for i, b := range leaving {
				r.insist(i, b, order{Op: opLogout})
			}
			for i, b := range revoked {
				r.insist(i, b, order{Op: opRevoke})
			}
			r.cleanUp()
			r.verify()
		})
	}
}
