package rediscore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/kit/batch"
)

const (
	// lanes is how many batches of a kind are under way to a near node. A second one
	// hides the round trip. Once batches of writes reach crowd, it only halves them.
	lanes = 2
	crowd = 8
	// maxStale is how many dead connections a call gets past. Our own pool drops
	// them all at the first, but a lent one yields them one by one.
	maxStale = 128
	// roleTrusted is how long reads trust a connection to be to a primary.
	roleTrusted = 100 * time.Millisecond
)

var errReplica = Error("READONLY this server is a replica, which could miss a logout: connect to the primary, or through Sentinel")

// node is one server and the batches that wait for it. Each has its own, so
// that a stalled shard holds up no other.
type node struct {
	store  *Store
	addr   string
	label  string // its tier and address, for errors
	source source

	reads     *batch.Batcher[read, stored]
	rereads   *batch.Batcher[read, stored] // for what MGET left in doubt
	writes    *batch.Batcher[write, receipt]
	confirmed *batch.Batcher[write, receipt] // apart, since they wait for replicas
	commands  *batch.Batcher[request, Reply]
	polls     *batch.Batcher[struct{}, replication]

	distance  batch.Distance
	valueSize atomic.Int64 // the mean of the last batch read
	seen      replicaCount
	deposed   atomic.Bool               // another node is known to have taken its place
	followed  atomic.Pointer[time.Time] // when all processes will know that it was promoted
}

func newNode(s *Store, tier, addr string, src source) *node {
	n := &node{store: s, addr: addr, label: tier + " " + addr, source: src}
	readSize := func(read) int { return int(n.valueSize.Load()) }
	writeSize := func(w write) int { return len(w.value) }
	n.distance.Lanes = s.poolSize / 2
	n.reads = newBatcher(n, 0, readSize, n.getJoined)
	n.rereads = newBatcher(n, 0, readSize, n.getEach)
	n.writes = newBatcher(n, crowd, writeSize, n.write)
	n.confirmed = newBatcher(n, crowd, writeSize, n.writeConfirmed)
	n.commands = newBatcher(n, crowd, nil, n.pipeline)
	n.polls = newJoined(s, n.replication)
	return n
}

func newBatcher[In, Out any](n *node, crowd int, size func(In) int, run func(context.Context, []batch.Call[In, Out]) error) *batch.Batcher[In, Out] {
	return batch.New(batch.Config[In, Out]{Run: run, Size: size, Timeout: n.store.timeout, Lanes: lanes, Crowd: crowd, Distance: &n.distance, Stops: batch.OnCancel})
}

// newJoined lets waiting callers share one answer, sought after they all asked.
func newJoined[Out any](s *Store, ask func(context.Context) (Out, error)) *batch.Batcher[struct{}, Out] {
	return batch.New(batch.Config[struct{}, Out]{
		Timeout: s.timeout, Stops: batch.OnCancel, MaxCalls: 4096,
		Run: func(ctx context.Context, calls []batch.Call[struct{}, Out]) error {
			out, err := ask(ctx)
			for i := range calls {
				calls[i].Out = out
			}
			return err
		},
	})
}

func (n *node) close() {
	n.reads.Close()
	n.rereads.Close()
	n.writes.Close()
	n.confirmed.Close()
	n.commands.Close()
	n.polls.Close()
	_ = n.source.Close()
}

// named says which server err came from.
func (n *node) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", n.label, err)
}

// with runs f on a connection, passing over those that died while idle. If f
// writes, it runs once at most.
func (n *node) with(ctx context.Context, writes bool, f func(*link) error) error {
	for stale := 0; ; stale++ {
		l, err := n.source.get(ctx)
		if err != nil {
			return err
		}
		if writes {
			err = l.prove(ctx)
		}
		inDoubt := writes && err == nil
		if err == nil {
			err = f(l)
		}
		wasIdle := l.reused()
		n.source.put(l)
		if err == nil || inDoubt {
			return err
		}
		if !wasIdle || ctx.Err() != nil || stale == maxStale || !hungUp(err) {
			return unsent{err}
		}
	}
}

// hungUp reports whether err came from a connection that had been open.
func hungUp(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	_, answered := errors.AsType[Error](err)
	_, notLent := errors.AsType[unsent](err)
	return !answered && !notLent && (!isOp || op.Op != "dial")
}

// ask sends commands that change nothing.
func (n *node) ask(ctx context.Context, cmds []Cmd) error {
	return n.with(ctx, false, func(l *link) error { return l.do(ctx, cmds) })
}

// askOne is ask for one command, whose error reply is its error.
func (n *node) askOne(ctx context.Context, args ...string) (Reply, error) {
	cmds := []Cmd{{Args: args}}
	if err := n.ask(ctx, cmds); err != nil {
		return Reply{}, err
	}
	return cmds[0].Reply, cmds[0].Err
}

