package rediscore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/store"
)

// prove checks each primary, and makes that many connections to it. The store is then ready.
// With readOnly it writes nothing.
func (s *Store) prove(ctx context.Context, connections int, readOnly bool) error {
	primaries := s.topology.primaries()
	failures := make(chan error)
	for _, n := range primaries {
		go func() { failures <- n.named(n.prove(ctx, connections)) }()
	}
	var first error
	for range primaries {
		first = cmp.Or(first, <-failures)
	}
	if first == nil && !readOnly {
		first = s.proveWritable(ctx)
	}
	if first == nil {
		s.watchEviction(ctx)
	}
	return first
}

func (n *node) prove(ctx context.Context, connections int) error {
	s := n.store
	cmds := []Cmd{command("GET", s.prefix+probeKey), command("SCAN", "0", "MATCH", globEscape(s.prefix+probeKey), "COUNT", "1"), command("ROLE"), command("INFO", "server"), command("MGET", s.prefix+probeKey)}
	if err := n.ask(ctx, cmds); err != nil {
		return err
	}
	switch err, role := cmds[0].Err, cmds[2].Reply.at(0).Text; {
	case role == "sentinel":
		return errors.New("it is a sentinel: add +sentinel to the scheme, and the master's name as the path")
	case role == "slave" && s.cluster == nil:
		return errReplica
	case replied(err, "MOVED", "ASK"):
		if s.cluster == nil {
			return errors.New("it is part of a cluster: allow CLUSTER SLOTS, or give the store a cluster client")
		}
	case replied(err, "NOPERM"):
		return fmt.Errorf("%w; grant this user the keys %q, or set prefix to one that it has", err, s.prefix+"*")
	case err != nil && !replied(err, "CLUSTERDOWN"):
		return err
	}
	if err := unfit(parseInfo(cmds[3].Reply.Text)); err != nil {
		return err
	}
	if s.topology.name() == Standalone {
		if err := n.findShards(ctx); err != nil {
			return err
		}
	}
	if refused(cmds[4].Err) || refused(cmds[1].Err) && !replied(cmds[1].Err, "NOPERM") {
		// Without MGET each read names one key. Proxies that lack SCAN also send a script to its first key's shard,
		// whatever the others.
		s.slotted.Store(true)
	}
	if s.confirm {
		n.countReplicas(ctx)
	}
	for range connections {
		l, err := n.source.get(ctx)
		if err != nil {
			return err
		}
		defer n.source.put(l)
	}
	return nil
}

// unfit refuses a server that is known not to keep the promises.
func unfit(server info) error {
	major, _, _ := strings.Cut(server["redis_version"], ".")
	switch n, err := strconv.Atoi(major); {
	case server["garnet_version"] != "":
		return errors.New("it is Garnet, whose scripts take no locks by default, so parallel writes would be lost: use Valkey or Redis")
	case err == nil && n < 6 && server["kvrocks_version"] == "":
		return fmt.Errorf("it is Redis %.20q, which is too old: use Redis 6 or later, or Valkey", server["redis_version"])
	}
	return nil
}

// findShards finds out whether one address has several servers behind it, and writes no key.
// It runs a script under one key, and asks for that script under many. A proxy that routes
// by the first key then reaches a server that does not have it.
func (n *node) findShards(ctx context.Context) error {
	const tries = 32
	s, home := n.store, n.store.prefix+probeKey
	// A server keeps a script for good, so there is one a day, and not one for each start.
	script := fmt.Sprintf("return 1 -- %s %s", scriptName(home), time.Now().UTC().Format(time.DateOnly))
	cmds := []Cmd{command("EVAL", script, "1", home)}
	for i := range tries {
		cmds = append(cmds, command("EVALSHA", scriptName(script), "2", home+strconv.Itoa(i), home))
	}
	if err := n.ask(ctx, cmds); err != nil {
		return err
	}
	for _, cmd := range cmds[1:] {
		if cmd.Err != nil {
			s.slotted.Store(true)
		}
		// A service that enforces slots says so before it looks for the script, and lists all its shards.
		if cmds[0].Err == nil && replied(cmd.Err, "NOSCRIPT") {
			s.unlistable = true
		}
	}
	return nil
}

var errUnlistable = errors.New("a proxy spreads the keys over several servers, and its SCAN may miss some: " +
	"to list sessions, connect to one server or to a cluster")

// proveWritable creates, replaces and deletes a record, and waits for no replica. Only a
// refusal that will last counts: a server that is full, or slow just now, passes.
func (s *Store) proveWritable(ctx context.Context) error {
	c := s.begin(ctx)
	defer c.end()
	key, expires := probeKey+newToken(), time.Now().Add(time.Minute)
	name := s.prefix + key
	var err error
	// These change nothing. After a restart the server has no scripts, and is sent them by
	// EVAL. The due index is made of sorted sets.
	for _, args := range [][]string{
		{"EVAL", "return 1", "1", name}, {"ZADD", name, "XX", "0", ""}, {"ZREM", name, ""}, {"ZSCORE", name, ""}, {"ZRANGEBYSCORE", name, "0", "0"},
	} {
		if err == nil {
			_, err = attempt(&c, key, func(n *node, asking bool) (Reply, error) { return n.commands.Do(c.batched(), request{args, asking}) })
		}
	}
	if err == nil {
		err = s.change(&c, opCreate, store.Record{Key: key, Version: 1, Expires: expires}, 0, false)
	}
	if err == nil {
		err = s.change(&c, opReplace, store.Record{Key: key, Version: 2, Expires: expires}, 1, false)
	}
	if err == nil {
		err = s.change(&c, opDelete, store.Record{Key: key}, 2, false)
	}
	if refused(err) && !replied(err, "OOM", "MISCONF", "NOREPLICAS") {
		return fmt.Errorf("sessions cannot be saved and ended here: %w; allow this user "+
			"EVAL, EVALSHA, GETRANGE, EXISTS, SET, DEL, ZADD, ZREM, ZSCORE and ZRANGEBYSCORE", err)
	}
	return nil
}
