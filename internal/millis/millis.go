// Package millis is arithmetic on times and durations as records store them:
// Unix milliseconds and milliseconds, in which 0 means never.
package millis

import (
	"math"
	"time"
)

// Common durations.
const (
	Second = 1000
	Minute = 60 * Second
	Hour   = 60 * Minute
)

// Of rounds d up, so that nothing ends early. The longest Duration is never.
func Of(d time.Duration) int64 {
	if d == 0 || d == math.MaxInt64 {
		return 0
	}
	return int64((d-1)/time.Millisecond) + 1
}

// Earlier returns the earlier of two times, or the shorter of two durations.
func Earlier(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// Later returns the later of two times, or the longer of two durations.
func Later(a, b int64) int64 {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}

// After returns t+d, or never if either is.
func After(t, d int64) int64 {
	if t == 0 || d == 0 {
		return 0
	}
	return t + d
}

// Passed reports whether the time t has come.
func Passed(t, now int64) bool { return t != 0 && t <= now }

// Duration undoes Of.
func Duration(d int64) time.Duration {
	if d == 0 {
		return math.MaxInt64
	}
	return time.Duration(d) * time.Millisecond
}
