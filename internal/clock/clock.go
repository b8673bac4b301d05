// Package clock is the application's clock, by which records and sessions
// expire.
package clock

import (
	"context"
	"time"
)

// Skew is added to the time. A fault test sets it, before its process opens a
// store, to stand for a machine whose clock is wrong.
var Skew time.Duration

// Now returns the current time.
func Now() time.Time {
	if Skew == 0 {
		return time.Now()
	}
	return time.Now().Add(Skew)
}

// NowMillis returns the current time as it is stored.
func NowMillis() int64 { return Now().UnixMilli() }

// Sleep waits for d, or until ctx ends, and returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// MaxMillis is the latest time that is stored, in the year 10889.
const MaxMillis = 1<<48 - 1

// Millis returns t as it is stored: Unix milliseconds, rounded down, from 1 to
// MaxMillis, or 0 for the zero time.
func Millis(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.Unix() < 0:
		return 1
	case t.Unix() > MaxMillis/1000:
		return MaxMillis
	}
	return min(max(t.UnixMilli(), 1), MaxMillis)
}

// Time undoes Millis.
func Time(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
