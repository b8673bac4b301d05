package record

import "github.com/sojourn/sojourn/internal/wire"

// The extension is a list of numbered fields, stored as the first of the session's
// values under a hidden name. Every release keeps a value that it does not know, and
// this one keeps a field that it does not know. So processes of different releases
// can serve one session, as they do during a rolling upgrade.
//
// The price is that a field can be out of date, when a release that does not know it
// has changed the rest of the record. Each must be safe to read even then.
const (
	fieldTimeouts = 1 + iota
	fieldRealm
	fieldRotation
)

func (r *Record) appendExtension(dst []byte) []byte {
	var room [128]byte
	var fieldRoom [64]byte
	add := func(fields []byte, number int64, content []byte) []byte {
		return wire.AppendText(wire.AppendNumber(fields, number), content)
	}
	fields := add(room[:0], fieldTimeouts,
		wire.AppendNumbers(fieldRoom[:0], int64(r.idle.source), r.idle.length, int64(r.lifetime.source), r.lifetime.length))
	if r.realm != defaultRealmID {
		fields = add(fields, fieldRealm, wire.AppendNumber(fieldRoom[:0], r.realm))
	}
	if c := r.tokens.lastChange(); c.at != 0 {
		fields = add(fields, fieldRotation, wire.AppendText(wire.AppendNumbers(fieldRoom[:0], c.at, c.resentAt), c.offeredFor))
	}
	return wire.AppendText(wire.AppendText(dst, extensionName), append(fields, r.laterFields...))
}

// readExtension reads the extension, if that is what comes next.
func (r *Record) readExtension(in *wire.Reader) {
	ahead := *in
	if string(ahead.Text()) != extensionName {
		return
	}
	fields := wire.NewReader(ahead.Text())
	*in, r.realm = ahead, defaultRealmID
	for fields.More() {
		number, content := fields.Number(), fields.Text()
		field := wire.NewReader(content)
		switch number {
		case fieldTimeouts:
			r.idle.readSource(&field)
			r.lifetime.readSource(&field)
		case fieldRealm:
			r.realm = field.Number()
		case fieldRotation:
			c := r.tokens.lastChange()
			c.at, c.resentAt, c.offeredFor = field.Number(), field.Number(), field.Text()
			r.tokens.setChange(c)
		default:
			r.laterFields += string(wire.AppendText(wire.AppendNumber(nil, number), content))
		}
		if !field.OK() || !fields.OK() {
			in.Fail()
		}
	}
}

// readSource believes the source only while the length is the one that it was
// stored with.
func (t *timeout) readSource(in *wire.Reader) {
	if from, length := in.Number(), in.Number(); length == t.length && from <= int64(fromSession) {
		t.source = source(from)
	}
}
