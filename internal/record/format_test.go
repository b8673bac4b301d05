package record

import (
	"bytes"
	"testing"

	"github.com/sojourn/sojourn/internal/fixture"
	"github.com/sojourn/sojourn/internal/wire"
)

func FuzzSessionRecord(f *testing.F) {
	fixture.FuzzDecoder(f, wire.Session, Decode, func(r Record) []byte {
		for _, queue := range r.Values.All() {
			addMessages(queue, queue)
		}
		return r.appendBody(nil)
	})
}

func TestFieldOfALaterReleaseIsKept(t *testing.T) {
	m := newMachine(t)
	field := string(wire.AppendText(wire.AppendNumber(nil, 99), "later"))
	m.laterFields = field
	m.play("rotate a b, offer b c ann, login b c ann")
	if m.laterFields != field {
		t.Errorf("got %q", m.laterFields)
	}
}

// A release that does not know the extension keeps it, and may change a timeout.
func TestTimeoutThatHasChangedBehindTheExtensionIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	extension := m.appendExtension(nil)
	m.idle.length *= 2
	body := m.appendBody(nil)
	r, ok := Decode(append(bytes.TrimSuffix(body, m.appendExtension(nil)), extension...))
	m.policy.Idle = Default{Length: idle, Stated: true}
	if changed, _ := r.Load(m.policy, m.hash("a"), m.now, m.now); changed || !ok {
		t.Error("it was shortened, or did not decode")
	}
}
