package table

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// Transform changes whole records on their way to and from the store. The
// interface of the same name in package sojourn documents it.
type Transform interface {
	Name() string
	Encode(key string, record []byte) ([]byte, error)
	Decode(key string, stored []byte) ([]byte, error)
}

// Transforms are applied in order on the way to the store.
type Transforms struct {
	List []Transform
	// Require treats a record as junk unless the last of List wrote it.
	Require bool
}

var (
	// ErrNoKey means that a record needs a key or a Transform that is missing.
	ErrNoKey     = errors.New("sojourn: missing key")
	errTransform = errors.New("transform")
)

// Split takes a stored value apart into its kind and its body.
func Split(value []byte) (wire.Kind, []byte, error) {
	switch {
	case len(value) < 2 || value[0] == 0 || wire.Kind(value[1]) < wire.Session || wire.Kind(value[1]) > wire.Transformed:
		return 0, nil, store.ErrCorrupt
	case value[0] > wire.Format:
		return 0, nil, store.ErrFormat
	}
	return wire.Kind(value[1]), value[2:], nil
}

func (ts Transforms) named(name []byte) Transform {
	for _, t := range ts.List {
		if t.Name() == string(name) {
			return t
		}
	}
	return nil
}

// wrap puts a value through the transforms.
func (ts Transforms) wrap(key string, value []byte) ([]byte, error) {
	for i, t := range ts.List {
		out, err := t.Encode(key, value)
		if out == nil && err == nil && ts.Require && i == len(ts.List)-1 {
			err = errors.New("it left the record as it was, which Options.RequireTransform forbids")
		}
		if err != nil {
			return nil, fmt.Errorf("sojourn: %w %q: %w", errTransform, t.Name(), err)
		}
		if out != nil {
			name := t.Name()
			value = wire.Begin(make([]byte, 0, 3+len(name)+len(out)), wire.Transformed)
			value = append(wire.AppendText(value, name), out...)
		}
	}
	return value, nil
}

// unwrap undoes wrap, and returns the body of a record of the kind that is wanted.
func (ts Transforms) unwrap(r store.Record, want wire.Kind) ([]byte, error) {
	kind, body, err := Split(r.Value)
	for layers := 0; err == nil; layers++ {
		in := wire.NewReader(body)
		var t Transform
		if kind == wire.Transformed {
			name := in.Text()
			if !in.OK() || layers > len(ts.List) {
				return nil, store.ErrCorrupt
			}
			if t = ts.named(name); t == nil {
				return nil, fmt.Errorf("%w: it went through the transform %.32q, which Options.Transforms lacks", ErrNoKey, name)
			}
		}
		if layers == 0 && ts.Require && (t == nil || t.Name() != ts.List[len(ts.List)-1].Name()) {
			return nil, fmt.Errorf("%w: it did not go through the transform that is required", store.ErrCorrupt)
		}
		if t == nil {
			if kind != want {
				return nil, store.ErrCorrupt
			}
			return body, nil
		}
		if body, err = t.Decode(r.Key, in.Rest()); err != nil {
			return nil, fmt.Errorf("%w %q: %w", errTransform, t.Name(), err)
		}
		kind, body, err = Split(body)
	}
	return nil, err
}

// Rewrite stores every record again through the present transforms, and returns
// how many.
func (db *DB) Rewrite(ctx context.Context) (int, error) {
	var n atomic.Int64
	ours := func(kind wire.Kind) bool { return kind != 0 }
	err := InParallel(db.scan(ctx, ours), func(r store.Record, err error) error {
		if err == nil {
			err = db.rewrite(ctx, r)
		}
		switch {
		case err == nil:
			n.Add(1)
		case refused(err):
			// Whoever wrote it since has done the work.
		default:
			return fmt.Errorf("sojourn: rewrite record %s: %w", r.Key, err)
		}
		return nil
	})
	return int(n.Load()), err
}

func (db *DB) rewrite(ctx context.Context, r store.Record) error {
	kind := wire.KindOf(r.Key)
	body, err := db.transforms.unwrap(r, kind)
	if err != nil {
		return err
	}
	if r.Value, err = db.transforms.wrap(r.Key, append(wire.Begin(nil, kind), body...)); err != nil {
		return err
	}
	_, err = db.put(ctx, r, false, false)
	return err
}
