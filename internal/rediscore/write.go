package rediscore

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"unsafe"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/kit/batch"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

// op is what a write expects to find.
type op byte

const (
	opCreate op = iota + 1
	opReplace
	opDelete
	opDeleteAny
)

// indexMode is how a write keeps the due index true.
type indexMode byte

const (
	indexNone   indexMode = iota // the new record has no due time
	indexBeside                  // the script changes the index itself
	indexAsk                     // it answers statusNeedsHold if the index must change
	indexHeld                    // the index has a hold for this write
)

// upkeep is added to the mode of a write that [priority.Upkeep] has marked.
const upkeep indexMode = 0x80

// status is the script's answer to one write.
type status byte

const (
	statusDone      status = iota + 1
	statusDoneUndue        // and the index has an entry that nothing needs
	statusNotFound
	statusExists
	statusConflict
	statusCorrupt
	statusFormat
	statusNeedsHold
	statusLate
	statusNeedsScript // SET IFEQ changed nothing, and cannot say why
)

func (st status) done() bool { return st == statusDone || st == statusDoneUndue }

func (st status) err() error {
	switch st {
	case statusDone, statusDoneUndue:
		return nil
	case statusNotFound:
		return store.ErrNotFound
	case statusExists:
		return store.ErrExists
	case statusConflict:
		return store.ErrConflict
	case statusCorrupt:
		return store.ErrCorrupt
	case statusFormat:
		return store.ErrFormat
	case statusLate:
		return errors.New("the write was refused: the clocks of two servers are over 30 minutes apart, or it was held up that long")
	}
	return errors.New("the write script gave an unknown answer")
}

// write is one write, as the script takes it.
type write struct {
	key   string // with the prefix
	index string // with the prefix, in mode indexBeside
	// control is the op, the mode and the expected version. In mode indexBeside
	// six bytes of score and the bare key follow, and in indexHeld six bytes of
	// the last second in which the write may land.
	control string
	value   string // the envelope; empty to remove the key
	ttl     string // milliseconds; empty for none
	old     string // the envelope to be replaced, if SET IFEQ may do that
	asking  bool
}

// receipt is the answer to a write.
type receipt struct {
	status status
	proof  *proof // of a confirmed write
}

// newWrite encodes a write in one allocation, which shares nothing with r.
func (s *Store) newWrite(op op, mode, flags indexMode, r store.Record, want store.Version, ttl, number int64) write {
	b := make([]byte, 0, len(s.prefix)+2*len(r.Key)+len(r.Value)+56)
	cut := func() string {
		part := unsafe.String(unsafe.SliceData(b), len(b))
		b = b[len(b):]
		return part
	}
	var w write
	b = append(append(b, s.prefix...), r.Key...)
	w.key = cut()
	b = binary.BigEndian.AppendUint64(append(b, byte(op), byte(mode|flags)), uint64(want))
	if mode == indexBeside || mode == indexHeld {
		b = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(b, uint16(number>>32)), uint32(number))
	}
	if mode == indexBeside {
		b = append(b, r.Key...)
		w.index = s.prefix + indexOf(r.Key)
	}
	w.control = cut()
	if r.Version != 0 {
		b = envelope.Append(b, r)
		w.value = cut()
	}
	if ttl > 0 {
		b = strconv.AppendInt(b, ttl, 10)
		w.ttl = cut()
	}
	return w
}

// change stores r, or removes its key if r has no version.
func (s *Store) change(c *call, op op, r store.Record, want store.Version, confirm bool) error {
	var ttl int64
	if !r.Expires.IsZero() {
		// Relative, so that the server's clock does not matter, and rounded up.
		if ttl = clock.Millis(r.Expires) - clock.Now().UnixMilli() + 1; ttl <= 1 {
			r = store.Record{Key: r.Key} // It is gone as soon as it is written.
		}
	}
	var old string
	if op == opReplace && r.Version != 0 && !confirm && !s.noIfEq.Load() {
		old = s.recent.before(r, want)
	}
	var flags indexMode
	if priority.IsUpkeep(c.parent) {
		flags = upkeep
	}
	send := func(mode indexMode, number int64) (status, error) {
		w := s.newWrite(op, mode, flags, r, want, ttl, number)
		w.old = old
		return s.send(c, r.Key, w, confirm)
	}
	var st status
	var err error
	slotted := s.slotted.Load()
	switch due := !r.Due.IsZero(); {
	case !slotted && (due || r.Version == 0):
		st, err = send(indexBeside, score(r))
	case !due:
		st, err = send(indexNone, 0)
	case op == opCreate:
		st = statusNeedsHold
	default:
		st, err = send(indexAsk, 0)
	}
	if !slotted && s.noteCrossSlot(err) {
		return s.change(c, op, r, want, confirm)
	}
	if err == nil && st == statusNeedsHold {
		st, err = s.holding(c, op, r, func(lastSecond int64) (status, error) { return send(indexHeld, lastSecond) })
	}
	if err != nil {
		return err
	}
	if st == statusDoneUndue {
		// If this fails, a sweep removes the entry when it comes due.
		_ = s.tidy(c.context(), indexOf(r.Key), []string{r.Key})
	}
	return st.err()
}

