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

// machine is a record, and the time and the tokens of a test's story.
type machine struct {
	Record
	t      *testing.T
	policy *Policy
	now    int64
	tokens map[string]Token
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, now: start, tokens: map[string]Token{}}
	m.policy = &Policy{Realm: DefaultRealm, Idle: Default{Length: idle}, Grace: grace, Retention: millis.Hour}
	m.Record = New(m.policy, m.hash("a"), m.now)
	return m
}

// token returns the token of a name, which is made up unless a rotation has given it.
func (m *machine) token(name string) Token {
	if m.tokens[name] == "" {
		m.tokens[name] = MakeToken(strings.Repeat("I", 26), strings.ToUpper(name)+strings.Repeat("2", 26-len(name)))
	}
	return m.tokens[name]
}

func (m *machine) hash(name string) Hash { return m.policy.Realm.Hash(m.token(name)) }

func (m *machine) rotation(from string) Rotation {
	return Rotation{From: m.token(from), Salt: fmt.Appendf(nil, "%16d", m.now), Shown: m.hash(from)}
}

// play applies events such as "rotate a b", which rotates the token a and calls the new
// one b. After each, the record goes through its stored form.
func (m *machine) play(events string) {
	for event := range strings.SplitSeq(events, ",") {
		var err error
		w := append(strings.Fields(event), "", "", "", "")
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
			m.Touch(m.policy, Use{}, m.now)
		case "rotate":
			m.name(w[2], m.Rotate(m.policy, m.rotation(w[1]), m.now))
		case "resend":
			m.name(w[2], m.Resend(m.policy, m.rotation(w[1]), m.now, m.now))
		case "offer":
			err = m.Offer(holder, Login{User: w[3], Token: m.hash(w[2])}, m.now)
		case "login":
			err = m.Login(m.policy, holder, Login{User: w[3], Token: m.hash(w[2])}, m.now)
		case "logout", "switch":
			err = m.End(m.policy, Ending{Reason: Logout, Holder: &holder, ForLogin: w[0] == "switch"}, m.now)
		}
		if err != nil {
			m.t.Fatalf("%s: %v", event, err)
		}
		stored, ok := m.Encode(m.policy, nil, m.now).Value, false
		if m.Record, ok = Decode(stored); !ok && stored != nil {
			m.t.Fatalf("%s: the record does not decode", event)
		}
	}
}

// name gives a token a name, or checks it against the token that has that name. The name
// of no token is "-".
func (m *machine) name(name string, token Token) {
	if known := m.tokens[name]; (name == "-") != (token == "") || known != "" && known != token {
		m.t.Fatalf("the token that should be %s is %q", name, token)
	}
	m.tokens[name] = token
}

// The rows follow the tables in docs/architecture.md.
func TestWhatEachTokenGets(t *testing.T) {
	const login = "offer a b ann, login a b ann"
	names := map[Admission]string{Unknown: "unknown", LostLogin: "lost", TimedOut: "timed-out", Superseded: "superseded", Admitted: "in"}
	for _, c := range []struct{ events, want string }{
		{"", "a=in x=unknown"},
		{"wait 30m, use a, wait 30m", "a=in"},
		{"wait 31m", "a=unknown"},
		{"logout a", "a=unknown"},

		{"rotate a b", "a=in b=in"},
		{"rotate a b, rotate a -", "a=in b=in"},
		{"rotate a b, wait 4999ms, resend a -", "a=in"},
		{"rotate a b, wait 20m, use a, resend a b, wait 20m, rotate a b", "a=in b=in"},
		{"rotate a b, rotate b c, wait 5s, resend a c", "a=in b=in c=in"},
		{"rotate a b, wait 10m, use b, wait 29999ms, resend a -", "a=in b=in"},
		{"rotate a b, wait 10m, use b, wait 30s", "a=unknown b=in"},
		{"rotate a b, use b, wait 30s, rotate b c, wait 4s", "a=superseded x=unknown"},
		// A token that was sent twice may still be on its way.
		{"rotate a b, wait 5s, resend a b, use b, rotate b c, use c, wait 10m", "a=unknown b=in"},
		{"rotate a b, wait 5s, resend a b, use b, rotate b c, wait 30s, use c, wait 30s", "b=unknown c=in"},

		{"offer a b ann", "a=in b=in"},
		{"offer a b ann, wait 5s, resend a c", "a=in b=in c=in"},
		{"offer a b ann, wait 5s, use b, wait 30s", "a=unknown b=in"},
		{"offer a b ann, wait 5s, resend a c, login a b ann", "a=superseded b=in c=superseded"},
		{login, "a=superseded b=in x=unknown"},
		{login + ", wait 4999ms", "a=superseded"},
		{login + ", wait 5s", "a=lost b=in"},
		{login + ", login a c ann", "a=superseded b=in c=in"},
		{login + ", login a c ann, offer c d ann, login c d ann", "b=superseded c=superseded d=in"},
		{login + ", rotate b c, login a d ann, use c, wait 30s", "b=unknown c=in d=in"},
		{"rotate a b, offer b c ann, login b c ann", "a=superseded b=superseded c=in"},
		// Only the same user's double click keeps what it has offered.
		{"offer a c ann," + login, "a=superseded b=in c=in"},
		{"offer a c eve," + login, "b=in c=superseded"},
		{"offer a b ann, offer a c eve, login a b ann", "b=in c=superseded"},
		{login + ", switch b", "a=superseded b=superseded x=unknown"},
		{login + ", switch b, wait 5s", "b=lost"},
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
	m.play("login a b " + user)
	m.Choose(m.policy, Choice{290 * year, 290 * year, true})
	m.Addr, m.Agent, m.CacheEpoch, m.Listing.Until = make([]byte, MaxAddrSize), make([]byte, MaxAgentSize), 1<<28, m.LastDeadline()
	for i := range 20 {
		m.play(fmt.Sprintf("rotate %s %s, wait 5s, resend %[1]s %[2]s", strings.Repeat("b", i+1), strings.Repeat("b", i+2)))
	}
	m.play("offer " + strings.Repeat("b", 21) + " c " + user)
	if size := len(m.appendBody(nil)) + keyRing; size > headerRoom || size < headerRoom-100 {
		t.Errorf("the largest record with no values takes %d bytes, and the room is %d", size, headerRoom)
	}
}
