package memcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/store"
)

const (
	// A page of records is read in one round trip. It ends at either limit. Its
	// requests fit a socket's buffer, so sending cannot wait on the replies.
	pageKeys  = 100
	pageBytes = 1 << 20

	// busyLimit is how long to wait for a server that is listing for another.
	busyLimit = time.Minute
)

var errBusy = replyError("BUSY")

func (n *namespace) Due(ctx context.Context, now time.Time) iter.Seq2[store.Record, error] {
	return store.ScanDue(ctx, n, now)
}

func (n *namespace) Scan(ctx context.Context, prefix string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for _, s := range n.servers {
			more, err := n.scan(ctx, s, prefix, yield)
			if err != nil {
				yield(store.Record{}, err)
			}
			if !more {
				return
			}
		}
	}
}

// scan yields one server's records, and reports whether the loop wants more.
func (n *namespace) scan(ctx context.Context, s *server, prefix string, yield func(store.Record, error) bool) (bool, error) {
	if err := n.gate.Check(ctx, nil); err != nil {
		return false, err
	}
	pages, err := s.list(ctx, func(key string) bool {
		if !strings.HasPrefix(key, prefix) || store.CheckKey(key) != nil {
			return false
		}
		// What an earlier list of servers left here is out of Get's reach.
		i, err := n.pick(key)
		return err != nil || n.servers[i] == s
	})
	if err != nil {
		return false, err
	}
	items := make([]item, pageKeys)
	for _, page := range pages {
		keys, newest := strings.Fields(page), uint64(0)
		err := s.call(ctx, func(c *conn) error {
			newest = s.pool.dialled.Load()
			return c.peek(s.prefix, keys, items)
		})
		if err != nil {
			return false, err
		}
		for i, key := range keys {
			if err := n.gate.Check(ctx, nil); err != nil {
				return false, err
			}
			r, err := s.decode(key, hit{items[i].data, casID{items[i].cas, newest}})
			if !errors.Is(err, store.ErrNotFound) && !r.Expired(clock.Now()) && !yield(r, err) {
				return false, nil
			}
		}
	}
	return true, nil
}

// list returns the namespace's wanted keys, in pages of keys joined by spaces.
// It takes them all at once, because a listing that is read slowly can stall
// the server.
func (s *server) list(ctx context.Context, want func(key string) bool) (pages []string, err error) {
	if err := s.awaitTurn(ctx); err != nil {
		return nil, err
	}
	defer func() { <-s.pool.listing }()
	for start, pause := time.Now(), 2*time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if pages, err = s.listOnce(ctx, want); !errors.Is(err, errBusy) || time.Since(start) > busyLimit {
			return pages, err
		}
		if err := clock.Sleep(ctx, pause/2+rand.N(pause)); err != nil {
			return nil, err
		}
	}
}

// awaitTurn waits for this process's other listings, for as long as the server
// answers.
func (s *server) awaitTurn(ctx context.Context) error {
	for {
		select {
		case s.pool.listing <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.timeout / 4):
			if err := s.call(ctx, (*conn).ping); err != nil {
				return err
			}
		}
	}
}

// listOnce takes as long as the server has keys, so the timeout is on silence.
func (s *server) listOnce(ctx context.Context, want func(key string) bool) (pages []string, err error) {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(s.timeout, cancel)
	defer silence.Stop()
	err = s.exchange(limited, func(c *conn) (err error) {
		pages, err = c.metadump(s.prefix, want, func() { silence.Reset(s.timeout) })
		return err
	})
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case limited.Err() != nil:
		err = s.pool.wrap(fmt.Errorf("no answer within %v (read_timeout): %w", s.timeout, context.DeadlineExceeded))
	}
	return pages, err
}

// metadump walks the hash table; a walk of the LRU lists misses items that move.
func (c *conn) metadump(prefix string, want func(key string) bool, progress func()) (pages []string, _ error) {
	c.send("lru_crawler metadump hash\r\n")
	if err := c.w.Flush(); err != nil {
		return nil, err
	}
	var (
		page        []byte
		keys, total int
	)
	for lines := 0; ; lines++ {
		if lines%64 == 0 {
			progress()
		}
		line, err := c.line()
		if err != nil {
			return nil, err
		}
		end := string(line) == "END"
		if keys > 0 && (end || keys == pageKeys || total >= pageBytes) {
			pages, page, keys, total = append(pages, string(page)), page[:0], 0, 0
		}
		if end {
			return pages, nil
		}
		name, size, err := parseListed(line)
		if err != nil {
			return nil, err
		}
		if key, ok := strings.CutPrefix(name, prefix); ok && want(key) {
			page, keys, total = append(append(page, key...), ' '), keys+1, total+size
		}
	}
}

// parseListed reads a line such as "key=a%3Ab exp=-1 la=1 cas=2 size=66".
func parseListed(line []byte) (key string, size int, err error) {
	rest, ok := bytes.CutPrefix(line, []byte("key="))
	switch {
	case bytes.HasPrefix(line, []byte("BUSY")), bytes.HasPrefix(line, []byte("ERROR locked")):
		return "", 0, errBusy
	case !ok:
		return "", 0, fmt.Errorf("%w when asked for its keys: listing needs the LRU crawler, no -X, and no proxy in between", replyError(line))
	}
	escaped, rest, _ := bytes.Cut(rest, []byte(" "))
	_, rest, _ = bytes.Cut(rest, []byte("size="))
	rest, _, _ = bytes.Cut(rest, []byte(" "))
	key, err1 := url.PathUnescape(string(escaped))
	n, err2 := strconv.ParseUint(string(rest), 10, 30)
	if err1 != nil || err2 != nil {
		return "", 0, replyError("a list of keys that cannot be read")
	}
	return key, int(n), nil
}
