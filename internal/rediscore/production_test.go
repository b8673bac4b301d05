package rediscore_test

import (
	"cmp"
	"context"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn/conformance"
	"github.com/sojourn/sojourn/internal/priority"
	"github.com/sojourn/sojourn/internal/testserver"
	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
)

func TestAFullServerRefusesOnlyGrowth(t *testing.T) {
	t.Parallel()
	for _, flavor := range []testserver.Flavor{testserver.Valkey, testserver.Redis7} {
		opts := options{Flavor: flavor, FailAfter: steady}
		srv, c := testserver.Redis(t, opts), testserver.RedisCluster(t, opts)
		limit := func(size string) {
			for _, node := range append(c.Primaries(), srv) {
				node.Do("CONFIG", "SET", "maxmemory", size)
			}
		}
		for _, dsn := range []string{srv.DSN("valkey"), c.DSN("redis")} {
			ctx, later := t.Context(), time.Now().Add(time.Hour)
			records := fill(t, open(t, dsn), 32, store.Record{Value: make([]byte, 1000), Due: later})
			limit("1")
			s := open(t, dsn)
			together(t, len(records), func(i int) error {
				r, err := s.Get(ctx, records[i].Key)
				must(t, err)
				grown := r
				grown.Value, grown.Due = make([]byte, 1001), time.Now()
				says(t, errOf(s.Replace(ctx, grown)), "OOM")
				says(t, errOf(s.Create(ctx, store.Record{Key: "new" + r.Key, Due: later})), "OOM")
				r.Value = make([]byte, 1100) // as a touch may
				r.Version, err = s.Replace(priority.Upkeep(ctx), r)
				must(t, err)
				r.Due = time.Now() // as an end for listeners does
				return errOf(s.Replace(store.Confirm(ctx), r))
			})
			must(t, equal(len(keysOf(t, s.Due(ctx, time.Now()))), len(records)))
			together(t, len(records), func(i int) error { return s.Delete(ctx, records[i].Key, 0) })
			is(t, s.Delete(ctx, records[0].Key, 0), store.ErrNotFound)
			must(t, errOf(s.Purge(ctx)))
			must(t, equal(len(rawKeys("session:*", append(c.Primaries(), srv)...)), 0))
			limit("0")
		}
	}
}

func TestReadsGoOnWhileASnapshotFails(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv, proxy, dsn := proxied(t, scheme)
		s := open(t, dsn)
		create(t, s, store.Record{Key: "k"})
		must(t, os.Mkdir(filepath.Join(srv.Do("CONFIG", "GET", "dir").Field("dir"), "dump.rdb"), 0o700))
		srv.Do("BGSAVE")
		eventually(t, func() error { return equal(strings.Contains(srv.Do("INFO").Text, "rdb_last_bgsave_status:err"), true) })
		proxy.CutAll()
		must(t, errOf(s.Get(t.Context(), "k")))
		says(t, errOf(s.Create(t.Context(), store.Record{Key: "new"})), "MISCONF")
		must(t, errOf(open(t, dsn).Get(t.Context(), "k")))
	})
}

func TestOpenProvesTheAccount(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv := testserver.Redis(t, options{User: "app", Password: "secret"})
		for _, name := range []string{"eval", "evalsha", "getrange", "set", "del", "zadd", "zrem", "zscore", "zrangebyscore"} {
			srv.Do("ACL", "SETUSER", "app", "+@all", "-"+name)
			_ = refusal(t, srv.DSN(scheme), "cannot be saved and ended", strings.ToUpper(name))
			changes := srv.Do("INFO", "persistence").Field("rdb_changes_since_last_save")
			open(t, srv.DSN(scheme), store.MustExist())
			must(t, equal(srv.Do("INFO", "persistence").Field("rdb_changes_since_last_save"), changes))
		}
		srv.Do("ACL", "SETUSER", "app", "+@all", "-mget")
		mix(t, open(t, srv.DSN(scheme)))
	})
}

func TestAProxyThatRoutesByTheFirstKey(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		shards := []string{testserver.Redis(t, options{}).Addr, testserver.Redis(t, options{}).Addr}
		s := open(t, scheme+"://"+sharding(t, shards, func(args []string) int {
			key := args[min(1, len(args)-1)]
			if strings.HasPrefix(args[0], "EVAL") {
				key = args[3]
			}
			return int(crc32.ChecksumIEEE([]byte(key)) % 2)
		}))
		fill(t, s, 200, store.Record{})
		together(t, 200, func(i int) error { return errOf(s.Get(t.Context(), "k"+strconv.Itoa(i))) })
		listed := 0
		for _, err := range s.Scan(t.Context(), "") {
			listed++
			says(t, err, "several servers")
		}
		must(t, equal(listed, 1))
	})
}

func TestServersThatCannotKeepThePromises(t *testing.T) {
	eachClient(t, func(t *testing.T, scheme string) {
		srv := testserver.Redis(t, options{})
		_ = refusal(t, scheme+"://"+testserver.Twemproxy(t, srv).Addr, "twemproxy", "the server itself")
		for info, want := range map[string]string{"redis_version:5.0.14": "Redis 6", "redis_version:7.4.3\ngarnet_version:1.0.86": "Garnet"} {
			_ = refusal(t, scheme+"://"+rewriting(t, srv.Addr, func(args []string) string {
				if args[0] == "INFO" {
					return info
				}
				return ""
			}), want)
		}
	})
}

func TestKvrocks(t *testing.T) {
	t.Parallel()
	primary := testserver.Kvrocks(t, nil)
	replica := testserver.Kvrocks(t, primary)
	dsn := "valkey://" + primary.Addr
	s := open(t, dsn)
	eventually(t, func() error {
		report, err := inspect.Of(t.Context(), s)
		return cmp.Or(err, equal(len(report.Nodes), 2))
	})
	conformance.Run(t, conformance.DSN(with(dsn, patient)))

	create(t, s, store.Record{Key: "k"})
	replica.Freeze()
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		outage(t, s.Delete(ctx, "k", 0))
		cancel()
	}
	replica.Thaw()
	is(t, s.Delete(t.Context(), "k", 0), store.ErrNotFound)
}
