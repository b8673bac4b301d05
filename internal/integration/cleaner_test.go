package integration_test

import (
	"context"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"

	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/store"
)

func TestCleanerRunsEveryMinuteUntilStopped(t *testing.T) {
	timed(t, func(t *testing.T, _ site) {
		watch := new(spy)
		m := must(New(spiedStore{memory.New(), watch}, nil))
		runs := func(d time.Duration) int { return watch.cost(func() { pass(d) }).calls() }
		equal(t, "runs before a minute", runs(time.Minute-ms), 0)
		equal(t, "runs in ten more", runs(10*time.Minute), 10)
		check(m.StartCleaner(time.Second))
		equal(t, "runs at a new interval", runs(time.Minute), 60)
		m.StopCleaner()
		m.StopCleaner()
		equal(t, "runs once stopped", runs(time.Hour), 0)
		wantText(t, m.StartCleaner(60), "a millisecond or more")
		check(m.StartCleaner(time.Second))
		check(m.Close())
		equal(t, "runs once closed", runs(time.Hour), 0)
		wantErr(t, "StartCleaner", m.StartCleaner(time.Second), store.ErrClosed)
	})
}

func TestCleanerOutlastsAnOutage(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{CleanupInterval: time.Minute})
		heard := hear(p)
		s := p.saved()
		p.around(refuseAll)
		pass(time.Hour)
		p.wantReport(errOutage)
		p.around(nil)
		pass(time.Minute)
		equal(t, "heard", heard.take(), []string{s.ID() + "  red idle"})
	})
}

func TestCleanerRunCostsWhatIsDue(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		heard := hear(p)
		for range 100 {
			p.saved()
		}
		pass(20 * time.Minute)
		for range 2000 {
			p.saved()
		}
		pass(20 * time.Minute)
		equal(t, "cost", p.cost(func() { check(p.Cleanup(bg)) }), cost{reads: 2 + 100, writes: 200})
		equal(t, "heard", len(heard.take()), 100)
		equal(t, "cost with nothing due", p.cost(func() { check(p.Cleanup(bg)) }), cost{reads: 2})
	})
}

func TestCleanerGoesOnPastJunk(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		heard := hear(p)
		all := []*Session{p.saved(), p.saved(), p.saved()}
		equal(t, "revoked", must(p.RevokeAll(bg)), 3)
		p.plant(all[1].ID(), []byte("junk"))
		check(p.Cleanup(bg))
		p.wantReport(ErrCorrupt)
		equal(t, "heard", len(heard.take()), 2)
	})
}

func TestStoppingInterruptsADeliveryWhichIsRepeated(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.start(Options{CleanupInterval: time.Second}), at.start(Options{})
		a.OnEnd(func(ctx context.Context, _ Ended) error { <-ctx.Done(); return ctx.Err() })
		heard := hear(b)
		check(a.saved().Destroy(bg))
		pass(2 * time.Second)
		start := time.Now()
		check(a.Close())
		equal(t, "time to close", time.Since(start), 0)
		pass(time.Second)
		check(b.Cleanup(bg))
		equal(t, "heard", len(heard.take()), 1)
	})
}
