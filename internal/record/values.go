package record

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/internal/wire"
)

// Values is a session's data as it is stored: each name and then its encoded
// value, with their lengths. Reading one key decodes and allocates nothing else.
type Values []byte

// Value is the encoding of one key. It is nil if the key is absent.
type Value []byte

// Equal tells an absent value from an empty one.
func (v Value) Equal(w Value) bool { return (v == nil) == (w == nil) && bytes.Equal(v, w) }

// Names with this prefix are not the application's keys. They are flash queues,
// and under names that are not UTF-8, the library's own values.
const hiddenPrefix = "\x00flash:"

const (
	extensionName = hiddenPrefix + "\xff"
	// InvalidationsName holds the URLs whose cached responses are out of date.
	InvalidationsName = hiddenPrefix + "\xfe"
)

// FlashName returns the name under which a queue of flash messages is stored.
func FlashName(queue string) string { return hiddenPrefix + queue }

// Hidden reports whether a name is not one of the application's keys.
func Hidden(name string) bool { return strings.HasPrefix(name, hiddenPrefix) }

// All ranges over the names and their values.
func (v Values) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for in := wire.NewReader(v); in.More() && yield(in.Text(), in.Text()); {
		}
	}
}

func (v Values) valid() bool {
	in := wire.NewReader(v)
	for in.More() {
		in.Text()
		in.Text()
	}
	return in.OK()
}

// Get returns the value under a name.
func (v Values) Get(name string) Value {
	for n, value := range v.All() {
		if string(n) == name {
			return value
		}
	}
	return nil
}

// Change is what is yet to be stored for one key.
type Change struct {
	Value   Value
	Appends bool // Value is flash messages, to be added to the stored ones
	// Serial tells it from a later change of the same key. It is never 0.
	Serial int64
}

// Apply returns the value that c makes of the stored one.
func (c Change) Apply(stored Value) Value {
	if c.Appends {
		return addMessages(stored, c.Value)
	}
	return c.Value
}

// TooLargeError names the key that would take a session past MaxValuesSize.
type TooLargeError struct {
	Name string
	Size int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("sojourn: key %.100q (%d bytes) takes the session past its limit of 512 KiB; keep large values in a Cache or a database", e.Name, e.Size)
}

// Merge applies changes to the session's values, and leaves every other key as it
// is. Its only error is a *TooLargeError.
func (r *Record) Merge(changes map[string]Change) error {
	if len(changes) == 0 {
		return nil
	}
	size := len(r.Values)
	for name, c := range changes {
		size += len(name) + len(c.Value) + 6
	}
	out := make(Values, 0, min(size, MaxValuesSize))
	for name, value := range r.Values.All() {
		if _, changed := changes[string(name)]; !changed {
			out = wire.AppendText(wire.AppendText(out, name), value)
		}
	}
	for name, c := range changes {
		value := c.Value
		if c.Appends {
			value = c.Apply(r.Values.Get(name))
		}
		if value == nil {
			continue
		}
		if len(out)+len(name)+len(value) <= MaxValuesSize {
			if out = wire.AppendText(wire.AppendText(out, name), value); len(out) <= MaxValuesSize {
				continue
			}
		}
		return &TooLargeError{name, len(value)}
	}
	r.Values = out
	return nil
}

// MessageID is the random start of a flash message. It keeps a save that is
// repeated after a failure from adding the message twice.
type MessageID [8]byte

// AppendMessage adds a flash message to a queue.
func AppendMessage(queue Value, id MessageID, message Value) Value {
	queue = wire.AppendNumber(queue, int64(len(id)+len(message)))
	return append(append(queue, id[:]...), message...)
}

// Messages ranges over a queue of flash messages.
func Messages(queue Value) iter.Seq2[MessageID, Value] {
	return func(yield func(MessageID, Value) bool) {
		for in := wire.NewReader(queue); in.More(); {
			if m := in.Text(); len(m) >= len(MessageID{}) && !yield(MessageID(m), m[len(MessageID{}):]) {
				return
			}
		}
	}
}

// addMessages returns queue with those of more that it does not have yet.
func addMessages(queue, more Value) Value {
	has := map[MessageID]bool{}
	for id := range Messages(queue) {
		has[id] = true
	}
	queue = slices.Clip(queue)
	for id, message := range Messages(more) {
		if !has[id] {
			queue = AppendMessage(queue, id, message)
		}
	}
	return queue
}
