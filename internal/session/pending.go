package session

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/sojourn/sojourn/internal/record"
)

// pending is what a Handle has yet to store.
type pending struct {
	changes     map[string]record.Change
	refs        map[string]*ref
	serial      int64  // counts changes, stored or not
	stores      uint32 // counts the times that pending changes were stored or taken
	timeouts    bool   // the Handle's chosen timeouts have changed
	evenIfEmpty bool   // the session is to be stored although it has no values
}

// ref is a value that a handler holds by pointer.
type ref struct {
	pointer any
	encode  func() (record.Value, error)
	last    record.Value // its encoding when it was last looked at
}

func (p *pending) stored() {
	p.changes, p.timeouts = nil, false
	p.stores++
}

func (h *Handle) dropChanges() {
	h.pending.changes, h.pending.refs, h.pending.timeouts, h.tooLarge = nil, nil, false, false
}

func (h *Handle) addChange(name string, c record.Change) {
	p := &h.pending
	if p.changes == nil {
		p.changes = map[string]record.Change{}
	}
	p.serial++
	c.Serial = p.serial
	p.changes[name], h.tooLarge = c, false
}

// dirty reports whether there is something to store.
func (h *Handle) dirty() (bool, error) {
	if err := h.collectRefs(); err != nil {
		return false, err
	}
	p := &h.pending
	if h.id != "" {
		return len(p.changes) > 0 || p.timeouts, nil
	}
	// Deleting from a session that has no record is no reason to make one.
	for _, c := range p.changes {
		if c.Value != nil {
			return true, nil
		}
	}
	return p.evenIfEmpty || p.timeouts, nil
}

// Get returns a key's value as the session's user should see it.
func (h *Handle) Get(name string) (record.Value, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.collectRef(name)
	return h.withChange(name, h.storedValue(name)), err
}

// Set changes a key at the next save. A nil value deletes it.
func (h *Handle) Set(name string, v record.Value) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.pending.refs, name)
	h.addChange(name, record.Change{Value: v})
}

// Append adds a message to the queue under a name, at the next save.
func (h *Handle) Append(name string, message record.Value) {
	var id record.MessageID
	binary.BigEndian.PutUint64(id[:], rand.Uint64())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.addChange(name, record.Change{Value: record.AppendMessage(h.pending.changes[name].Value, id, message), Appends: true})
}

// Choose changes the session's own timeouts at the next save.
func (h *Handle) Choose(c record.Choice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.chosen, h.pending.timeouts = h.chosen.With(c), true
	h.pending.serial++
}

// Keys returns the names of the application's keys, sorted.
func (h *Handle) Keys() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.collectRefs() // Save reports a value that does not encode.
	has := map[string]bool{}
	for name := range h.row.Value.Values.All() {
		has[string(name)] = true
	}
	for name, c := range h.pending.changes {
		has[name] = c.Value != nil
	}
	maps.DeleteFunc(has, func(name string, ok bool) bool { return !ok || record.Hidden(name) })
	return slices.Sorted(maps.Keys(has))
}

// withChange returns what the key's pending change, if any, makes of stored.
func (h *Handle) withChange(name string, stored record.Value) record.Value {
	if c, ok := h.pending.changes[name]; ok {
		return c.Apply(stored)
	}
	return stored
}

// valueIndex finds values by name, once searching for each has cost enough.
type valueIndex struct {
	searches int
	byName   map[string]record.Value
}

// storedValue returns a key's value as it was last read or saved.
func (h *Handle) storedValue(name string) record.Value {
	all, x := h.row.Value.Values, &h.index
	x.searches++
	if x.searches <= 16 || len(all) < 1024 {
		return all.Get(name)
	}
	if x.byName == nil {
		x.byName = map[string]record.Value{}
		for n, value := range all.All() {
			x.byName[string(n)] = value
		}
	}
	return x.byName[name]
}

// Ref returns a pointer to a key's value. Each save stores the value if its encoding
// has changed.
func Ref[T any](h *Handle, name string, decode func(record.Value) (T, error), encode func(*T) (record.Value, error)) (*T, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.pending.refs[name]; r != nil {
		if p, ok := r.pointer.(*T); ok {
			return p, nil
		}
		return nil, fmt.Errorf("sojourn: key %q is already held as %T", name, r.pointer)
	}
	v, err := decode(h.withChange(name, h.storedValue(name)))
	if err != nil {
		return nil, err
	}
	// The stored bytes will not do as the baseline: a field that was added since
	// would make an untouched value look changed.
	r := &ref{pointer: &v, encode: func() (record.Value, error) { return encode(&v) }}
	if r.last, err = r.encode(); err != nil {
		return nil, err
	}
	if h.pending.refs == nil {
		h.pending.refs = map[string]*ref{}
	}
	h.pending.refs[name] = r
	return &v, nil
}

// collectRef turns a change made through a key's Ref into a pending one.
func (h *Handle) collectRef(name string) error {
	r := h.pending.refs[name]
	if r == nil {
		return nil
	}
	now, err := r.encode()
	if err == nil && !now.Equal(r.last) {
		r.last = now
		h.addChange(name, record.Change{Value: now})
	}
	return err
}

func (h *Handle) collectRefs() (err error) {
	for name := range h.pending.refs {
		err = errors.Join(err, h.collectRef(name))
	}
	return err
}
