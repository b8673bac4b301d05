package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/sojourn/sojourn/store"
)

var concurrencyRules = []Rule{
	{"Concurrency/OneWinner", "Of simultaneous writes that expect the same state of a key, exactly one succeeds.", func(c *trial) {
		handles := []*handle{c.s, c.twin()}
		race := func(method string, lost error, write func(h *handle, value string) error) (winner string) {
			errs := make([]error, 8)
			c.together(len(errs), func(i int) { errs[i] = write(handles[i%2], fmt.Sprint(method, i)) })
			first := slices.Index(errs, nil)
			if first < 0 {
				c.failf("no %s succeeded: %w", method, errs[0])
			}
			for _, err := range slices.Delete(errs, first, first+1) {
				c.is("a second simultaneous "+method, err, lost)
			}
			return fmt.Sprint(method, first)
		}
		stored := func(winner string) store.Version {
			r := c.get(c.s, "key")
			if string(r.Value) != winner {
				c.failf("%s succeeded, but the value is from %s", winner, r.Value)
			}
			return r.Version
		}
		for round := range 4 {
			v := stored(race("Create", store.ErrExists, func(h *handle, value string) error {
				return errOf(c.tryCreate(c.ctx, h, record("key", value)))
			}))
			v = stored(race("Replace", store.ErrConflict, func(h *handle, value string) error {
				return errOf(c.tryReplace(c.ctx, h, at(v, record("key", value))))
			}))
			if round%2 == 1 {
				v = 0
			}
			race("Delete", store.ErrNotFound, func(h *handle, _ string) error { return h.Delete(c.ctx, "key", v) })
		}
	}},
	{"Concurrency/OwnAnswers", "Each of many simultaneous calls gets its own answer, and one's refusal is no other's.", func(c *trial) {
		c.together(32, func(i int) {
			r := c.create(c.s, record(fmt.Sprint("key", i), strconv.Itoa(i)))
			if i%3 == 0 {
				c.is("a second Create", errOf(c.tryCreate(c.ctx, c.s, r)), store.ErrExists)
				c.lacks(c.s, r.Key+"-missing")
			}
			c.holds(c.s, r)
			r.Value = fmt.Append(nil, "second ", i)
			c.holds(c.s, c.replace(c.s, r))
		})
	}},
	{"Concurrency/Linearizable", "Operations on one key are linearizable across handles: each takes effect at one moment within its call.", func(c *trial) {
		handles := []*handle{c.s, c.twin()}
		histories := make([][]porcupine.Operation, 6)
		var clock atomic.Int64
		c.together(len(histories), func(i int) { histories[i] = c.history(handles[i%2], i, &clock) })
		if history := slices.Concat(histories...); !porcupine.CheckOperations(register, history) {
			c.failf("no order of these calls on one key explains their answers. %s", describe(shrink(history)))
		}
	}},
}

// step is a call and its answer. Each write has a value of its own, which stands
// for its version, since a write need not return that. "" is no record.
type step struct {
	method string
	expect string // the value whose version was passed; "" for none
	value  string // written or read
	err    error  // nil, or one of the three refusals
	// unfinished is set for a write that had yet to return where a history is cut off.
	unfinished bool
}

// register is the contract for one key, whose value is the state.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		stored, s := state.(string), input.(step)
		var refusal error
		switch {
		case s.method == "Create":
			if stored != "" {
				refusal = store.ErrExists
			}
		case stored == "":
			refusal = store.ErrNotFound
		case s.expect != "" && s.expect != stored:
			refusal = store.ErrConflict
		}
		switch {
		case refusal != nil || s.err != nil:
			return s.unfinished || errors.Is(s.err, refusal), stored
		case s.method == "Get":
			return s.value == stored, stored
		}
		return true, s.value
	},
}

// history makes one client's random calls.
func (c *trial) history(h *handle, client int, clock *atomic.Int64) (ops []porcupine.Operation) {
	const key = "key"
	random := rand.New(rand.NewPCG(1, uint64(client)))
	var last store.Record // the latest that this client has read
	for i := range 40 {
		s := step{value: fmt.Sprint(client, "-", i)}
		start := clock.Add(1)
		switch n := random.IntN(10); {
		case n < 2:
			s.method, s.err = "Create", errOf(c.tryCreate(c.ctx, h, record(key, s.value)))
		case n < 6 || last.Version == 0:
			r, err := h.Get(c.ctx, key)
			s = step{method: "Get", value: string(r.Value), err: err}
			if err == nil {
				last = r
			}
		case n < 9:
			s.method, s.expect = "Replace", string(last.Value)
			s.err = errOf(c.tryReplace(c.ctx, h, at(last.Version, record(key, s.value))))
		case i%2 == 0:
			s = step{method: "Delete", expect: string(last.Value), err: h.Delete(c.ctx, key, last.Version)}
		default:
			s = step{method: "Delete", err: h.Delete(c.ctx, key, 0)}
		}
		ops = append(ops, porcupine.Operation{ClientId: client, Input: s, Call: start, Return: clock.Add(1)})
		if !isRefusal(s.err) {
			c.ok(s.method, s.err)
		}
	}
	return ops
}

// isRefusal reports whether err is an answer about a key's state.
func isRefusal(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrExists) || errors.Is(err, store.ErrConflict)
}
