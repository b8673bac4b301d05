package simulation

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
)

var (
	seeds   = flag.Int("seeds", 0, "how many seeds to run; by default 50, 2 under -race, or 2,000 under SOJOURN_SOAK")
	without = flag.String("without", "", "leave this kind of request out")
)

func TestSimulation(t *testing.T) {
	first, n := uint64(1), 50
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		n = 2
	}
	if os.Getenv("SOJOURN_SOAK") != "" {
		n = 2000
	}
	if seed, err := strconv.ParseUint(os.Getenv("SOJOURN_SEED"), 10, 64); err == nil {
		first, n = seed, 1
	}
	if *seeds > 0 {
		n = *seeds
	}
	shown, total := map[rule]bool{}, tally{}
	for seed := first; seed < first+uint64(n); seed++ {
		var found []violation
		synctest.Test(t, func(t *testing.T) {
			h := newWorld(t, seed).run()
			found = h.check()
			total.add(h)
		})
		// One history for each rule is enough to go on with.
		for _, v := range found {
			if !shown[v.rule] {
				shown[v.rule] = true
				t.Errorf("SOJOURN_SEED=%d: %s", seed, v)
			}
		}
	}
	t.Logf("measured: %d seeds of %v each: %v", n, duration, total)
	// A workload that has stopped reaching a situation proves nothing of it.
	for name, count := range total {
		if count == 0 && n >= 12 && *without == "" {
			t.Errorf("no seed had any of these: %s", name)
		}
	}
}

// tally counts the situations that the histories have had.
type tally map[string]int

func (t tally) add(h *history) {
	for _, r := range h.requests {
		for name, happened := range map[string]bool{
			"requests":                        true,
			"requests that were signed in":    r.user != "",
			"logins that failed":              r.op == opLogin && r.err != nil,
			"logins whose response was lost":  r.op == opLogin && r.err == nil && r.landed.IsZero(),
			"rotations with a lost response":  r.op == opRotate && r.cookie != "" && r.landed.IsZero(),
			"tokens sent again":               r.op == opRead && r.cookie != "",
			"slow requests that were refused": r.beforeAsking > 0 && r.status == 409,
			"bodies that outlast the timeout": r.bodyTime > longestIdle && r.id != "" && r.status == 200,
			"thefts that opened a session":    r.browser == thief && r.id != "",
			"thefts that did not":             r.browser == thief && r.id == "",
			"watches that were ended":         r.cause != nil,
			"cache hits":                      r.cached != "",
		} {
			if t[name] += 0; happened {
				t[name]++
			}
		}
	}
}
