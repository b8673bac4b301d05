package command

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

func number(n int) string { return humanize.Comma(int64(n)) }

func size(n int64) string { return humanize.IBytes(uint64(n)) }

// count returns a number with its noun, whose plural must be regular.
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// relative says how far t is from now, in the largest unit that fits it twice.
func relative(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	format, d := "%d%s ago", now.Sub(t)
	if d < 0 {
		format, d = "in %d%s", t.Sub(now)
	}
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf(format, d/time.Second, "s")
	case d < 2*time.Hour:
		return fmt.Sprintf(format, d/time.Minute, "m")
	case d < 2*day:
		return fmt.Sprintf(format, d/time.Hour, "h")
	}
	return fmt.Sprintf(format, d/day, "d")
}

const day = 24 * time.Hour

// moment gives t in full, and how far it is from now.
func moment(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Format(time.RFC3339) + " (" + relative(t, now) + ")"
}

// brief rounds d to about three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d.Abs()/unit >= 1000 {
		unit *= 10
	}
	return d.Round(min(unit, time.Second)).String()
}
