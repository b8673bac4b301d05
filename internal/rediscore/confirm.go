package rediscore

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/batch"
)

// A write is confirmed once every server that could take over has it:
//
//   - each replica that is online has acknowledged it, since any may be chosen;
//   - and no replica is missing. One that has just been promoted looks, from the
//     old primary, like one that has died, so the topology is asked which it is.

const (
	// waitMillis bounds one WAIT, which holds a connection. A write that needs
	// longer is then followed by polling, which holds none.
	waitMillis   = "50"
	pollInterval = 10 * time.Millisecond
)

var (
	errFailover = errors.New("the primary is being replaced")
	errLagging  = errors.New("a replica has not acknowledged it within read_timeout")
	errNoInfo   = errors.New("the server does not report on its replicas")
)

// unconfirmed is the error for a write that was answered with st, and whose
// confirmation then failed with err. It wraps no error that invites a repeat,
// unless the write changed nothing.
func unconfirmed(st status, err error) error {
	if err == nil {
		return nil
	}
	failure := errors.New("a failover could still undo this write: " + err.Error())
	if !st.done() {
		return unsent{failure}
	}
	return failure
}

// replication is what INFO says of a primary's replicas.
type replication struct {
	id        string // changes with each promotion and restart
	primary   bool
	offset    int64
	connected int     // those in a full sync included
	acked     []int64 // the offset of each that is online
	// kvrocks gives its replicas no state. It can answer a command that follows WAIT before
	// the WAIT, so it is polled.
	kvrocks bool
}

func parseReplication(cmd Cmd) (replication, error) {
	if cmd.Err != nil && !refused(cmd.Err) {
		return replication{}, cmd.Err
	}
	fields := parseInfo(cmd.Reply.Text)
	offset, err := strconv.ParseInt(fields["master_repl_offset"], 10, 64)
	if err != nil {
		return replication{}, errNoInfo
	}
	r := replication{id: fields["master_replid"], primary: fields["role"] == "master", offset: offset}
	for _, replica := range fields.replicas() {
		r.kvrocks = replica["state"] == ""
		if r.connected++; replica["state"] == "online" || r.kvrocks {
			acked, _ := strconv.ParseInt(replica["offset"], 10, 64)
			r.acked = append(r.acked, acked)
		}
	}
	return r, nil
}

// replicas returns the fields of the lines slave0, slave1 and so on.
func (fields info) replicas() (list []info) {
	for {
		line := fields["slave"+strconv.Itoa(len(list))]
		if line == "" {
			return list
		}
		list = append(list, parseInfo(strings.NewReplacer(",", "\n", "=", ":").Replace(line)))
	}
}

func (n *node) replication(ctx context.Context) (replication, error) {
	cmds := []Cmd{command("INFO", "replication")}
	if err := n.ask(ctx, cmds); err != nil {
		return replication{}, err
	}
	return parseReplication(cmds[0])
}

// proof is how far a batch of writes is confirmed when its connection is freed.
type proof struct {
	done    bool
	err     error
	written replication // just after the writes
	latest  replication
	waited  int // the replicas that WAIT vouched for
}

func (n *node) writeConfirmed(ctx context.Context, calls []batch.Call[write, receipt]) error {
	cmds, groups := n.writeCommands(calls, "1")
	cmds = append(cmds, command("INFO", "replication"))
	return n.with(ctx, true, func(l *link) error {
		if err := l.do(ctx, cmds); err != nil {
			return err
		}
		replicated := n.readReceipts(cmds, groups)
		p := new(proof)
		for i := range calls {
			calls[i].Out.proof = p
		}
		p.written, p.err = parseReplication(cmds[len(cmds)-1])
		p.latest = p.written
		switch {
		case l.broken:
			p.err = errFailover
		case errors.Is(p.err, errNoInfo):
			p.done, p.err = true, n.waitBlind(ctx, l, replicated)
		case p.err == nil && len(p.written.acked) > 0 && !p.written.kvrocks:
			wait := []Cmd{command("WAIT", strconv.Itoa(len(p.written.acked)), waitMillis), command("INFO", "replication")}
			if p.err = l.do(ctx, wait); p.err == nil {
				p.latest, p.err = parseReplication(wait[1])
			}
			if replicated {
				p.waited = int(wait[0].Reply.Int)
			}
		}
		return nil
	})
}

