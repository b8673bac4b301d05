package bolt

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/sojourn/sojourn/kit/gate"
	"github.com/sojourn/sojourn/store"
)

// namespace is the store: one prefix of a file.
type namespace struct {
	file    *file
	writer  *writer
	timeout time.Duration // of a write
	space   space
	release func() error
	gate    gate.Gate
}

func newNamespace(f *file, release func() error, prefix string, writeTimeout time.Duration) *namespace {
	return &namespace{file: f, writer: f.writer(writeTimeout), timeout: writeTimeout, space: spaceOf(prefix), release: release}
}

// Timeout returns the time within which each call is answered.
func (n *namespace) Timeout() time.Duration { return n.timeout }

// KeepsRecords reports that nothing is evicted.
func (n *namespace) KeepsRecords() bool { return true }

func (n *namespace) read(look func(*txn) error) error {
	err := n.file.read(look)
	if err != nil && n.gate.Closed() {
		return store.ErrClosed
	}
	return err
}

func (n *namespace) write(ctx context.Context, c change) error {
	_, err := n.writer.Do(ctx, c)
	return err
}

// writeIf edits what lies under key, unless check objects to it.
func (n *namespace) writeIf(ctx context.Context, key string, size int, check func(stored) error, edit func(t *txn, filed times) error) error {
	var refusal error
	err := n.write(ctx, change{size: size, apply: func(t *txn) error {
		old := t.get(n.space, key)
		if refusal = check(old); refusal != nil {
			return nil
		}
		return edit(t, old.filed)
	}})
	if err != nil {
		return err
	}
	return refusal
}

func (n *namespace) Get(ctx context.Context, key string) (store.Record, error) {
	if err := n.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return store.Record{}, err
	}
	var s stored
	err := n.read(func(t *txn) error {
		s = t.get(n.space, key)
		s.Value = bytes.Clone(s.Value)
		return nil
	})
	if err != nil {
		return store.Record{}, err
	}
	if err := s.live(); err != nil {
		if s.state == nil {
			n.discard(ctx, key, s.Version)
		}
		return store.Record{}, err
	}
	return s.Record, nil
}

// discard removes an expired record, which a clock that is set back would bring
// back. If that fails, as on a full disk, the record is still absent by this
// clock, and Purge tries again.
func (n *namespace) discard(ctx context.Context, key string, v store.Version) {
	_ = n.writeIf(ctx, key, 0, func(old stored) error {
		if old.state != nil || old.Version != v {
			return store.ErrConflict
		}
		return nil
	}, func(t *txn, filed times) error { return t.remove(n.space, key, filed) })
}

func (n *namespace) Create(ctx context.Context, r store.Record) (store.Version, error) {
	return n.put(ctx, r, func(old stored) error {
		switch err := old.live(); {
		case err == nil:
			return store.ErrExists
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		return nil
	})
}

func (n *namespace) Replace(ctx context.Context, r store.Record) (store.Version, error) {
	v := r.Version
	return n.put(ctx, r, func(old stored) error { return old.expect(v) })
}

func (s *stored) expect(v store.Version) error {
	err := s.live()
	if err == nil && s.Version != v {
		return store.ErrConflict
	}
	return err
}

func (n *namespace) put(ctx context.Context, r store.Record, check func(stored) error) (store.Version, error) {
	if err := n.gate.Check(ctx, r.Check()); err != nil {
		return 0, err
	}
	r.Version = store.NewVersion()
	key, packed, wanted := r.Key, pack(r), timesOf(r)
	err := n.writeIf(ctx, key, len(packed), check, func(t *txn, filed times) error {
		to := wanted
		for i, at := range filed {
			if at != 0 {
				to[i] = min(at, to[i]) // An entry that is early can stay.
			}
		}
		return t.put(n.space, key, packed, filed, to)
	})
	if err != nil {
		return 0, err
	}
	return r.Version, nil
}

func (n *namespace) Delete(ctx context.Context, key string, v store.Version) error {
	if err := n.gate.Check(ctx, store.CheckKey(key)); err != nil {
		return err
	}
	check := func(old stored) error {
		switch {
		case v != 0:
			return old.expect(v)
		case errors.Is(old.state, store.ErrCorrupt):
			return nil
		}
		return old.live()
	}
	return n.writeIf(ctx, key, 0, check, func(t *txn, filed times) error { return t.remove(n.space, key, filed) })
}

func (n *namespace) Close() error {
	n.gate.Close()
	return n.release()
}
