package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// End is one end of a copy.
type End struct {
	store.Store
	Prefix string
}

// Options say how to copy.
type Options struct {
	// Overwrite makes the source the truth: it replaces records that differ, and
	// adds those that a finished copy lacks.
	Overwrite bool
	// Prune deletes the destination's records that the source lacks.
	Prune bool
	// Observe, if set, is told what became of each record, one call at a time.
	Observe func(key string, o Outcome)
}

// Outcome is what became of one record.
type Outcome int

// The outcomes of the first pass, over the source.
const (
	Copied      Outcome = iota
	Identical           // the destination had it already
	Overwritten         // the destination had another, which was replaced
	Conflict            // the destination has another, which was left
	Withheld            // a finished copy lacks it, perhaps by a logout there
	Unreadable          // it is damaged, or in a newer format
	Expired             // it ran out on the way
)

// The outcomes of the second pass, over the destination.
const (
	Matched   Outcome = Expired + 1 + iota
	Different         // a Conflict, or else it changed during the copy
	Extra             // the source lacks it, perhaps by a logout there
	Pruned
	outcomes
)

// Result tells what a copy did, also one that failed.
type Result struct {
	Counts [outcomes]int
	// Empty says that the source has no records.
	Empty bool
	// Resumed says that an earlier copy to the destination was cut short.
	Resumed bool
	// Merged says that the destination had records of its own, and that neither
	// end has had a copy before. Those records are Extra, and no sign of a logout.
	Merged bool
}

// Changed returns how many records differ that the first pass left the same.
func (r Result) Changed() int { return max(0, r.Counts[Different]-r.Counts[Conflict]) }

// Refusals, which leave both ends as they were.
var (
	ErrSame     = errors.New("the source and the destination are the same namespace, or one lies inside the other")
	ErrPruneAll = errors.New("the source is empty, so pruning would delete every record of the destination")
)

type copier struct {
	from, to store.Store
	Options
	withhold bool

	mu     sync.Mutex
	result Result
}

// Copy copies every record of from to to, in bounded memory. It never writes to
// from, and may be run again after any failure.
func Copy(ctx context.Context, from, to End, opts Options) (Result, error) {
	c := &copier{from: from, to: to, Options: opts}
	if err := checkApart(ctx, from, to); err != nil {
		return Result{}, err
	}
	err := c.run(ctx)
	return c.result, err
}

func (c *copier) run(ctx context.Context) error {
	source, err := survey(ctx, c.from)
	if err != nil {
		return sourceError(err)
	}
	dest, err := survey(ctx, c.to)
	if err != nil {
		return destinationError(err)
	}
	if source.empty && c.Prune && !dest.empty {
		return ErrPruneAll
	}
	c.withhold = dest.mark == finished && !c.Overwrite
	c.result = Result{
		Empty:   source.empty,
		Resumed: dest.mark == started,
		Merged:  !dest.empty && dest.mark == unmarked && source.mark == unmarked,
	}
	// An empty source is most likely a wrong prefix, and must not bar the right one.
	if !source.empty {
		if err := advance(ctx, c.to, started); err != nil {
			return err
		}
		if err := c.pass(ctx, c.from, sourceError, c.carry); err != nil {
			return err
		}
		if err := advance(ctx, c.to, finished); err != nil {
			return err
		}
	}
	return c.pass(ctx, c.to, destinationError, c.verify)
}

// pass gives each record of s to work, and counts the outcomes.
func (c *copier) pass(ctx context.Context, s store.Store, name func(error) error, work func(context.Context, store.Record, error) (Outcome, error)) error {
	return inParallel(ctx, records(ctx, s), func(ctx context.Context, r store.Record, unreadable error) error {
		if unreadable != nil && !store.Unreadable(unreadable) {
			return name(unreadable)
		}
		o, err := work(ctx, r, unreadable)
		if err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.result.Counts[o]++
		if c.Observe != nil {
			c.Observe(r.Key, o)
		}
		return nil
	})
}

// maxRaces bounds the tries at a record that something else keeps writing.
const maxRaces = 8

// carry takes one record of the source to the destination.
func (c *copier) carry(ctx context.Context, r store.Record, unreadable error) (Outcome, error) {
	if unreadable != nil {
		return Unreadable, nil
	}
	for range maxRaces {
		if r.Expired(clock.Now()) {
			return Expired, nil
		}
		o, err := c.put(ctx, r)
		if !raced(err) {
			return o, destinationError(err)
		}
	}
	return Conflict, nil
}

func (c *copier) put(ctx context.Context, r store.Record) (Outcome, error) {
	if !c.withhold {
		if _, err := c.to.Create(ctx, r); !errors.Is(err, store.ErrExists) && !store.Unreadable(err) {
			return Copied, err
		}
	}
	old, err := c.to.Get(ctx, r.Key)
	switch {
	case errors.Is(err, store.ErrNotFound) && c.withhold && !r.Expired(clock.Now()):
		return Withheld, nil
	case err != nil && !store.Unreadable(err):
		return 0, err
	case err == nil && same(old, r):
		return Identical, nil
	case !c.Overwrite, errors.Is(err, store.ErrFormat):
		return Conflict, nil
	case err != nil: // Junk has no version to replace.
		if err = c.to.Delete(ctx, r.Key, 0); err == nil {
			_, err = c.to.Create(ctx, r)
		}
	default:
		r.Version = old.Version
		_, err = c.to.Replace(ctx, r)
	}
	return Overwritten, err
}

// verify holds one record of the destination against the source as it is now.
func (c *copier) verify(ctx context.Context, r store.Record, unreadable error) (Outcome, error) {
	original, err := c.from.Get(ctx, r.Key)
	switch {
	case store.Unreadable(err), r.Expired(clock.Now()):
		return Matched, nil // There is nothing to hold it against.
	case err == nil && unreadable == nil && same(original, r):
		return Matched, nil
	case err == nil:
		return Different, nil
	case !errors.Is(err, store.ErrNotFound):
		return 0, sourceError(err)
	case !ours(r.Key):
		return Matched, nil
	case !c.Prune, unreadable != nil:
		return Extra, nil
	}
	switch err := c.to.Delete(ctx, r.Key, r.Version); {
	case errors.Is(err, store.ErrConflict):
		return Extra, nil
	case errors.Is(err, store.ErrNotFound):
		return Pruned, nil
	default:
		return Pruned, destinationError(err)
	}
}

// ours reports whether a key is the session layer's or an adapter's. On a key-value server,
// any other may be of a namespace whose prefix starts with this one's.
func ours(key string) bool {
	under := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return wire.KindOf(key) != 0 || slices.ContainsFunc([]string{"a:scs:", "a:gorilla:", "a:fiber:"}, under)
}

func same(a, b store.Record) bool {
	return bytes.Equal(a.Value, b.Value) &&
		clock.Millis(a.Expires) == clock.Millis(b.Expires) && clock.Millis(a.Due) == clock.Millis(b.Due)
}

func raced(err error) bool {
	return errors.Is(err, store.ErrExists) || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotFound)
}

func sourceError(err error) error      { return at("source", err) }
func destinationError(err error) error { return at("destination", err) }

func at(end string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", end, err)
}
