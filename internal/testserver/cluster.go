package testserver

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const slotCount = 16384

// A Cluster is a Valkey or Redis cluster.
type Cluster struct {
	Certs *Certs // nil without TLS

	t    T
	opts RedisOptions

	mu    sync.Mutex
	nodes []*RedisServer
}

// RedisCluster starts three primaries with a replica each, unless opts say
// otherwise. It returns once every node knows the whole layout and the
// replicas are in step.
func RedisCluster(t T, opts RedisOptions) *Cluster {
	t.Helper()
	opts = opts.withDefaults(t)
	c := &Cluster{Certs: opts.Certs, t: t, opts: opts}
	// These keys hash to the first, second and last third of the slots.
	keys := []string{"testserver{b}", "testserver{c}", "testserver{a}"}
	shards := len(keys)
	for i := range shards * (1 + opts.Replicas) {
		node := c.startNode()
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < shards {
			node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slotCount/shards), strconv.Itoa((i+1)*slotCount/shards-1))
		}
	}
	c.gossip()
	if opts.Replicas > 0 {
		for i, replica := range c.nodes[shards:] {
			replica.Do("CLUSTER", "REPLICATE", c.nodes[i%shards].id())
		}
		for i, key := range keys {
			c.nodes[i].awaitReplicas(opts.Replicas, key)
		}
		c.gossip()
	}
	c.awaitLayout()
	return c
}