// covered reports whether each online replica in now has the writes.
func (p *proof) covered(now replication) bool {
	if p.waited >= max(len(now.acked), len(p.written.acked)) {
		return true
	}
	for _, acked := range now.acked {
		if acked < p.written.offset {
			return false
		}
	}
	return true
}

// await returns once the writes that p speaks of are confirmed.
func (n *node) await(c *call, p *proof) error {
	if p.done || p.err != nil {
		return p.err
	}
	for now, err := p.latest, error(nil); ; {
		if !now.primary || now.id != p.written.id {
			return errFailover
		}
		expected := max(n.seen.note(now.id, now.connected), n.store.topology.replicas(n))
		if p.covered(now) {
			if now.connected >= expected {
				return nil
			}
			if ok, err := n.enough(c.context(), now.connected); ok || err != nil {
				return err
			}
		}
		if clock.Sleep(c.context(), pollInterval) != nil {
			return errLagging
		}
		if now, err = n.polls.Do(c.context(), struct{}{}); err != nil {
			return err
		}
	}
}

// awaitFollowers waits, on a new primary, until no other process should still be
// reading from the old one. It reports whether the call had the time.
func (n *node) awaitFollowers(c *call) bool {
	at := n.followed.Load()
	return at == nil || time.Until(*at) <= 0 || clock.Sleep(c.context(), time.Until(*at)) == nil
}

// enough reports whether have, though fewer than expected, is all the replicas
// that could take over.
func (n *node) enough(ctx context.Context, have int) (bool, error) {
	need, err := n.store.topology.promotable(ctx, n)
	if err != nil || have < need {
		return false, err
	}
	n.seen.lower(have)
	return true, nil
}

// waitBlind confirms by WAIT alone, for a server that refuses INFO.
func (n *node) waitBlind(ctx context.Context, l *link, replicated bool) error {
	for {
		expected := max(n.seen.note("", 0), n.store.topology.replicas(n))
		wait := []Cmd{command("WAIT", strconv.Itoa(expected), waitMillis)}
		switch err := l.do(ctx, wait); {
		case ctx.Err() != nil:
			return errLagging
		case err != nil:
			return err
		case refused(wait[0].Err):
			n.store.warned.Do(func() { n.store.logger.Warn(riskUnconfirmed, "server", n.addr) })
			return nil
		case wait[0].Err != nil:
			return wait[0].Err
		case !replicated && expected > 0:
			return errors.New("the server refused the write that WAIT needs")
		}
		acked := int(wait[0].Reply.Int)
		if n.seen.note("", acked); acked >= expected {
			return nil
		}
		if ok, err := n.enough(ctx, acked); ok || err != nil {
			return err
		}
	}
}

// countReplicas keeps n.seen current between confirmed writes.
func (n *node) countReplicas(ctx context.Context) {
	r, err := n.replication(ctx)
	if errors.Is(err, errNoInfo) {
		// Asked for too many, WAIT runs out its time and tells how many there are.
		var count Reply
		count, err = n.askOne(ctx, "WAIT", "1000", waitMillis)
		r.connected = int(count.Int)
	}
	if err == nil && n.seen.note(r.id, r.connected) > r.connected {
		_, _ = n.enough(ctx, r.connected) // Notice now, not at the next logout.
	}
}

// replicaCount remembers how many replicas a node has had.
type replicaCount struct {
	mu      sync.Mutex
	id      string // empty if the server refuses INFO
	count   int
	missing time.Time // since when some have been missed
}

// note records a count, and returns the highest that still stands.
func (s *replicaCount) note(id string, count int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != s.id || count >= s.count {
		s.id, s.count, s.missing = id, count, time.Time{}
	}
	return s.count
}

func (s *replicaCount) lower(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count, s.missing = count, time.Time{}
}

// blindGrace is the servers' default repl-timeout. Without INFO, a replica that
// lags cannot be told from one that has gone, until the primary has dropped it.
const blindGrace = time.Minute

// within returns the count, until replicas have been missed for longer than grace.
func (s *replicaCount) within(grace time.Duration) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.missing.IsZero() {
		s.missing = time.Now()
	}
	if s.id == "" {
		grace = blindGrace
	}
	if time.Since(s.missing) > grace {
		return 0
	}
	return s.count
}
