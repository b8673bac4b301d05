package sojourn

import (
	"context"
	"errors"
	"fmt"

	"github.com/sojourn/sojourn/internal/table"
)

// Transform changes whole records on their way to and from the store: to encrypt
// them, as [KeyRing] does, to compress them, or to put them in a wrapping of
// one's own. Each record names the transforms that it went through, so one can be
// added to a store that is in use. Its methods must be safe for concurrent use,
// and must neither change nor keep their input.
type Transform interface {
	// Name is stored in each record: keep it short, and never change it.
	Name() string
	// Encode transforms the record that goes under key. It returns nil to leave
	// this record as it is.
	Encode(key string, record []byte) ([]byte, error)
	// Decode undoes Encode. An error that wraps [ErrCorrupt] says that the record
	// is junk, and its client starts afresh. Any other fails the request, and logs
	// nobody out.
	Decode(key string, stored []byte) ([]byte, error)
}

func (o *Options) checkTransforms() error {
	if o.RequireTransform && len(o.Transforms) == 0 {
		return errors.New("sojourn: Options.RequireTransform needs Options.Transforms")
	}
	taken := map[string]bool{"": true}
	for i, t := range o.Transforms {
		if t == nil || taken[t.Name()] || len(t.Name()) > 32 {
			return fmt.Errorf("sojourn: Options.Transforms[%d] must have a name of 1 to 32 bytes that no other has", i)
		}
		taken[t.Name()] = true
	}
	return nil
}

func (o *Options) transforms() table.Transforms {
	all := table.Transforms{Require: o.RequireTransform}
	for _, t := range o.Transforms {
		all.List = append(all.List, t)
	}
	return all
}

// Rewrite stores every record of the namespace again through the present
// [Options.Transforms], and returns how many. After it, an old encryption key can go.
// It is safe under traffic, once every process has the same transforms, and extends no
// session.
func (m *Manager) Rewrite(ctx context.Context) (int, error) { return m.db.Rewrite(ctx) }
