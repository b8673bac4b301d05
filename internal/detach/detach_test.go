package detach

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

type key struct{}

func TestContextKeepsValuesAndOnlyItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Limit{Duration: 8 * time.Second}
		parent, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		cancel()
		for _, pause := range []time.Duration{0, 800 * time.Millisecond, 800*time.Millisecond + 1} {
			l.Shared()
			time.Sleep(pause)
			start := time.Now()
			ctx := l.Context(parent)
			child, stop := context.WithCancel(ctx)
			<-child.Done()
			stop()
			if took := time.Since(start); took < 8*time.Second || took > 8800*time.Millisecond {
				t.Errorf("after a pause of %v it lasted %v", pause, took)
			}
			if ctx.Value(key{}) != "value" || !Outlasts(ctx, 8*time.Second) || Outlasts(ctx, 9*time.Second) || Outlasts(child, 0) {
				t.Error("wrong value, or wrong answer from Outlasts")
			}
		}
	})
}

func TestEachStepGetsTheWholeDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Limit{Duration: 8 * time.Second}
		ctx := l.Context(context.WithValue(t.Context(), key{}, "value"))
		time.Sleep(time.Minute)
		step := l.Renew(ctx)
		if deadline, _ := step.Deadline(); time.Until(deadline) < 8*time.Second || step.Value(key{}) != "value" || Cancelled(step) != nil {
			t.Errorf("the step has until %v, and the value %v", deadline, step.Value(key{}))
		}
		if l.Renew(t.Context()) != t.Context() || Cancelled(t.Context()) == nil {
			t.Error("a context of the caller's was changed")
		}
	})
}
