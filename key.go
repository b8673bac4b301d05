package sojourn

import (
	"context"
	"errors"

	"github.com/sojourn/sojourn/internal/codec"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

// Key names a value of type T in any session:
//
//	var cart = sojourn.Key[Cart]("cart")
//
// Each key is encoded alone, so a value that no longer decodes is an error for
// that key only.
type Key[T any] string

func (k Key[T]) encode(s *Session, v *T) (record.Value, error) {
	return codec.Encode(s.m.opts.Codec, string(k), v)
}

func (k Key[T]) decode(s *Session, v record.Value) (T, error) {
	return codec.Decode[T](s.m.opts.Codec, string(k), v)
}

// Get returns a copy of the key's value, or the zero value if it is absent.
func (k Key[T]) Get(s *Session) (T, error) {
	v, err := s.handle.Get(string(k))
	if err != nil {
		var zero T
		return zero, err
	}
	return k.decode(s, v)
}

// Has reports whether the session has the key.
func (k Key[T]) Has(s *Session) bool {
	v, err := s.handle.Get(string(k))
	return v != nil || err != nil // Only a Ref that was changed fails to encode.
}

// Set records v, as it is now, to be stored at the next save. Of parallel
// requests that set one key, the last to save wins: to build on the old value,
// use [Key.Update].
func (k Key[T]) Set(s *Session, v T) error {
	data, err := k.encode(s, &v)
	if err == nil {
		s.handle.Set(string(k), data)
	}
	return err
}

// Delete removes the key at the next save.
func (k Key[T]) Delete(s *Session) { s.handle.Set(string(k), nil) }

// Ref returns a pointer to the key's value, or to a zero value. Each save stores
// it, as Set would, if its encoding has changed. Set, Delete, Update and Take of
// the key let go of the pointer. Do not write through it while another goroutine
// uses the session.
func (k Key[T]) Ref(s *Session) (*T, error) {
	return session.Ref(&s.handle, string(k),
		func(v record.Value) (T, error) { return k.decode(s, v) },
		func(v *T) (record.Value, error) { return k.encode(s, v) })
}

// Update changes the key's value atomically, stores it at once, and returns it.
// If another request changes the key first, fn runs again on the newer value,
// so it should have no other effect. If fn fails, nothing is stored.
//
// Update starts from the key's pending change, if it has one, and leaves those
// of other keys pending.
func (k Key[T]) Update(ctx context.Context, s *Session, fn func(*T) error) (T, error) {
	var v T
	err := s.handle.Swap(ctx, string(k), func(old record.Value) (_ record.Value, err error) {
		if v, err = k.decode(s, old); err == nil {
			err = fn(&v)
		}
		if err != nil {
			return nil, err
		}
		return k.encode(s, &v)
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return v, nil
}

// Take returns the key's value and deletes it, at once. Of any number of callers
// in any number of processes, one gets it.
func (k Key[T]) Take(ctx context.Context, s *Session) (v T, ok bool, err error) {
	err = s.handle.Swap(ctx, string(k), func(old record.Value) (_ record.Value, err error) {
		ok = old != nil
		v, err = k.decode(s, old)
		return nil, err
	})
	if err != nil {
		var zero T
		return zero, false, err
	}
	return v, ok, nil
}

// Flash names a queue of messages of type T, each to be shown once:
//
//	var notices = sojourn.Flash[string]("notices")
type Flash[T any] string

// Add puts v at the end of the queue at the next save. Parallel requests keep
// all their messages.
func (f Flash[T]) Add(s *Session, v T) error {
	message, err := Key[T](f).encode(s, &v)
	if err == nil {
		s.handle.Append(record.FlashName(string(f)), message)
	}
	return err
}

// Take empties the queue, at once, and returns its messages in order. Of any
// number of parallel requests, one gets each. If the session had none when it was
// loaded, Take costs no call to the store. A message that no longer decodes is
// dropped, and the others are returned with its error.
func (f Flash[T]) Take(ctx context.Context, s *Session) ([]T, error) {
	name := record.FlashName(string(f))
	queue, err := s.handle.Get(name)
	if queue == nil {
		return nil, err
	}
	err = s.handle.Swap(ctx, name, func(stored record.Value) (record.Value, error) {
		queue = stored
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	var all []T
	for _, message := range record.Messages(queue) {
		if v, bad := Key[T](f).decode(s, message); bad == nil {
			all = append(all, v)
		} else {
			err = errors.Join(err, bad)
		}
	}
	return all, err
}
