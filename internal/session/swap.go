package session

import (
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/table"
)

// swap is one try at changing a key atomically.
type swap struct {
	table.Swap
	// before is the key's pending change when the try began, which it consumes, and
	// stores is the Handle's count of those at that time.
	before record.Change
	stores uint32

	refusal   error // the caller's function returned this in place of a new value
	contended bool  // an earlier try has lost a race
}

// Swap stores what fn makes of a key's value, if that value is still the stored
// one, and otherwise starts again. fn runs under no lock.
func (h *Handle) Swap(ctx context.Context, name string, fn func(record.Value) (record.Value, error)) error {
	var last swap
	for {
		s, old, err := h.beginSwap(name, last)
		if err != nil {
			return err
		}
		s.To, s.refusal = fn(old)
		if err := h.finishSwap(ctx, &s); !errors.Is(err, table.ErrStale) {
			return err
		}
		last = s
		last.contended = true
	}
}

// beginSwap returns a try, and the value that the caller's function should be given.
func (h *Handle) beginSwap(name string, last swap) (swap, record.Value, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := errors.Join(h.state.err(), h.collectRef(name)); err != nil {
		return swap{}, nil, err
	}
	s := swap{before: h.pending.changes[name], stores: h.pending.stores, contended: last.contended}
	s.Part, s.From = table.Part{Name: name, Generation: h.row.Value.Logins}, h.storedValue(name)
	// Building on what other writers have queued lets many share a write. A refusal
	// must rest on the stored value, though.
	if last.contended && last.refusal == nil {
		if v, ok := h.svc.Sessions.Expected(h.id, s.Part); ok {
			s.From = v
		}
	}
	return s, h.withChange(name, s.From), nil
}

// finishSwap stores a try, or returns table.ErrStale.
func (h *Handle) finishSwap(ctx context.Context, s *swap) error {
	ctx, cancel := h.Context(ctx)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	name, p := s.Part.Name, &h.pending
	now, stillPending := p.changes[name]
	if s.before.Serial != 0 && now.Serial != s.before.Serial && (!stillPending || now.Appends || p.stores != s.stores) {
		return table.ErrStale // Another goroutine has added to it, or may have used it.
	}
	if err := h.storeSwap(ctx, s); err != nil {
		return err
	}
	if p.changes[name].Serial == s.before.Serial {
		delete(p.changes, name)
		delete(p.refs, name)
	}
	p.serial++
	p.stores++
	return nil
}

func (h *Handle) storeSwap(ctx context.Context, s *swap) error {
	name := s.Part.Name
	// After a Set or Delete, the stored value does not matter.
	overwrites := s.before.Serial != 0 && !s.before.Appends
	switch {
	case s.refusal != nil && overwrites:
		return s.refusal
	case s.refusal != nil, s.To == nil && s.From == nil && !overwrites:
		// With nothing to write, only a read shows that the function saw the true value.
		if h.state != unsaved {
			if err := h.noteResult(h.refresh(ctx)); err != nil {
				return err
			}
		}
		if !h.storedValue(name).Equal(s.From) {
			return table.ErrStale
		}
		return s.refusal
	case s.To == nil && h.state == unsaved:
		// There is nothing to delete, and no reason to start a session.
		if !overwrites {
			return table.ErrStale
		}
		return nil
	}
	e := Edit{Contended: s.contended, Apply: func(r *record.Record, _ int64) error {
		if !overwrites && !r.Values.Get(name).Equal(s.From) {
			return table.ErrStale
		}
		return merge(r, map[string]record.Change{name: {Value: s.To}})
	}}
	if !overwrites {
		e.Swap = &s.Swap
	}
	return h.noteResult(h.write(ctx, e))
}