func (c *Cluster) startNode() *RedisServer {
	c.t.Helper()
	node := startRedis(c.t, c.opts, func(s *RedisServer) []string {
		s.busPort = FreePort(c.t)
		return []string{
			"cluster-enabled yes",
			"cluster-port " + s.busPort,
			"cluster-announce-ip " + loopback,
			fmt.Sprint("cluster-node-timeout ", c.opts.FailAfter.Milliseconds()),
			"cluster-replica-validity-factor 0",  // however far it lags, a replica takes over
			"cluster-allow-replica-migration no", // and nodes keep the role that the test gave them
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, node)
	return node
}

func (s *RedisServer) id() string { return s.Do("CLUSTER", "MYID").Text }

// gossip has every pair of nodes exchange their state now. Left to their own
// pings they take seconds.
func (c *Cluster) gossip() {
	c.t.Helper()
	nodes, known := c.running(), strconv.Itoa(len(c.Nodes()))
	for i, node := range nodes {
		for _, peer := range nodes[:i] {
			node.Do("CLUSTER", "MEET", loopback, peer.port, peer.busPort)
		}
	}
	for _, node := range nodes {
		await(c.t, "the cluster's nodes to meet", func() error {
			reply, err := node.Try("CLUSTER", "NODES")
			if err == nil && strings.Contains(reply.Text, "handshake") {
				return fmt.Errorf("%s is still shaking hands:\n%s", node.Addr, reply.Text)
			}
			return node.expect("cluster_known_nodes", known, "CLUSTER", "INFO")
		})
	}
}

// awaitLayout waits until every running node serves, and shows clients each replica.
func (c *Cluster) awaitLayout() {
	c.t.Helper()
	want := 0
	for _, primary := range c.Primaries() {
		want += len(c.ReplicasOf(primary))
	}
	for _, node := range c.running() {
		await(c.t, "the cluster to agree", func() error {
			slots, err := node.Try("CLUSTER", "SLOTS")
			if err != nil {
				return err
			}
			replicas := map[int]bool{}
			for _, slotRange := range slots.Array { // first, last, primary, replicas
				for _, replica := range slotRange.Array[3:] {
					replicas[replica.Array[1].Int] = true
				}
			}
			if len(replicas) < want {
				return fmt.Errorf("%s announces %d of %d replicas", node.Addr, len(replicas), want)
			}
			return node.expect("cluster_state", "ok", "CLUSTER", "INFO")
		})
	}
}

// DSN returns the cluster's DSN, with the first three nodes as seeds. scheme is
// "redis" or "valkey".
func (c *Cluster) DSN(scheme string) string {
	o := c.opts
	return FormatDSN(o.scheme(scheme, "+cluster"), o.User, o.Password, addrs(c.Nodes()[:3]), "", tlsQuery(o.Certs, o.ClientCerts))
}

// Behind has the nodes send clients to proxies, one for each of [Cluster.Nodes], or with
// nil to themselves again.
func (c *Cluster) Behind(proxies []*TCPProxy) {
	c.t.Helper()
	var entries []string
	for i, node := range c.Nodes() {
		port := node.port
		if proxies != nil {
			port = strings.TrimPrefix(proxies[i].Addr, loopback+":")
		}
		node.Do("CONFIG", "SET", "cluster-announce-port", port)
		entries = append(entries, ":"+port+"@"+node.busPort)
	}
	for _, node := range c.Nodes() {
		Eventually(c.t, "the cluster to learn its ports", func() bool {
			known := node.Do("CLUSTER", "NODES").Text
			return !slices.ContainsFunc(entries, func(entry string) bool { return !strings.Contains(known, entry) })
		})
	}
}

// Nodes returns every node, whatever its state, in the order they were started.
func (c *Cluster) Nodes() []*RedisServer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

func (c *Cluster) running() []*RedisServer {
	return slices.DeleteFunc(c.Nodes(), func(s *RedisServer) bool { return !s.answering() })
}

// Primaries returns the nodes that are primaries now, bar those down or frozen.
func (c *Cluster) Primaries() []*RedisServer {
	return slices.DeleteFunc(c.Nodes(), func(s *RedisServer) bool { return !s.isPrimary() })
}

// ReplicasOf returns the running nodes that follow primary.
func (c *Cluster) ReplicasOf(primary *RedisServer) []*RedisServer {
	return primary.replicasAmong(c.Nodes())
}

// AddNode adds a primary with no slots and no replica.
func (c *Cluster) AddNode() *RedisServer {
	c.t.Helper()
	node := c.startNode()
	c.gossip()
	c.awaitLayout()
	return node
}

// MoveSlots moves the n lowest slots of one primary to another, one at a time
// and with their keys, as a live reshard does: clients meet ASK and MOVED.
func (c *Cluster) MoveSlots(n int, from, to *RedisServer) {
	c.t.Helper()
	fromID, toID := from.id(), to.id()
	var slots []int
	for _, slotRange := range from.Do("CLUSTER", "SLOTS").Array {
		if slotRange.Array[2].Array[2].Text == fromID {
			for slot := slotRange.Array[0].Int; slot <= slotRange.Array[1].Int; slot++ {
				slots = append(slots, slot)
			}
		}
	}
	if len(slots) < n {
		c.t.Fatalf("testserver: cannot move %d slots: %s has %d", n, from.Addr, len(slots))
	}
	slices.Sort(slots)

	source, err := from.dial()
	must(c.t, err)
	defer source.Close()
	target, err := to.dial()
	must(c.t, err)
	defer target.Close()
	do := func(conn *respConn, args ...string) Reply {
		reply, err := conn.do(args...)
		if err != nil {
			c.t.Fatalf("testserver: moving slots: %q on %s: %v", args, conn.RemoteAddr(), err)
		}
		return reply
	}
	migrate := []string{"MIGRATE", loopback, to.port, "", "0", "60000", "AUTH2", adminUser, adminPassword, "KEYS"}
	for _, number := range slots[:n] {
		slot := strconv.Itoa(number)
		do(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
		do(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
		for {
			keys := do(source, "CLUSTER", "GETKEYSINSLOT", slot, "100").Strings()
			if len(keys) == 0 {
				break
			}
			do(source, slices.Concat(migrate, keys)...)
		}
		do(target, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		do(source, "CLUSTER", "SETSLOT", slot, "NODE", toID)
	}
}
