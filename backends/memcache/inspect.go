package memcache

import (
	"context"
	"strconv"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/inspect"
)

// Inspect implements inspect.Inspector.
func (n *namespace) Inspect(ctx context.Context) (inspect.Report, error) {
	r := inspect.Report{
		Backend:  "memcache (text protocol)",
		Topology: "standalone",
		Prefix:   n.prefix,
		TLS:      n.tls,
		Risks:    []string{"memcached keeps nothing on disk, so a restart ends its sessions: use another backend if they must last"},
	}
	if len(n.servers) > 1 {
		r.Topology = "sharded"
	}
	if err := n.gate.Check(ctx, nil); err != nil {
		return r, err
	}
	for _, s := range n.servers {
		var stats, settings map[string]string
		err := s.call(ctx, func(c *conn) (err error) {
			if stats, err = c.stats("stats"); err == nil {
				settings, err = c.stats("stats settings")
			}
			return err
		})
		if err != nil {
			return r, err
		}
		describe(&r, s.pool.addr, stats, settings)
	}
	return r, nil
}

func describe(r *inspect.Report, addr string, stats, settings map[string]string) {
	node := inspect.Node{Addr: addr, Version: stats["version"]}
	if seconds, err := strconv.ParseInt(stats["time"], 10, 64); err == nil {
		node.Skew = new(time.Duration(seconds-clock.Now().Unix()) * time.Second)
	} else {
		r.Unknown = append(r.Unknown, addr+": its version, clock and evictions")
	}
	r.Nodes = append(r.Nodes, node)
	if settings == nil {
		r.Unknown = append(r.Unknown, addr+": its settings")
	}

	risk := func(found bool, text string) {
		if found {
			r.Risks = append(r.Risks, addr+" "+text)
		}
	}
	evicted := stats["evictions"] != "" && stats["evictions"] != "0"
	itemSize, err := strconv.Atoi(settings["item_size_max"])
	risk(evicted, "has evicted "+stats["evictions"]+" items before their time: raise its memory limit (-m)")
	risk(!evicted && settings["evictions"] == "on", "evicts sessions when it is full: leave room (-m), or have it refuse writes instead (-M)")
	risk(err == nil && itemSize < maxItemSize+1024, "refuses the largest sessions: raise its item size (-I) to 1m")
	risk(settings["dump_enabled"] == "no" || settings["lru_crawler"] == "no",
		"does not list its keys, so listing sessions and delivering their ends fail: start it without -X and no_lru_crawler")
}
