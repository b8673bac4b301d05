package memcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/socket"
	"github.com/sojourn/sojourn/kit/batch"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

// errChanged means that a write did not happen, because the item was not as it
// had been seen, or as was assumed.
var errChanged = errors.New("memcache: the record keeps changing")

// An intent is what the caller wants.
type intent uint8

const (
	create intent = iota
	replace
	remove
	reap // remove if expired
)

// A command is what is sent for it. None is set or ms: when memcached has no
// room for those, it deletes the old value.
type command uint8

const (
	undecided command = iota
	nothing
	add
	cas
	casDelete // md, which unlike a cas with a past time needs no memory
)

type write struct {
	intent  intent
	key     string
	version store.Version // to replace or remove
	data    []byte
	exptime int64
	seen    casID // of what the caller means to change, if known
	look    bool  // an earlier try met a surprise, so read first

	// The plan, for one connection.
	command command
	cas     uint64
	verdict error // the answer if the command succeeds
}

type writeCall = batch.Call[write, struct{}]

// exptime returns the expiry to give memcached, whose clock ticks in seconds.
// It is never early; the envelope has the exact time.
func exptime(expires time.Time) int64 {
	const (
		day         = 24 * 60 * 60
		maxRelative = 30 * day
		slack       = 2
	)
	if expires.IsZero() {
		return 0
	}
	at := clock.Millis(expires)
	left := at - clock.Now().UnixMilli()
	switch relative, absolute := left/1000+1+slack, at/1000+day; {
	case left <= 0:
		return -1
	case relative <= maxRelative:
		return relative
	case absolute <= math.MaxInt32: // The day allows for the server's clock.
		return absolute
	}
	return 0
}

// do makes a write. It sends another command only after the server has said
// that the last one changed nothing.
func (s *server) do(ctx context.Context, w write) error {
	_, err := s.writes.Do(ctx, w)
	if !errors.Is(err, errChanged) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	for w.look = true; errors.Is(err, errChanged); {
		_, err = s.writes.Do(ctx, w)
	}
	return err
}

func (s *server) write(ctx context.Context, calls []writeCall) error {
	return s.exchange(ctx, func(c *conn) error {
		if err := s.plan(c, calls); err != nil {
			return err
		}
		if err := s.carryOut(c, calls); err != nil {
			return sentError{err}
		}
		return nil
	})
}

// plan chooses each write's command, reading the items that it must. It also
// proves the connection, since a write cannot be sent again on another.
func (s *server) plan(c *conn, calls []writeCall) error {
	var unknown []*write
	for i := range calls {
		w := &calls[i].In
		if w.assume(c); w.command == undecided {
			unknown = append(unknown, w)
		}
	}
	switch {
	case len(unknown) > 0:
		key := func(i int) string { return unknown[i].key }
		if err := c.gets(s.prefix, len(unknown), key, func(i int, it item) { unknown[i].decide(it) }); err != nil {
			return err
		}
		for _, w := range unknown {
			if w.command == undecided {
				w.decide(item{})
			}
		}
	case !socket.Trusted(c.Conn, time.Since(c.idleSince)):
		return c.ping()
	}
	return nil
}

// assume plans a write without reading, where it can.
func (w *write) assume(c *conn) {
	w.command, w.cas, w.verdict = undecided, w.seen.id, nil
	switch {
	case w.look:
	case w.intent == create:
		w.command = add
	case !w.seen.validOn(c):
	case w.intent == replace:
		w.command = cas
	default:
		w.command = casDelete
	}
}

// decide plans a write from what lies under its key.
func (w *write) decide(it item) {
	w.cas = it.cas
	r, err := envelope.Decode(w.key, it.data)
	expired := r.Expired(clock.Now())
	anyVersion := w.intent == remove && w.version == 0
	switch {
	case it.cas == 0 && w.intent == create:
		w.command = add
	case it.cas == 0:
		w.command, w.verdict = nothing, store.ErrNotFound
	case anyVersion && errors.Is(err, store.ErrCorrupt):
		w.command = casDelete
	case err != nil:
		w.command, w.verdict = nothing, err
	case expired && w.intent == create:
		w.command = cas
	case expired:
		w.command, w.verdict = casDelete, store.ErrNotFound
	case w.intent == create:
		w.command, w.verdict = nothing, store.ErrExists
	case r.Version != w.version && !anyVersion:
		w.command, w.verdict = nothing, store.ErrConflict
	case w.intent == replace:
		w.command = cas
	default:
		w.command = casDelete
	}
}

// sendOrder has deletes first, so that a logout does not lose to the writes in
// its own batch.
var sendOrder = [...]command{casDelete, cas, add}

func (s *server) carryOut(c *conn, calls []writeCall) error {
	for _, cmd := range sendOrder {
		for i := range calls {
			if w := &calls[i].In; w.command == cmd {
				w.send(c, s.prefix)
			}
		}
	}
	if err := c.w.Flush(); err != nil {
		return err
	}
	for i := range calls {
		calls[i].Err = calls[i].In.verdict
	}
	for _, cmd := range sendOrder {
		for i := range calls {
			if calls[i].In.command != cmd {
				continue
			}
			if err := s.receive(c, &calls[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *write) send(c *conn, prefix string) {
	c.pack(len(prefix) + len(w.key) + len(w.data))
	switch w.command {
	case casDelete:
		c.send("md ", prefix, w.key, " C")
		c.sendUint(w.cas)
		c.send("\r\n")
		return
	case cas:
		c.send("cas ")
	default:
		c.send("add ")
	}
	c.send(prefix, w.key, " 0 ")
	c.sendInt(w.exptime)
	c.send(" ")
	c.sendInt(int64(len(w.data)))
	if w.command == cas {
		c.send(" ")
		c.sendUint(w.cas)
	}
	c.send("\r\n")
	_, _ = c.w.Write(w.data)
	c.send("\r\n")
}

// receive reads one write's answer. An error is the connection's.
func (s *server) receive(c *conn, call *writeCall) error {
	line, err := c.line()
	if err != nil {
		return err
	}
	switch string(bytes.TrimRight(line, " ")) {
	case "STORED", "HD", "OK": // md answers OK before 1.6.10.
	case "NOT_STORED", "EXISTS", "EX":
		call.Err = errChanged
	case "NOT_FOUND", "NF":
		call.Err = store.ErrNotFound
		if call.In.intent == create {
			call.Err = errChanged
		}
	case "SERVER_ERROR object too large for cache":
		call.Err = s.pool.wrap(fmt.Errorf("%w: raise the server's item size (-I) to its default, 1m", store.ErrTooLarge))
	case "SERVER_ERROR out of memory storing object":
		call.Err = s.pool.wrap(errors.New("the server is out of memory and refused the write: raise its limit (-m)"))
	default:
		if !bytes.HasPrefix(line, []byte("SERVER_ERROR")) {
			return replyError(line) // The replies may be out of step from here on.
		}
		call.Err = s.pool.wrap(replyError(line))
	}
	return nil
}
