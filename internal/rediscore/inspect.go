package rediscore

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/inspect"
)

const riskUnconfirmed = "the server refuses both WAIT and INFO, so logouts are not confirmed and a failover can undo them: allow those commands"

// Inspect implements inspect.Inspector.
func (s *Store) Inspect(ctx context.Context) (inspect.Report, error) {
	r := inspect.Report{Backend: s.client, Topology: s.topology.name(), Prefix: s.prefix, TLS: s.tls}
	if err := s.gate.Check(ctx, nil); err != nil {
		return r, err
	}
	if err := s.topology.refresh(ctx); err != nil {
		return r, err
	}
	if !s.confirm {
		r.Risks = append(r.Risks, "confirm=0 lets a failover undo a logout: remove it from the DSN")
	}
	primaries := s.topology.primaries()
	slices.SortFunc(primaries, func(a, b *node) int { return strings.Compare(a.addr, b.addr) })
	for _, n := range primaries {
		if _, err := s.query(ctx, n, "", func(ctx context.Context, n *node, _ bool) (Reply, error) { return Reply{}, n.inspect(ctx, &r) }); err != nil {
			return r, err
		}
	}
	if t, ok := s.topology.(*sentinels); ok {
		for _, n := range t.nodes() {
			r.Nodes = append(r.Nodes, inspect.Node{Addr: n.addr, Role: sentinelTier})
		}
	}
	return r, nil
}

func (n *node) inspect(ctx context.Context, r *inspect.Report) error {
	cmds := []Cmd{command("INFO"), command("CONFIG", "GET", "save"), command("WAIT", "0", "1")}
	if err := n.ask(ctx, cmds); err != nil {
		return err
	}
	fields, save, noWait := parseInfo(cmds[0].Reply.Text), cmds[1], refused(cmds[2].Err)
	risk := func(format string, args ...any) { r.Risks = append(r.Risks, n.addr+": "+fmt.Sprintf(format, args...)) }
	unknown := func(what string) { r.Unknown = append(r.Unknown, n.addr+": "+what) }

	self := inspect.Node{Addr: n.addr, Role: "primary", Skew: n.skew(ctx)}
	if self.Skew == nil {
		unknown("its clock (TIME is refused)")
	}
	if version := cmp.Or(fields["valkey_version"], fields["redis_version"]); version != "" {
		self.Version = cmp.Or(fields["server_name"], "redis") + " " + version
	}
	r.Nodes = append(r.Nodes, self)
	for _, replica := range fields.replicas() {
		r.Nodes = append(r.Nodes, inspect.Node{Addr: net.JoinHostPort(replica["ip"], replica["port"]), Role: "replica"})
	}

	switch evicts, known := fields.evicts(); {
	case !known:
		unknown("its eviction policy (INFO does not give it)")
	case evicts:
		risk("maxmemory-policy is %s, so sessions are evicted when memory is full: set it to noeviction", fields["maxmemory_policy"])
	}
	switch {
	case fields["aof_enabled"] == "1":
	case fields["aof_enabled"] == "":
		unknown("its persistence (INFO does not give it)")
	case save.Err == nil && save.Reply.field("save") == "":
		risk("nothing is saved to disk, so a restart ends every session: set appendonly yes")
	default:
		risk("there is no append-only file, so a crash loses the writes since the last snapshot, logouts included: set appendonly yes")
	}
	switch blind := fields["master_repl_offset"] == ""; {
	case blind && noWait:
		risk("%s", riskUnconfirmed)
	case blind:
		unknown("its replicas (INFO does not give them)")
	case len(fields.replicas()) == 0 && r.Topology != Standalone:
		risk("it has no replica, so nothing can take over from it: add one")
	}
	return nil
}

// skew returns the server's clock less ours, or nil.
func (n *node) skew(ctx context.Context) *time.Duration {
	before := clock.Now()
	reply, _ := n.askOne(ctx, "TIME")
	seconds, err := strconv.ParseInt(reply.at(0).Text, 10, 64)
	if err != nil {
		return nil
	}
	micros, _ := strconv.ParseInt(reply.at(1).Text, 10, 64)
	return new(time.Unix(seconds, micros*1000).Sub(before) - clock.Now().Sub(before)/2)
}