func (s *Store) send(c *call, key string, w write, confirm bool) (status, error) {
	return attempt(c, key, func(n *node, asking bool) (status, error) {
		w.asking = asking
		if !confirm {
			got, err := n.writes.Do(c.batched(), w)
			if got.status == statusNeedsScript {
				w.old = ""
				got, err = n.writes.Do(c.batched(), w)
			}
			return got.status, err
		}
		got, err := n.confirmed.Do(c.batched(), w)
		if err != nil || got.status >= statusCorrupt {
			return got.status, err
		}
		if err = n.await(c, got.proof); err == nil && (!n.awaitFollowers(c) || n.deposed.Load()) {
			err = errFailover
		}
		return got.status, unconfirmed(got.status, err)
	})
}

func (n *node) write(ctx context.Context, calls []batch.Call[write, receipt]) error {
	cmds, groups := n.writeCommands(calls, "0")
	if err := n.with(ctx, true, func(l *link) error { return l.do(ctx, cmds) }); err != nil {
		return err
	}
	n.readReceipts(cmds, groups)
	return nil
}

type writeCall = batch.Call[write, receipt]

// grouped splits a batch into the writes of each command. Those that can be a
// SET IFEQ go alone. The rest share one script where the server allows, since
// calling a script costs it more than a write does.
func (n *node) grouped(calls []writeCall) [][]*writeCall {
	slotted := n.store.slotted.Load()
	groups, order := make([][]*writeCall, 0, len(calls)), make([]*writeCall, len(calls))
	shared := 0
	for i := range calls {
		if c := &calls[i]; slotted || c.In.old != "" {
			at := len(calls) - 1 - len(groups)
			order[at] = c
			groups = append(groups, order[at:at+1])
		} else {
			order[shared] = c
			shared++
		}
	}
	if shared > 0 {
		groups = append(groups, order[:shared])
	}
	return groups
}

// writeCommands returns the commands for a batch, and the writes that each holds.
func (n *node) writeCommands(calls []writeCall, confirm string) (cmds []Cmd, groups [][]*writeCall) {
	groups = n.grouped(calls)
	now := strconv.FormatInt(clock.Now().UnixMilli(), 10)
	cmds = make([]Cmd, 0, len(groups)+1)
	args := make([]string, 0, 7*len(calls)+5)
	for _, group := range groups {
		if w := &group[0].In; w.old != "" {
			if args = append(args[len(args):], "SET", w.key, w.value, "IFEQ", w.old); w.ttl != "" {
				args = append(args, "PX", w.ttl)
			}
			cmds = appendAsking(cmds, w.asking, args)
			continue
		}
		args = append(args[len(args):], "EVALSHA", writeScript, "")
		for _, c := range group {
			if args = append(args, c.In.key); c.In.index != "" {
				args = append(args, c.In.index)
			}
		}
		args[2] = strconv.Itoa(len(args) - 3)
		args = append(args, now, confirm)
		for _, c := range group {
			args = append(args, c.In.control, c.In.value, c.In.ttl)
		}
		cmds = appendAsking(cmds, group[0].In.asking, args)
	}
	return cmds, groups
}

// readReceipts hands out the answers to writeCommands, and reports whether each
// script that ran added to the replication stream.
func (n *node) readReceipts(cmds []Cmd, groups [][]*writeCall) (replicated bool) {
	replicated = true
	for _, group := range groups {
		cmd := takeAnswer(&cmds, group[0].In.asking)
		if cmd.Args[0] == "SET" {
			group[0].Out.status, group[0].Err = n.store.ifEqStatus(cmd)
			continue
		}
		replicated = replicated && (cmd.Err != nil || cmd.Reply.at(len(group)).Int == 1)
		for i, c := range group {
			result := cmd.Reply.at(i)
			if c.Out.status, c.Err = status(result.Int), cmd.Err; result.Text != "" {
				c.Err = Error(result.Text)
			}
		}
	}
	return replicated
}

func (s *Store) ifEqStatus(cmd *Cmd) (status, error) {
	switch {
	case cmd.Err == nil && !cmd.Reply.Null:
		return statusDone, nil
	case cmd.Err == nil, replied(cmd.Err, "WRONGTYPE", "OOM"):
	case replied(cmd.Err, "syntax", "NOPERM"): // Before Valkey 8.1 and Redis 8.4.
		s.noIfEq.Store(true)
	default:
		return 0, cmd.Err
	}
	return statusNeedsScript, nil
}
