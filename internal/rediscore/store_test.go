package rediscore_test

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

var update = flag.Bool("update", false, "write testdata/format1.txt if it is missing")

// golden is what testdata/format1.txt holds, bar the versions.
var golden = []store.Record{
	{Key: "plain", Value: []byte("any\x00\xffbytes")},
	{Key: "empty", Expires: time.UnixMilli(253402300799000)},
	{Key: "due", Value: []byte("v"), Due: time.UnixMilli(1700000000123), Expires: time.UnixMilli(253402300799000)},
	{Key: "later", Value: []byte("v"), Due: time.UnixMilli(200000000000000)},
}

// dump returns the server's keys as commands, one to a line, with the random
// versions set to 1.
func dump(srv *testserver.RedisServer) (lines []string) {
	for _, key := range rawKeys("*", srv) {
		if srv.Do("TYPE", key).Text == "zset" {
			for pair := range slices.Chunk(srv.Do("ZRANGE", key, "0", "-1", "WITHSCORES").Strings(), 2) {
				score, _ := strconv.ParseFloat(pair[1], 64)
				lines = append(lines, fmt.Sprintf("%q %q \"%.0f\" %q\n", "ZADD", key, score, pair[0]))
			}
			continue
		}
		value := srv.Do("GET", key).Text
		lines = append(lines, fmt.Sprintf("%q %q %+q\n", "SET", key, value[:2]+"\x00\x00\x00\x00\x00\x00\x00\x01"+value[10:]))
	}
	slices.Sort(lines)
	return lines
}

func TestEitherClientReadsWhatTheOtherWroteAndTheFixture(t *testing.T) {
	t.Parallel()
	const path = "testdata/format1.txt"
	for _, flavor := range []testserver.Flavor{testserver.Valkey, testserver.Redis7, testserver.Redis8} {
		srv := testserver.Redis(t, options{Flavor: flavor})
		stores := openBoth(t, srv.DSN)
		readBack := func(s store.Store) {
			t.Helper()
			must(t, equal(fmt.Sprint(keysOf(t, s.Due(t.Context(), time.Now()))), "map[due:1]"))
			for _, want := range golden {
				got, err := s.Get(t.Context(), want.Key)
				if err != nil || !bytes.Equal(got.Value, want.Value) || !got.Due.Equal(want.Due) || !got.Expires.Equal(want.Expires) {
					t.Errorf("%v: got %+v, %v; want %+v", flavor, got, err, want)
				}
				must(t, s.Delete(t.Context(), got.Key, got.Version))
			}
			must(t, errOf(s.Purge(t.Context())))
			must(t, equal(fmt.Sprint(rawKeys("*", srv)), "[]"))
		}
		for i, writer := range stores {
			for _, r := range golden {
				create(t, writer, r)
			}
			written := strings.Join(dump(srv), "")
			if _, err := os.Stat(path); *update && err != nil {
				must(t, os.WriteFile(path, []byte(written), 0o644))
			}
			fixture, err := os.ReadFile(path)
			must(t, err)
			must(t, equal(written, string(fixture)))
			readBack(stores[1-i])

			for line := range strings.Lines(string(fixture)) {
				args := make([]string, 4)
				n, _ := fmt.Sscanf(line, "%q %q %q %q", &args[0], &args[1], &args[2], &args[3])
				srv.Do(args[:n]...)
			}
			srv.Do("ZADD", "session: due1:00", "5", "orphan 1700000000 token") // A dead writer's hold.
			readBack(writer)
		}
	}
}

func TestUnreadableValuesSpoilNothingElse(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv := testserver.Redis(t, options{})
		s, ctx := open(t, srv.DSN(scheme)), t.Context()
		version, noTime := "\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x00\x00"
		planted := map[string]error{"hash": store.ErrCorrupt}
		srv.Do("HSET", "session:hash", "field", "value")
		for i, value := range []string{
			"", "junk", strings.Repeat("junk", 9), "\xf5", "\xf5\x01" + version + noTime, "\xf5\x02" + version,
			"\xf5\x03" + version + noTime + "abc", "\xf5\x02\x00\x00" + noTime + noTime, "\xf5\x04", "\xf5\xff" + version + noTime,
		} {
			key := "bad" + strconv.Itoa(i)
			srv.Do("SET", "session:"+key, value)
			_, planted[key] = envelope.Decode(key, []byte(value)) // The script must agree with it.
		}
		keys, good := slices.Collect(maps.Keys(planted)), fill(t, s, 200, store.Record{})
		together(t, 2*len(good), func(i int) error {
			if i%2 == 0 {
				return increment(ctx, s, good[i/2].Key)
			}
			r := store.Record{Key: keys[i/2%len(keys)], Version: 1}
			for _, err := range []error{errOf(s.Get(ctx, r.Key)), errOf(s.Create(ctx, r)), errOf(s.Replace(ctx, r)), s.Delete(ctx, r.Key, 1)} {
				if !errors.Is(err, planted[r.Key]) {
					return fmt.Errorf("%s: got %w, want %w", r.Key, err, planted[r.Key])
				}
			}
			return nil
		})
		seen := 0
		for r, err := range s.Scan(ctx, "") {
			seen++
			is(t, err, planted[r.Key])
		}
		must(t, equal(seen, len(good)+len(planted)))
		for key, kind := range planted {
			err := s.Delete(ctx, key, 0)
			if kept := srv.Do("EXISTS", "session:"+key).Int == 1; kept != errors.Is(kind, store.ErrFormat) || kept != (err != nil) {
				t.Errorf("Delete of %s (%v): %v, and kept is %t", key, kind, err, kept)
			}
		}
	})
}

