package transfer

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/sojourn/sojourn/store"
)

// The keys of this package's own records, which are never copied.
const (
	ownPrefix = "~copy:"
	markKey   = ownPrefix + "mark"
)

// mark is the stored state of the copies to a namespace, after a format version.
type mark string

const (
	unmarked mark = ""
	started  mark = "1:started"
	finished mark = "1:finished"
)

// readMark takes a mark that it does not know for finished, the careful reading.
func readMark(ctx context.Context, s store.Store) (mark, store.Version, error) {
	r, err := s.Get(ctx, markKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return unmarked, 0, nil
	case err != nil && !store.Unreadable(err):
		return unmarked, 0, err
	case mark(r.Value) == started:
		return started, r.Version, nil
	}
	return finished, r.Version, nil
}

// advance moves the destination's mark on, and never back.
func advance(ctx context.Context, s store.Store, to mark) error {
	now, version, err := readMark(ctx, s)
	r := store.Record{Key: markKey, Value: []byte(to), Version: version}
	switch {
	case err != nil, now == to, now == finished:
	case now == unmarked:
		_, err = s.Create(ctx, r)
	default:
		_, err = s.Replace(ctx, r)
	}
	return destinationError(err)
}

// state is a namespace before a copy.
type state struct {
	mark  mark
	empty bool
}

func survey(ctx context.Context, s store.Store) (st state, err error) {
	if st.mark, _, err = readMark(ctx, s); err != nil {
		return st, err
	}
	for _, err := range records(ctx, s) {
		if store.Unreadable(err) {
			err = nil
		}
		return st, err
	}
	st.empty = true
	return st, nil
}

// records scans s, leaving out this package's own records.
func records(ctx context.Context, s store.Store) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for r, err := range s.Scan(ctx, "") {
			own := strings.HasPrefix(r.Key, ownPrefix) && (err == nil || store.Unreadable(err))
			if !own && !yield(r, err) {
				return
			}
		}
	}
}
