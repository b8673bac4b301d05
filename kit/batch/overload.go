package batch

import "time"

// overload is a Batcher's defence against more calls than its server can answer. Served in
// order, each would then be sent just as it ran out of time, and none would succeed.
//
// It is controlled delay. Round trips are kept small enough to be answered in time, and
// a burst is queued and served in full. Once calls have kept taking over half the timeout,
// the queue is kept short by refusing its oldest, until the server has caught up.
type overload struct {
	timeout  time.Duration
	lanes    int
	maxCalls int

	limit       int       // on the calls in a round trip
	slowSince   time.Time // since when every call has been slow
	sample      roundTrip // an earlier one, to compare others with
	sizeMatters bool      // more calls take longer, as they do not if the time goes into distance

	// These are zero unless calls are being refused.
	probed  time.Time     // when limit was last cut, to find the server's pace
	fastest time.Duration // of the round trips since
	refused time.Time     // when a call last was
}

// roundTrip is one that has ended.
type roundTrip struct {
	calls, underWay     int       // its own, and all that had been sent, with those
	formed, sent, ended time.Time // formed is when its oldest call was made
	timedOut            bool
}

func (t roundTrip) took() time.Duration { return max(t.ended.Sub(t.sent), 1) }

// scaled returns how many calls could be answered within d, at the pace that n have shown.
func (t roundTrip) scaled(n int, d time.Duration) int {
	return int(min(float64(n)*float64(d)/float64(t.took()), 1<<20)) + 1
}

// leastLimit is the smallest limit, unless calls are being refused.
const leastLimit = 32

func (o *overload) refusing() bool { return !o.probed.IsZero() }

// patience is how long a call may wait before it is refused.
func (o *overload) patience() time.Duration { return o.timeout / 10 }

// observe learns from a round trip, at whose end some calls are waiting.
func (o *overload) observe(t roundTrip, waiting int) {
	switch slow := t.ended.Sub(t.formed) > o.timeout/2; {
	case !slow:
		o.slowSince = time.Time{}
	case o.slowSince.IsZero():
		o.slowSince = t.ended
	}
	o.compare(t)
	switch {
	case t.sent.Before(o.probed):
		// It says nothing of the present limit.
	case t.timedOut && waiting > 0, !o.refusing() && o.standing(t, waiting):
		o.limit, o.probed, o.fastest, o.refused = max(t.calls/4, 1), t.ended, o.timeout, t.ended
	case o.refusing() && t.ended.Sub(o.refused) < o.timeout:
		o.resize(t)
	default:
		o.probed, o.limit = time.Time{}, o.maxCalls
		if o.sizeMatters {
			o.limit = min(max(t.scaled(t.underWay, o.timeout/2)/o.lanes, leastLimit), o.maxCalls)
		}
	}
}

// standing reports whether the queue is more than a burst that can be served within the
// timeout. That is never slow for this long, nor so far beyond the server's pace.
func (o *overload) standing(t roundTrip, waiting int) bool {
	if !o.slowSince.IsZero() && t.ended.Sub(o.slowSince) > o.timeout/2 {
		return waiting >= o.limit
	}
	// Around a mere stall, a round trip waits long or takes long, but not both.
	showsPace := min(t.sent.Sub(t.formed), t.took()) > o.timeout/20
	return showsPace && o.sizeMatters && waiting > t.scaled(max(t.underWay, o.lanes*t.calls), 2*o.timeout)
}

// compare finds whether size matters, from round trips that differ in it by half or more.
func (o *overload) compare(t roundTrip) {
	small, large := o.sample, t
	if small.underWay > large.underWay {
		small, large = large, small
	}
	switch {
	case t.took() > 2*o.sample.took():
		o.sample, o.sizeMatters = t, true // Something has changed, and this is the safe guess.
	case 2*large.underWay >= 3*small.underWay:
		o.sample, o.sizeMatters = t, large.took() > small.took()+small.took()/5
	}
}

// resize aims at round trips that take a tenth of the time that distance leaves them, since
// a logout may make several within one timeout.
func (o *overload) resize(t roundTrip) {
	o.fastest = min(o.fastest, t.took())
	budget := o.fastest + (o.timeout-o.fastest)/10
	if fit := t.scaled(t.calls, budget); t.took() > budget {
		o.limit = min(o.limit, max(fit-1, o.limit/2, 1))
	} else {
		o.limit = max(o.limit, min(fit, 2*o.limit, o.maxCalls))
	}
}

// idle is for when nothing is waiting or under way.
func (o *overload) idle() {
	o.slowSince, o.probed, o.limit = time.Time{}, time.Time{}, min(max(o.limit, leastLimit), o.maxCalls)
}
