package rediscore

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/batch"
	"github.com/sojourn/sojourn/store"
)

// errStopped unwinds an iteration whose loop has been left.
var errStopped = errors.New("stopped")

// iterate makes an iterator of walk, which hands records to emit until that
// returns an error.
func (s *Store) iterate(ctx context.Context, walk func(emit func(found) error) error) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		err := s.gate.Check(ctx, nil)
		if err == nil {
			err = walk(func(f found) error {
				if err := s.gate.Check(ctx, nil); err != nil {
					return err
				}
				// The loop's body may have been slow.
				if !errors.Is(f.err, store.ErrNotFound) && !f.Expired(clock.Now()) && !yield(f.Record, f.err) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(store.Record{}, err)
		}
	}
}

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return s.iterate(ctx, func(emit func(found) error) error {
		if s.unlistable {
			return errUnlistable
		}
		pattern := globEscape(s.prefix+prefix) + "*"
		var chunks chunker
		page := func(keys []string) error {
			return chunks.each(ctx, s, keys, func(_ int, records []found) error {
				for _, f := range records {
					if err := emit(f); err != nil {
						return err
					}
				}
				return nil
			})
		}
		if s.cluster != nil {
			return s.cluster.scan(ctx, pattern, page)
		}
		return s.scanNode(ctx, nil, pattern, page)
	})
}

var globEscape = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace

// scanNode hands page the records' keys on one node of a cluster, or if that is
// nil on the one primary.
func (s *Store) scanNode(ctx context.Context, on *node, pattern string, page func(keys []string) error) error {
	for cursor, server := "0", ""; ; {
		var answerer string
		reply, err := s.query(ctx, on, probeKey, func(ctx context.Context, n *node, _ bool) (Reply, error) {
			cmds := []Cmd{command("SCAN", cursor, "MATCH", pattern, "COUNT", "1000"), command("INFO", "server")}
			if err := n.askPrimary(ctx, cmds); err != nil {
				return Reply{}, err
			}
			answerer = n.addr + parseInfo(cmds[1].Reply.Text)["run_id"]
			return cmds[0].Reply, cmds[0].Err
		})
		if err != nil {
			return err
		}
		if cursor != "0" && answerer != server {
			cursor = "0" // It means nothing after a restart or a failover.
			continue
		}
		var keys []string
		for _, name := range reply.at(1).List {
			if key, ok := strings.CutPrefix(name.Text, s.prefix); ok && store.CheckKey(key) == nil {
				keys = append(keys, key)
			}
		}
		if err := page(keys); err != nil {
			return err
		}
		if cursor, server = reply.at(0).Text, answerer; cursor == "0" {
			return nil
		}
	}
}

// query makes one read, with a timeout of its own: on a node, or if that is nil
// on the primary of key.
func (s *Store) query(ctx context.Context, on *node, key string, step func(ctx context.Context, n *node, asking bool) (Reply, error)) (Reply, error) {
	if err := s.gate.Check(ctx, nil); err != nil {
		return Reply{}, err
	}
	c := s.begin(ctx)
	defer c.end()
	if on == nil {
		return attempt(&c, key, func(n *node, asking bool) (Reply, error) { return step(c.context(), n, asking) })
	}
	reply, err := step(c.context(), on, false)
	if err != nil {
		return reply, c.failure(on, err)
	}
	return reply, nil
}

// found is the answer for one key: a record, ErrNotFound, or why it is unreadable.
type found struct {
	store.Record
	err error
}

// fetch reads the records under keys, in one pipeline for each node.
func (s *Store) fetch(ctx context.Context, keys []string) ([]found, error) {
	records := make([]found, len(keys))
	places := map[*node][]int{}
	for i, key := range keys {
		n := s.topology.route(key)
		places[n] = append(places[n], i)
	}
	for n, indexes := range places {
		calls := make([]batch.Call[read, stored], len(indexes))
		for j, i := range indexes {
			calls[j].In.key = keys[i]
		}
		_, failed := s.query(ctx, n, "", func(ctx context.Context, n *node, _ bool) (Reply, error) { return Reply{}, n.getEach(ctx, calls) })
		if errors.Is(failed, context.DeadlineExceeded) {
			return nil, failed
		}
		for j, i := range indexes {
			f := &records[i]
			f.Record, f.err = calls[j].Out.decode(keys[i])
			if failed != nil || calls[j].Err != nil || f.Expired(clock.Now()) {
				// Get follows redirects, repeats, and removes what has expired.
				f.Record, f.err = s.Get(ctx, keys[i])
				if f.Key = keys[i]; f.err != nil && !errors.Is(f.err, store.ErrNotFound) && !store.Unreadable(f.err) {
					return nil, f.err
				}
			}
		}
	}
	return records, nil
}

// chunker fetches many records a few megabytes at a time.
type chunker struct{ size int }

const minChunk, maxChunk = 16, 256

// each calls f with the records under keys, and the index of each chunk's first.
func (c *chunker) each(ctx context.Context, s *Store, keys []string, f func(first int, records []found) error) error {
	for first := 0; first < len(keys); {
		records, err := s.fetch(ctx, keys[first:min(first+max(c.size, minChunk), len(keys))])
		if err != nil {
			return err
		}
		largest := slices.MaxFunc(records, func(a, b found) int { return len(a.Value) - len(b.Value) })
		c.size = min(batch.MaxBytes/(len(largest.Value)+1), maxChunk)
		if err := f(first, records); err != nil {
			return err
		}
		first += len(records)
	}
	return nil
}