func TestExpiryIsByOurClock(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv := testserver.Redis(t, options{})
		s, ctx := open(t, srv.DSN(scheme)), t.Context()
		// As written by a process whose clock is behind ours.
		plant := func() {
			r := store.Record{Version: 1, Expires: time.Now().Add(-time.Second)}
			srv.Do("SET", "session:k", string(envelope.Append(nil, r)), "EX", "3600")
		}
		for name, find := range map[string]func() error{
			"Get":     func() error { return errOf(s.Get(ctx, "k")) },
			"Replace": func() error { return errOf(s.Replace(ctx, store.Record{Key: "k", Version: 1})) },
			"Delete":  func() error { return s.Delete(ctx, "k", 2) },
			"Scan":    func() error { return cmp.Or(equal(len(keysOf(t, s.Scan(ctx, ""))), 0), store.ErrNotFound) },
		} {
			plant()
			is(t, find(), store.ErrNotFound)
			if srv.Do("EXISTS", "session:k").Int != 0 {
				t.Errorf("%s left the record for a slower clock to revive", name)
			}
		}
		plant()
		r := create(t, s, store.Record{Key: "k", Expires: time.Now().Add(time.Hour)})
		if late := srv.Do("PEXPIRETIME", "session:k").Int - int(r.Expires.UnixMilli()); late < 0 || late > int(slack.Milliseconds()) {
			t.Errorf("the server's expiry is %d ms after the record's", late)
		}
	})
}

func TestWaitingCallsShareACommand(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv, proxy, dsn := proxied(t, scheme)
		s := open(t, dsn)
		proxy.SetDelay(20 * time.Millisecond)
		records := fill(t, s, 256, store.Record{})
		together(t, len(records), func(i int) error { return errOf(s.Get(t.Context(), records[i].Key)) })
		if reads, writes := calls("mget", srv)+calls("get", srv), calls("evalsha", srv); reads > 128 || writes > 128 {
			t.Errorf("256 reads took %d commands, and 256 writes %d", reads, writes)
		}
	})
}

func TestOddPrefixesStayInTheirNamespaces(t *testing.T) {
	t.Parallel()
	c := testserver.RedisCluster(t, options{NoReplicas: true, FailAfter: steady})
	for _, key := range []string{"ab:k1", "a:k1", "other"} {
		must(t, errOf(onOwner(c.Nodes(), "SET", key, "theirs")))
	}
	for i, prefix := range []string{"a*:", "a?:", "[a]:", `\a:`, "{tag}:", "open{", "{}", "two words:"} {
		// One address that turns out to be a cluster's.
		exercise(t, open(t, c.Nodes()[0].DSN(schemes[i%2]), store.WithDefaultPrefix(prefix)))
	}
	must(t, equal(fmt.Sprint(slices.Sorted(slices.Values(rawKeys("*", c.Nodes()...)))), "[a:k1 ab:k1 other]"))
}

func TestMemoryLimit(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv := testserver.Redis(t, options{})
		s, ctx := open(t, srv.DSN(scheme)), t.Context()
		r := create(t, s, store.Record{Key: "k", Due: time.Now()})
		must(t, errOf(s.Replace(ctx, store.Record{Key: "undue", Version: create(t, s, store.Record{Key: "undue", Due: time.Now()}).Version})))
		srv.Do("CONFIG", "SET", "maxmemory", "1")
		says(t, errOf(s.Create(ctx, store.Record{Key: "new"})), "OOM")
		says(t, errOf(s.Replace(ctx, store.Record{Key: "k", Version: r.Version, Value: make([]byte, 1000)})), "OOM")
		must(t, errOf(s.Get(ctx, "k")))
		must(t, s.Delete(ctx, "k", r.Version))
		is(t, s.Delete(ctx, "k", 0), store.ErrNotFound)
		must(t, errOf(s.Purge(ctx)))
		must(t, equal(fmt.Sprint(rawKeys("*", srv)), "[session:undue]"))
	})
}

func TestInspect(t *testing.T) {
	t.Parallel()
	srv := testserver.Redis(t, options{TLS: true, Args: []string{"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru", "--save", ""}})
	set := testserver.RedisSentinel(t, options{Flavor: testserver.Redis7, FailAfter: steady, Args: []string{"--appendonly", "yes"}})
	c := testserver.RedisCluster(t, options{Flavor: testserver.Redis8, NoReplicas: true, FailAfter: steady})
	for _, scheme := range schemes {
		for dsn, want := range map[string][]string{
			srv.DSN(scheme): {"standalone", "1 nodes", "valkey 9", "chain and host name verified", "allkeys-lru", "nothing is saved"},
			set.DSN(scheme): {"sentinel", "5 nodes", "redis 7", "replica", "Risks:[]", "TLS:off"},
			c.DSN(scheme):   {"cluster", "3 nodes", "redis 8", "no replica", "no append-only file"},
		} {
			report, err := inspect.Of(t.Context(), open(t, dsn))
			must(t, err)
			says(t, fmt.Errorf("%d nodes: %+v", len(report.Nodes), report), want...)
			if skew := report.Nodes[0].Skew; skew == nil || skew.Abs() > slack || len(report.Unknown) > 0 {
				t.Errorf("got %+v", report)
			}
		}
	}
}
