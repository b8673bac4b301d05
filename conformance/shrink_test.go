package conformance

import (
	"fmt"
	"testing"
)

func TestShrinkLeavesTheStaleRead(t *testing.T) {
	var history []operation
	add := func(s step) {
		at := int64(2 * len(history))
		history = append(history, operation{Input: s, Call: at, Return: at + 1})
	}
	add(step{method: "Create", value: "0"})
	for i := range 20 {
		was, now := fmt.Sprint(i), fmt.Sprint(i+1)
		add(step{method: "Replace", expect: was, value: now})
		if add(step{method: "Get", value: now}); i == 10 {
			add(step{method: "Get", value: was})
		}
	}
	const want = `With the value "11" ("" is no record), and times in ticks:
  46 to 47, client 0: Get: "10"`
	if got := describe(shrink(history)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
