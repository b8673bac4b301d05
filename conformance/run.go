package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Rule is one rule of the contract.
type Rule struct {
	Name string // the subtest's name, such as "Replace/Conflict"
	Text string // what a store must do

	check func(*trial)
}

// Result is the outcome of one rule.
type Result struct {
	Rule
	Err     error // what the store did instead; nil if it kept the rule
	Elapsed time.Duration
}

// Rules lists the rules that [Run] and [Check] apply to h.
func Rules(h Harness) []Rule {
	// The rules that wait longest start first, so the others run meanwhile.
	rules := slices.Concat([]Rule{openRule}, longLoopRules, raceRules, expiryRules, namespaceRules,
		recordRules, inputRules, listingRules, concurrencyRules, lifecycleRules)
	if h.Plant != nil {
		rules = append(rules, unreadableRules...)
	}
	return rules
}

// Run checks each rule in a subtest of t. Several rules run at a time.
func Run(t *testing.T, h Harness) {
	t.Helper()
	newSuite(t.Context(), h).each(func(r Rule, try func() error) bool {
		return t.Run(r.Name, func(t *testing.T) {
			if err := try(); err != nil {
				t.Errorf("broken rule: %s\n%v", r.Text, err)
			}
		})
	})
}

// Check yields the result of each of [Rules] as it is reached. If the first,
// Open, fails, there are no more.
//
// If ctx ends or the loop is left, the rules under way are abandoned, with no
// result unless they had failed. The loop ends only once the suite has removed
// its records.
func Check(ctx context.Context, h Harness) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		ctx, interrupt := context.WithCancel(ctx)
		results := make(chan Result)
		defer func() {
			interrupt()
			for range results { // Wait for the clean-up.
			}
		}()
		go func() {
			defer close(results)
			newSuite(ctx, h).each(func(r Rule, try func() error) bool {
				start := time.Now()
				err := try()
				if !errors.Is(err, errInterrupted) {
					results <- Result{Rule: r, Err: err, Elapsed: time.Since(start)}
				}
				return err == nil
			})
		}()
		for r := range results {
			if !yield(r) {
				return
			}
		}
	}
}

const (
	lanes          = 6 // rules under way at once
	defaultTimeout = 2 * time.Minute
	maxPrefixSize  = 64 // leaves room for the suite's own part of a prefix
)

// suite is one run of the rules.
type suite struct {
	Harness
	interrupt context.Context
	root      string // starts the prefix of each namespace
	spaces    atomic.Int32
}

func newSuite(interrupt context.Context, h Harness) *suite {
	if h.Timeout <= 0 {
		h.Timeout = defaultTimeout
	}
	return &suite{Harness: h, interrupt: interrupt, root: h.Prefix + "check-" + strings.ToLower(rand.Text()[:10])}
}

// newPrefix returns a prefix that neither starts with another nor starts one.
func (s *suite) newPrefix() string { return fmt.Sprintf("%s-%d:", s.root, s.spaces.Add(1)) }

// each hands every rule to report, which calls try to check it and returns
// whether it held. Open goes first and alone, since nothing works without it.
func (s *suite) each(report func(r Rule, try func() error) bool) {
	work := func(rules <-chan Rule) (held bool) {
		l := lane{suite: s}
		defer l.close()
		for r := range rules {
			if s.interrupt.Err() != nil {
				return false
			}
			held = report(r, func() error { return l.try(r) })
		}
		return held
	}
	rules := Rules(s.Harness)
	if !work(queue(rules[:1])) {
		return
	}
	rest := queue(rules[1:])
	var wg sync.WaitGroup
	for range lanes {
		wg.Go(func() { work(rest) })
	}
	wg.Wait()
}

func queue[T any](items []T) <-chan T {
	c := make(chan T, len(items))
	for _, item := range items {
		c <- item
	}
	close(c)
	return c
}