// askPrimary is ask for commands that read the data. Outside a cluster, a
// primary that has been demoted answers them without complaint, so now and then
// ROLE goes along.
func (n *node) askPrimary(ctx context.Context, cmds []Cmd) error {
	return n.with(ctx, false, func(l *link) error {
		if n.store.cluster != nil || l.noRole || time.Since(l.primary) < roleTrusted {
			return l.do(ctx, cmds)
		}
		all := append(cmds[:len(cmds):len(cmds)], command("ROLE"))
		if err := l.do(ctx, all); err != nil {
			return err
		}
		role := all[copy(cmds, all)]
		if text := role.Reply.at(0).Text; text == "slave" || text == "replica" {
			l.broken = true
			return errReplica
		}
		l.primary, l.noRole = time.Now(), role.Err != nil && refused(role.Err)
		return nil
	})
}

// read is a key to fetch, without the prefix.
type read struct {
	key    string
	asking bool
}

// stored is what lies under a key.
type stored struct {
	data string
	kind storedKind
}

type storedKind uint8

const (
	absent storedKind = iota
	present
	wrongType
	absentOrWrongType // MGET answers nil for both
)

// fullKeys calls f with each key, prefixed, at one allocation for all.
func (n *node) fullKeys(calls []batch.Call[read, stored], f func(i int, key string)) {
	prefix, size := n.store.prefix, 0
	for i := range calls {
		size += len(prefix) + len(calls[i].In.key)
	}
	var b strings.Builder
	b.Grow(size)
	for i := range calls {
		start := b.Len()
		b.WriteString(prefix)
		b.WriteString(calls[i].In.key)
		f(i, b.String()[start:])
	}
}

// getJoined reads in one MGET, where the server allows that.
func (n *node) getJoined(ctx context.Context, calls []batch.Call[read, stored]) error {
	if len(calls) == 1 || n.store.slotted.Load() {
		return n.getEach(ctx, calls)
	}
	args := make([]string, 1+len(calls))
	args[0] = "MGET"
	n.fullKeys(calls, func(i int, key string) { args[1+i] = key })
	cmds := []Cmd{{Args: args}}
	switch err := n.askPrimary(ctx, cmds); {
	case err != nil:
		return err
	case n.store.noteCrossSlot(cmds[0].Err):
		return n.getEach(ctx, calls)
	case cmds[0].Err != nil:
		return cmds[0].Err
	case len(cmds[0].Reply.List) != len(calls):
		return errors.New("MGET gave the wrong number of values")
	}
	size := 0
	for i, value := range cmds[0].Reply.List {
		calls[i].Out = stored{value.Text, present}
		if value.Null {
			calls[i].Out.kind = absentOrWrongType
		}
		size += len(value.Text)
	}
	n.valueSize.Store(int64(size / len(calls)))
	return nil
}

// getEach reads in one pipeline of GETs.
func (n *node) getEach(ctx context.Context, calls []batch.Call[read, stored]) error {
	var args []string
	var cmds []Cmd
	if len(calls) == 1 { // One allocation for both.
		room := new(struct {
			args [2]string
			cmds [1]Cmd
		})
		args, cmds = room.args[:], room.cmds[:0]
	} else {
		args, cmds = make([]string, 2*len(calls)), make([]Cmd, 0, len(calls))
	}
	n.fullKeys(calls, func(i int, key string) {
		args[2*i], args[2*i+1] = "GET", key
		cmds = appendAsking(cmds, calls[i].In.asking, args[2*i:2*i+2])
	})
	if err := n.askPrimary(ctx, cmds); err != nil {
		return err
	}
	size := 0
	for i := range calls {
		switch cmd := takeAnswer(&cmds, calls[i].In.asking); {
		case cmd.Err == nil && !cmd.Reply.Null:
			calls[i].Out = stored{data: cmd.Reply.Text, kind: present}
			size += len(cmd.Reply.Text)
		case replied(cmd.Err, "WRONGTYPE"):
			calls[i].Out.kind = wrongType
		default:
			calls[i].Err = cmd.Err
		}
	}
	n.valueSize.Store(int64(size / len(calls)))
	return nil
}

// request is a command on one key, which may write.
type request struct {
	args   []string
	asking bool
}

func (n *node) pipeline(ctx context.Context, calls []batch.Call[request, Reply]) error {
	cmds := make([]Cmd, 0, len(calls))
	for _, c := range calls {
		cmds = appendAsking(cmds, c.In.asking, c.In.args)
	}
	if err := n.with(ctx, true, func(l *link) error { return l.do(ctx, cmds) }); err != nil {
		return err
	}
	for i := range calls {
		cmd := takeAnswer(&cmds, calls[i].In.asking)
		calls[i].Out, calls[i].Err = cmd.Reply, cmd.Err
	}
	return nil
}

// appendAsking adds a command, after ASKING if it follows an ASK redirect.
func appendAsking(cmds []Cmd, asking bool, args []string) []Cmd {
	if asking {
		cmds = append(cmds, command("ASKING"))
	}
	return append(cmds, Cmd{Args: args})
}

// takeAnswer takes off the front of cmds what appendAsking added.
func takeAnswer(cmds *[]Cmd, asking bool) *Cmd {
	if asking {
		*cmds = (*cmds)[1:]
	}
	cmd := &(*cmds)[0]
	*cmds = (*cmds)[1:]
	return cmd
}
