package record

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
)

const (
	start = 1_000_000
	grace = 30 * millis.Second
	idle  = 30 * millis.Minute
)

// machine is a record, and the time of a test's story.
type machine struct {
	Record
	t      *testing.T
	policy *Policy
	now    int64
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, now: start}
	m.policy = &Policy{Realm: DefaultRealm, Idle: Default{Length: idle}, Grace: grace, Retention: millis.Hour}
	m.Record = New(m.policy, m.hash("a"), m.now)
	return m
}

func (m *machine) hash(name string) Hash {
	return m.policy.Realm.Hash(MakeToken(strings.Repeat("I", 26), name))
}

// play applies events such as "rotate a b", which replaces the token a with b. If the
// new token is "-", the event must be refused. After each, the record goes through its stored form.
func (m *machine) play(events string) {
	for event := range strings.SplitSeq(events, ",") {
		var err error
		w, made := append(strings.Fields(event), "", "", "", ""), true
		holder := Holder{Token: m.hash(w[1]), Shown: m.hash(w[1])}
		if !m.Barred(holder.Token) {
			holder.Logins = m.Logins
		}
		switch w[0] {
		case "wait":
			var d time.Duration
			d, err = time.ParseDuration(w[1])
			m.now += d.Milliseconds()
			m.TimeOut(m.now)
		case "use":
			m.Load(m.policy, m.hash(w[1]), m.now, m.now)
			m.Touch(m.policy, Use{At: m.now}, m.now)
		case "rotate":
			made = m.Rotate(m.policy, holder, m.hash(w[2]), m.now, m.now)
		case "resend":
			made = m.Resend(m.policy, holder, m.hash(w[2]), m.now, m.now)
		case "offer":
			err = m.Offer(holder, Login{User: w[3], Token: m.hash(w[2])}, m.now)
		case "login":
			err = m.Login(m.policy, holder, Login{User: w[3], Token: m.hash(w[2])}, m.now)
		case "logout", "switch":
			err = m.End(m.policy, Ending{Reason: Logout, Holder: &holder, ForLogin: w[0] == "switch"}, m.now)
		}
		if (made && err == nil) == (w[2] == "-") {
			m.t.Fatalf("%s, in %s: %v, %v", event, events, made, err)
		}
		stored, ok := m.Encode(m.policy, nil, m.now).Value, false
		if m.Record, ok = Decode(stored); !ok && stored != nil {
			m.t.Fatalf("%s: the record does not decode", event)
		}
	}
}

