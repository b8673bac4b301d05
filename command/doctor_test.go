package command

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/backends/memory"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, testserver.RedisOptions{TLS: true, Args: []string{"--appendonly", "yes"}})
	dsn := server.DSN("valkey") + "&read_timeout=20&ttl=90"
	cli(t, exitOK, "doctor", dsn).has("Topology standalone", "TLS chain and host name verified", "Idle timeout 1m30s", "median", "No risks found")

	server.Do("CONFIG", "SET", "appendonly", "no", "save", "", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru")
	d := objects[diagnosis](cli(t, exitProblems, "doctor", dsn+"&verify_peer_name=0", "--json").has("allkeys-lru", "NOT verified"))[0]
	if len(d.Risks) < 2 || len(d.Nodes) != 1 || d.Nodes[0].Skew == nil || d.Latency.Min <= 0 || d.Latency.Max < d.Latency.Median {
		t.Errorf("got %+v", d)
	}
	if keys := server.Do("KEYS", "*").Strings(); len(keys) > 0 {
		t.Errorf("wrote %q", keys)
	}

	server.Kill()
	cli(t, exitFailed, "doctor", dsn).has("DSN valkeys://127.0.0.1", "Prefix session:").lacks("No risks")
}

// skewed is a server whose clock is off, and whose words are hostile.
type skewed struct {
	store.Store
	skew time.Duration
}

func (s skewed) Inspect(context.Context) (inspect.Report, error) {
	return inspect.Report{Backend: hostile, Nodes: []inspect.Node{{Addr: "n1", Version: hostile, Skew: &s.skew}}, Unknown: []string{hostile}}, nil
}

func init() {
	store.Register("skewed", func(_ context.Context, d *dsn.DSN, _ store.Config) (store.Store, error) {
		skew, err := time.ParseDuration(d.Text("by"))
		return skewed{memory.New(), skew}, err
	})
}

func TestDoctorFlagsClockSkew(t *testing.T) {
	cli(t, exitOK, "doctor", "skewed://?by=-1s").has("-1s", "would not tell")
	cli(t, exitProblems, "doctor", "skewed://?by=90s").has("n1 is 1m30s ahead")
	if d := objects[diagnosis](cli(t, exitProblems, "doctor", "skewed://?by=-3s", "--json"))[0]; !strings.Contains(d.Risks[0], "3s behind") {
		t.Errorf("got %q", d.Risks)
	}
}
