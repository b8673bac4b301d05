package rediscore

import (
	"context"
	"time"
)

const (
	// evictionTick is how often the server is asked whether it evicts, which an
	// operator can change at any time.
	evictionTick = 2 * time.Second
	// evictionTrusted is how long its answer holds if it gives no other.
	evictionTrusted = 5 * evictionTick
)

// KeepsRecords reports whether the keys are all on one server that has lately said that it
// does not evict, and never has. The shards of a cluster fail over apart.
func (s *Store) KeepsRecords() bool {
	at := s.keptAt.Load()
	return at != nil && time.Since(*at) < evictionTrusted && !s.slotted.Load()
}

// watchEviction keeps KeepsRecords true to the server, if that will say.
func (s *Store) watchEviction(ctx context.Context) {
	if s.slotted.Load() || !s.askEviction(ctx) {
		return
	}
	s.watch(evictionTick, func(int) {
		ctx, cancel := context.WithTimeout(s.life, s.timeout)
		defer cancel()
		s.askEviction(ctx)
	})
}

// askEviction reports whether it is worth asking again.
func (s *Store) askEviction(ctx context.Context) bool {
	asked, cmds := time.Now(), []Cmd{command("INFO", "memory"), command("INFO", "stats")}
	if s.topology.route("").ask(ctx, cmds) != nil {
		return true
	}
	fields := parseInfo(cmds[0].Reply.Text + "\n" + cmds[1].Reply.Text)
	evicts, known := fields.evicts()
	if known && !evicts && fields["evicted_keys"] == "0" {
		s.keptAt.Store(&asked)
	} else {
		s.keptAt.Store(nil)
	}
	return known
}

// evicts reports whether the server removes keys when its memory is full.
func (fields info) evicts() (evicts, known bool) {
	policy := fields["maxmemory_policy"]
	return policy != "noeviction" && fields["maxmemory"] != "0", policy != ""
}
