package integration_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

// hear collects the ends that reach some processes, as "id user colour reason".
func hear(all ...*process) *collected[string] {
	heard := new(collected[string])
	for _, p := range all {
		p.OnEnd(func(_ context.Context, e Ended) error {
			c, err := colour.Get(e.Session)
			heard.add(fmt.Sprintf("%s %s %s %s", e.Session.ID(), e.Session.User(), c, e.Reason))
			return err
		})
	}
	return heard
}

func TestEachEndIsDeliveredOnceWithItsReason(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		app := at.start(Options{ListenersElsewhere: true, MaxUserSessions: 1})
		command := at.start(Options{}) // It knows nothing of listeners.
		a, b := at.pair(Options{})
		heard, second := hear(a, b), hear(a, b)
		var want []string
		ends := func(user string, reason Reason, end func(*Session)) {
			s := app.loggedIn(user)
			want = append(want, fmt.Sprintf("%s %s red %s", s.ID(), user, reason))
			end(s)
		}
		ends("user-1", ReasonLogout, func(s *Session) { check(s.Destroy(bg)) })
		ends("user-2", ReasonLogout, func(s *Session) { must(command.Invalidate(bg, s.Token())) })
		ends("user-3", ReasonLogout, func(s *Session) { check(s.Login(bg, "user-0")) })
		ends("user-4", ReasonRevoked, func(s *Session) { must(command.Revoke(bg, s.ID())) })
		ends("user-5", ReasonRevoked, func(*Session) { must(command.RevokeUser(bg, "user-5")) })
		ends("user-6", ReasonLimit, func(*Session) { app.loggedIn("user-6") })
		ends("user-7", ReasonIdle, func(s *Session) { check(s.SetIdleTimeout(ms)); check(s.Save(bg)) })
		ends("user-8", ReasonLifetime, func(s *Session) { check(s.SetLifetime(ms)); check(s.Save(bg)) })
		time.Sleep(5 * ms)

		check(command.Cleanup(bg))
		for range 2 {
			together(t, 4, func(i int) { check([]*process{a, b}[i%2].Cleanup(bg)) })
		}
		equal(t, "heard", sorted(heard.take()), sorted(want))
		equal(t, "heard by a second listener", sorted(second.take()), sorted(want))
		for i, end := range want {
			equal(t, "a record is left of "+end, a.has(end[:idSize]), i == 2) // That one bars its token.
		}
	})
}

func TestRacingCleanersDeliverOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		heard := hear(a, b)
		eachGap(func(n int) bool {
			check(a.saved().Destroy(bg))
			more := a.interleave(n, func() { check(a.Cleanup(bg)) }, func() { check(b.Cleanup(bg)) })
			equal(t, "deliveries", len(heard.take()), 1)
			return more
		})
	})
}

// A touch that is on its way when the session times out either saves the session
// or finds it ended. Listeners never hear of one that then lives on.
func TestTouchRacingTheCleaner(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{ListenersElsewhere: true})
		heard := hear(b)
		crossings(a, b, func() (touch, clean, verify func()) {
			s, opened := a.saved(), false
			pass(31*time.Minute - ms)
			return func() { opened = a.opens(s.Token()) }, func() { time.Sleep(ms); check(b.Cleanup(bg)) }, func() {
				check(b.Cleanup(bg))
				alive := must(a.Revoke(bg, s.ID()))
				equal(t, "opened and unheard", []bool{opened, heard.take() == nil}, []bool{alive, alive})
				check(b.Cleanup(bg))
				heard.take()
			}
		})
	})
}

func TestFailedDeliveryBacksOffUntilRetentionEnds(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{CleanupInterval: time.Second, Retention: 3 * time.Hour})
		start := time.Now()
		var times collected[time.Duration]
		p.OnEnd(func(_ context.Context, e Ended) error {
			equal(t, "time of the end", e.At.Equal(start), true)
			times.add(time.Since(start))
			return fmt.Errorf("attempt %d: %w", e.Attempt, errOutage)
		})
		check(p.saved().Destroy(bg))
		pass(4 * time.Hour)
		var want []time.Duration
		for d := time.Second; d <= 4096*time.Second; d *= 2 {
			want = append(want, d)
		}
		equal(t, "deliveries", times.take(), append(want, 4096*time.Second+time.Hour))
		wantText(t, errors.Join(p.reports.take()...), "attempt 14: "+errOutage.Error())
		equal(t, "records", len(p.records()), 0)
	})
}

func TestDeliveryIsRepeatedAfterACrash(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		a.OnEnd(func(context.Context, Ended) error { a.around(refuseAll); return nil })
		heard := hear(b)
		check(a.saved().Destroy(bg))
		wantErr(t, "Cleanup", a.Cleanup(bg), errOutage)
		pass(time.Minute - ms)
		check(b.Cleanup(bg))
		equal(t, "deliveries within the lease", len(heard.take()), 0)
		pass(ms)
		check(b.Cleanup(bg))
		equal(t, "deliveries after it", len(heard.take()), 1)
		equal(t, "records", len(b.records()), 0)
	})
}

func TestBadListenerStopsNoOtherDelivery(t *testing.T) {
	for report, bad := range map[string]func(context.Context){
		"panic: boom":       func(context.Context) { panic("boom") },
		"goroutine exited":  func(context.Context) { runtime.Goexit() },
		"deadline exceeded": func(context.Context) { time.Sleep(time.Hour) },
	} {
		timed(t, func(t *testing.T, at site) {
			p := at.start(Options{CleanupInterval: time.Second})
			var mended atomic.Bool
			p.OnEnd(func(ctx context.Context, _ Ended) error {
				if !mended.Load() {
					bad(ctx)
				}
				return nil
			})
			heard := hear(p)
			for range 200 {
				check(p.saved().Destroy(bg))
			}
			pass(3 * time.Second)
			check(p.saved().Destroy(bg))
			pass(2 * time.Second)
			equal(t, "ends heard beside a listener with "+report, len(slices.Compact(sorted(heard.take()))), 201)

			mended.Store(true)
			pass(time.Minute)
			wantText(t, errors.Join(p.reports.take()...), report)
			equal(t, "records", len(p.records()), 0)
			p.StopCleaner()
			pass(time.Hour)
		})
	}
}

func TestEndedSessionCannotBeSavedByItsListener(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		plain, p := at.pair(Options{})
		s := plain.saved() // It was stored before there were listeners, and is used after.
		calls := 0
		p.OnEnd(func(_ context.Context, e Ended) error {
			calls++
			equal(t, "token", e.Session.Token(), "")
			equal(t, "time since the end", time.Since(e.At), 29*time.Minute)
			for name, write := range writings {
				equal(t, name+" succeeds", write(e.Session) == nil, false)
			}
			return nil
		})
		p.load(s.Token())
		pass(time.Hour)
		equal(t, "opens", plain.opens(s.Token()), false)
		check(p.Cleanup(bg))
		equal(t, "calls and records", []int{calls, len(p.records())}, []int{1, 0})
	})
}
