package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

type operation = porcupine.Operation

func changes(op operation) bool {
	s := op.Input.(step)
	return s.method != "Get" && s.err == nil
}

func explained(initial string, history []operation) bool {
	model := register
	model.Init = func() any { return initial }
	return porcupine.CheckOperations(model, history)
}

// shrink returns a short part of a history that no order explains, and the value that it
// starts from. Each cut leaves out only what cannot be the explanation.
func shrink(history []operation) (initial string, _ []operation) {
	slices.SortFunc(history, func(a, b operation) int { return cmp.Compare(a.Return, b.Return) })
	for _, last := range history {
		if head := until(history, last.Return); !explained("", head) {
			history = head
			break
		}
	}
	for _, write := range slices.Backward(history) {
		if tail, ok := since(history, write); ok && !explained(write.Input.(step).value, tail) {
			initial, history = write.Input.(step).value, tail
			break
		}
	}
	for i := len(history) - 1; i >= 0; i-- {
		if rest := slices.Delete(slices.Clone(history), i, i+1); !changes(history[i]) && !explained(initial, rest) {
			history = rest
		}
	}
	slices.SortFunc(history, func(a, b operation) int { return cmp.Compare(a.Call, b.Call) })
	return initial, history
}

// until returns the history as it stood at a time.
func until(history []operation, at int64) (head []operation) {
	for _, op := range history {
		switch s := op.Input.(step); {
		case op.Return <= at:
			head = append(head, op)
		case op.Call < at && changes(op):
			s.unfinished = true
			op.Input, op.Return = s, math.MaxInt64
			head = append(head, op)
		}
	}
	return head
}

// since returns the calls after a write, if no other write overlaps it.
func since(history []operation, write operation) (tail []operation, ok bool) {
	for _, op := range history {
		if op.Call > write.Return {
			tail = append(tail, op)
		} else if changes(op) && op.Call != write.Call && op.Return > write.Call {
			return nil, false
		}
	}
	return tail, changes(write)
}

// describe lists a history's calls, one to a line.
func describe(initial string, history []operation) string {
	var b strings.Builder
	fmt.Fprintf(&b, "With the value %q (\"\" is no record), and times in ticks:", initial)
	for _, op := range history {
		s := op.Input.(step)
		end, answer := fmt.Sprint(op.Return), "done"
		switch {
		case s.unfinished:
			end, answer = "…", "under way"
		case s.err != nil:
			answer = s.err.Error()
		case s.method == "Get":
			answer = fmt.Sprintf("%q", s.value)
		}
		fmt.Fprintf(&b, "\n  %d to %s, client %d: %s", op.Call, end, op.ClientId, s.method)
		if s.expect != "" {
			fmt.Fprintf(&b, " at the version of %q", s.expect)
		}
		if s.method == "Create" || s.method == "Replace" {
			fmt.Fprintf(&b, " with %q", s.value)
		}
		b.WriteString(": " + answer)
	}
	return b.String()
}
