package conformance

import (
	"strings"
	"sync"
	"testing"
	"time"
)

// flaws lists, for each rule, the flawed stores that it must catch.
var flaws = map[string][]string{
	"Open":                     {"dies with Open's context"},
	"Get/Missing":              {"returns an empty record for a miss"},
	"Create/Stores":            {"drops the due time"},
	"Create/Exists":            {"Create overwrites"},
	"Create/IgnoresVersion":    {"keeps the version that it is given"},
	"Replace/Stores":           {"never clears the due time", "never moves the expiry"},
	"Replace/Conflict":         {"Replace takes version 0 for any", "compares 32 bits of a version"},
	"Replace/Missing":          {"Replace creates"},
	"Replace/Confirm":          {"cannot confirm"},
	"Delete/Removes":           {"Delete does nothing"},
	"Delete/Conflict":          {"Delete ignores the version"},
	"Delete/Missing":           {"Delete succeeds on nothing"},
	"Version/NeverRecurs":      {"counts versions from 1"},
	"Ownership/Writes":         {"keeps the caller's slice"},
	"Ownership/Reads":          {"hands out its own slice", "reuses a buffer"},
	"Keys/Valid":               {"folds the key's case"},
	"Keys/Invalid":             {"accepts any key"},
	"Values/AnyBytes":          {"cuts values at a zero byte"},
	"Values/Largest":           {"cuts values at 64 KiB"},
	"Values/TooLarge":          {"accepts any size"},
	"Expiry/OnTime":            {"Get sees expired records", "expires early"},
	"Expiry/Writes":            {"Create sees expired records", "Replace sees expired records", "Delete sees expired records"},
	"Expiry/Listings":          {"lists expired records"},
	"Expiry/Moves":             {"never moves the expiry"},
	"Expiry/Past":              {"takes a past expiry for none"},
	"Expiry/Distant":           {"keeps times as nanoseconds"},
	"Purge/Reclaims":           {"purges what never expires", "counts without purging"},
	"Purge/UnderWrites":        {"purges by a stale list"},
	"Scan/Records":             {"lists no versions"},
	"Scan/Prefix":              {"takes Scan's prefix for a pattern"},
	"Scan/Break":               {"yields after a break"},
	"Scan/CallsInBody":         {"holds a lock through a loop"},
	"Scan/UnderWrites":         {"pages by offset", "times the whole loop"},
	"Due/Selects":              {"Due leaves out its own moment"},
	"Due/FollowsWrites":        {"never clears the due time"},
	"Due/UnderWrites":          {"lists one page"},
	"Namespaces/Apart":         {"ignores the prefix"},
	"Namespaces/OddPrefixes":   {"folds the prefix's case", "cuts the prefix short", "takes the namespace for a pattern"},
	"Handles/ShareData":        {"gives each handle its own data", "caches reads"},
	"Concurrency/OneWinner":    {"Create is not atomic", "Replace is not atomic"},
	"Concurrency/OwnAnswers":   {"returns another call's version"},
	"Concurrency/Linearizable": {"reads from a lagging replica"},
	"Scan/PastExpired":         {"takes a page of expired records for the end"},
	"Due/PastExpired":          {"takes a page of expired records for the end"},
	"Purge/AllPages":           {"purges one page"},
	"Races/ExpiredCreate":      {"Create overwrites an expired record unconditionally"},
	"Races/ExpiredGet":         {"Get removes an expired record unconditionally"},
	"Races/ExpiredWrite":       {"Replace removes an expired record unconditionally", "Delete removes an expired record unconditionally"},
	"Races/ExpiredListing":     {"a listing removes expired records unconditionally", "Purge removes what it found expired unconditionally"},
	"Races/DueIndex":           {"Delete drops the due entry in a second step", "Replace drops the due entry in a second step"},
	"Context/Ended":            {"ignores the context"},
	"Context/OthersUnharmed":   {"takes a cancelled read for a miss"},
	"Context/DuringLoop":       {"stops in silence when cancelled"},
	"Close/Final":              {"works after Close", "panics at a second Close"},
	"Close/OthersUnharmed":     {"closes every handle"},
	"Close/DuringCalls":        {"takes Close for a conflict"},
	"Close/DuringLoop":         {"stops in silence when closed"},
	"Unreadable/Corrupt":       {"takes a damaged record for a miss", "stops at a damaged record"},
	"Unreadable/NewerFormat":   {"deletes a newer format"},
}

func TestEachRuleCatchesItsFlaws(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for _, rule := range Rules(newServer("").harness()) {
		if len(flaws[rule.Name]) == 0 {
			t.Errorf("no flawed store shows that %s bites", rule.Name)
		}
		for _, flaw := range flaws[rule.Name] {
			// Most wait for a clock, so they run together whatever -parallel says.
			wg.Go(func() { t.Run(rule.Name+"/"+flaw, func(t *testing.T) { catches(t, rule, flaw) }) })
		}
	}
	wg.Wait()
}

func catches(t *testing.T, rule Rule, flaw string) {
	h := newServer(flaw).harness()
	hangs := flaw == "holds a lock through a loop"
	if hangs {
		h.Timeout = time.Second
	}
	l := lane{suite: newSuite(t.Context(), h)}
	defer l.close()
	switch err := l.try(rule); {
	case err == nil, strings.HasPrefix(err.Error(), "cleaning up"):
		t.Errorf("the rule passed (%v)", err)
	case strings.HasPrefix(err.Error(), "hung") != hangs:
		t.Errorf("the rule failed for the wrong reason: %v", err)
	default:
		t.Logf("%.200v", err)
	}
}