// The rows follow the tables in docs/architecture.md.
func TestWhatEachTokenGets(t *testing.T) {
	const login = "offer a b ann, login a b ann"
	names := map[Admission]string{Unknown: "unknown", TimedOut: "timed-out", Superseded: "superseded", Admitted: "in"}
	for _, c := range []struct{ events, want string }{
		{"", "a=in x=unknown"},
		{"wait 30m, use a, wait 30m", "a=in"},
		{"wait 31m", "a=unknown"},
		{"logout a", "a=unknown"},

		{"rotate a b", "a=in b=in"},
		{"rotate a b, rotate a -", "a=in b=in"},
		{"rotate a b, wait 4999ms, resend a -", "a=in"},
		{"rotate a b, wait 20m, use a, resend a c, resend a -, wait 20m, rotate a d", "a=in b=in c=in d=in"},
		{"rotate a b, rotate b c, wait 5s, resend a d", "a=in b=in c=in d=in"},
		{"rotate a b, wait 10m, use b, wait 29999ms, resend a -", "a=in b=in"},
		{"rotate a b, wait 10m, use b, wait 30s", "a=unknown b=in"},
		{"rotate a b, use b, wait 30s, rotate b c, wait 4s", "a=superseded x=unknown"},
		// The client goes on with whichever token it gets last.
		{"rotate a b, wait 5s, resend a c, use c, wait 10m, use c, wait 10m", "a=unknown b=in c=in"},
		{"rotate a b, wait 5s, resend a c, use b, wait 10m", "a=unknown b=in c=in"},
		{"rotate a b, wait 5s, resend a c, use c, rotate c d, use d, wait 30s", "a=unknown b=in c=unknown d=in"},
		// A spare that the client turns out not to have goes, even if a thief has used it.
		{"rotate a b, wait 5s, resend a c, use c, wait 30s, use b, wait 30s", "a=unknown b=in c=unknown"},
		{"rotate a b, wait 5s, resend a c, use c, rotate c d, wait 30s, use d, wait 30s", "b=unknown d=in"},
		{login + ", login a c ann, wait 1m, rotate c d, wait 5s, use d, wait 30s", "b=unknown c=unknown d=in"},

		{"offer a b ann", "a=in b=in"},
		{"offer a b ann, wait 5s, resend a c", "a=in b=in c=in"},
		{"offer a b ann, wait 5s, use b, wait 30s", "a=unknown b=in"},
		{"offer a b ann, wait 5s, resend a c, login a b ann", "a=superseded b=in c=superseded"},
		{login, "a=superseded b=in x=unknown"},
		{login + ", wait 4999ms", "a=superseded"},
		{login + ", wait 5s", "a=unknown b=in"},
		{login + ", wait 20m, login a c ann", "b=in c=in"},
		{login + ", use b, wait 29999ms, login a c ann", "b=in c=in"},
		{login + ", use b, wait 30s, login a - ann", "b=in"},
		{login + ", login a c ann", "a=superseded b=in c=in"},
		{login + ", login a c ann, offer c d ann, login c d ann", "b=superseded c=superseded d=in"},
		{login + ", rotate b c, login a d ann, use c, wait 30s", "b=unknown c=in d=in"},
		{"rotate a b, offer b c ann, login b c ann", "a=superseded b=superseded c=in"},
		// Only the same user's double click keeps what it has offered.
		{"offer a c ann," + login, "a=superseded b=in c=in"},
		{"offer a c eve," + login, "b=in c=superseded"},
		{"offer a b ann, offer a c eve, login a b ann", "b=in c=superseded"},
		{login + ", switch b", "a=superseded b=superseded x=unknown"},
		{login + ", switch b, wait 5s", "b=unknown"},
	} {
		m := newMachine(t)
		m.play(c.events)
		for pair := range strings.FieldsSeq(c.want) {
			name, want, _ := strings.Cut(pair, "=")
			if got := names[m.Admit(m.hash(name), m.now, m.now)]; got != want {
				t.Errorf("after %s: %s is %s, want %s", c.events, name, got, want)
			}
		}
	}
}

func TestWhoMayStillWrite(t *testing.T) {
	for events, want := range map[string]error{
		"rotate a b, use b, wait 10m":  nil,
		"offer a b ann":                nil,
		"offer a b ann, login a b ann": ErrSuperseded,
		"switch a":                     ErrSuperseded,
		"logout a":                     ErrEnded,
		"wait 31m":                     ErrEnded,
	} {
		m := newMachine(t)
		m.play(events)
		got := m.Check(Holder{Token: m.hash("a")}, m.now)
		if !errors.Is(got, want) || errors.Is(got, ErrReplaced) != errors.Is(want, ErrReplaced) {
			t.Errorf("after %s: got %v, want %v", events, got, want)
		}
	}
}

func TestEventsLeaveCopiesAlone(t *testing.T) {
	m := newMachine(t)
	m.play("rotate a b, rotate b c")
	for _, event := range []string{"use c", "rotate c d", "offer c e ann", "login c e ann", "switch c"} {
		before := m.Record
		stored := string(before.appendBody(nil))
		if m.play(event); string(before.appendBody(nil)) != stored {
			t.Errorf("%s changed a copy of the record", event)
		}
		m.Record = before
	}
}

func TestLargestRecordLeavesRoomForAKeyRing(t *testing.T) {
	const keyRing, year = 41, 365 * 24 * time.Hour // with the value's first two bytes
	m := newMachine(t)
	m.now, m.policy.Realm = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), NamedRealm("admin:")
	m.Record = New(m.policy, m.hash("a"), m.now)
	user := strings.Repeat("u", MaxUserSize)
	m.play("login a b0 " + user)
	m.Choose(m.policy, Choice{290 * year, 290 * year, true})
	m.Addr, m.Agent, m.CacheEpoch, m.Listing.Until = make([]byte, MaxAddrSize), make([]byte, MaxAgentSize), 1<<28, m.LastDeadline()
	for i := range 20 {
		m.play(fmt.Sprintf("rotate b%d b%d, wait 5s, resend b%[1]d c%[1]d", i, i+1))
	}
	m.play("offer b20 c " + user)
	if size := len(m.appendBody(nil)) + keyRing; size > headerRoom || size < headerRoom-100 {
		t.Errorf("the largest record with no values takes %d bytes, and the room is %d", size, headerRoom)
	}
}
