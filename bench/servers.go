package main

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/alexedwards/scs/boltstore"
	"github.com/alexedwards/scs/goredisstore"
	"github.com/alexedwards/scs/mysqlstore"
	"github.com/alexedwards/scs/pgxstore"
	"github.com/alexedwards/scs/redisstore"
	"github.com/alexedwards/scs/sqlite3store"
	"github.com/alexedwards/scs/v2"
	"github.com/boj/redistore"
	"github.com/bradfitz/gomemcache/memcache"
	redigo "github.com/gomodule/redigo/redis"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"
	"go.etcd.io/bbolt"

	"github.com/sojourn/sojourn/internal/testserver"
)

// poolSize lets each of a peer's usual callers keep a connection.
const poolSize = 64

// site is a running server: how Sojourn reaches it, and the peers that can.
type site struct {
	ours  []route
	peers func(a *app, configure ...func(*scs.SessionManager)) []subject
	// away returns the same server at the end of a longer round trip. It is nil for a file.
	away func(time.Duration) site
}

// delayed returns a proxy for a server, which adds d to each round trip.
func delayed(r *rig, addr string, d time.Duration) *testserver.TCPProxy {
	p := testserver.Proxy(r, addr)
	p.SetDelay(d)
	return p
}

// reached returns a site that is made from a server's DSN and address.
func reached(r *rig, dsn, addr string, at func(dsn, addr string) site) site {
	near := at(dsn, addr)
	near.away = func(d time.Duration) site {
		far := delayed(r, addr, d).Addr
		return at(strings.Replace(dsn, addr, far, 1), far)
	}
	return near
}

type route struct{ client, dsn string }

// server starts a site.
type server struct {
	name        string
	start       func(*rig) site
	read, write float64 // the ratios aimed at, with 64 callers
}

var servers = []server{
	{"Valkey", func(r *rig) site { return standalone(r, testserver.RedisOptions{}) }, 10, 4},
	{"Redis", func(r *rig) site { return standalone(r, testserver.RedisOptions{Flavor: testserver.Redis8}) }, 10, 4},
	{"Sentinel", sentinel, 10, 4},
	{"Cluster", cluster, 5, 3},
	{"memcached", memcached, 7, 3.5},
	{"bbolt", bolt, 6, 10},
	{"PostgreSQL", postgres, 8, 6},
	{"MySQL", mysql, 4, 3},
	{"SQLite", sqlite, 4, 3},
}

func bothClients(dsn func(scheme string) string) []route {
	return []route{{"valkey-go", dsn("valkey")}, {"go-redis", dsn("redis")}}
}

func standalone(r *rig, opts testserver.RedisOptions) site {
	s := testserver.Redis(r, opts)
	var secure *tls.Config
	if s.Certs != nil {
		secure = s.Certs.ClientConfig()
		secure.ServerName = "localhost"
	}
	return reached(r, "", s.Addr, func(_, addr string) site {
		return redisSite(r, bothClients(func(scheme string) string { return strings.Replace(s.DSN(scheme), s.Addr, addr, 1) }), addr, secure)
	})
}

// sentinel points the peers straight at the primary, which is their best case.
func sentinel(r *rig) site {
	s := testserver.RedisSentinel(r, testserver.RedisOptions{})
	return redisSite(r, bothClients(s.DSN), s.Primary().Addr, nil)
}

func redigoPool(r *rig, addr string, secure *tls.Config) *redigo.Pool {
	pool := &redigo.Pool{MaxIdle: 1024, Dial: func() (redigo.Conn, error) {
		return redigo.Dial("tcp", addr, redigo.DialUseTLS(secure != nil), redigo.DialTLSConfig(secure))
	}}
	r.closes(pool.Close)
	return pool
}

func redisSite(r *rig, ours []route, addr string, secure *tls.Config) site {
	return site{ours: ours, peers: func(a *app, configure ...func(*scs.SessionManager)) []subject {
		client := redis.NewClient(&redis.Options{Addr: addr, TLSConfig: secure, PoolSize: poolSize})
		r.closes(client.Close)
		gorilla := must(redistore.NewRediStoreWithPool(redigoPool(r, addr, secure), make([]byte, 32)))
		gorilla.SetMaxLength(0)
		return []subject{
			onSCS("scs (redigo)", a, redisstore.New(redigoPool(r, addr, secure)), configure...),
			onSCS("scs (go-redis)", a, goredisstore.New(client), configure...),
			onGorilla("gorilla", a, gorilla),
			onFiber("Fiber", a, fiberStorage(r, addr, secure)),
		}
	}}
}

func fiberStorage(r *rig, addr string, secure *tls.Config) fiberValkey {
	c := must(valkey.NewClient(valkey.ClientOption{InitAddress: []string{addr}, TLSConfig: secure, DisableCache: true}))
	r.Cleanup(c.Close)
	return fiberValkey{c: c}
}

func cluster(r *rig) site {
	c := testserver.RedisCluster(r, testserver.RedisOptions{NoReplicas: true})
	at := func(addr string) site {
		return site{ours: bothClients(c.DSN), peers: func(a *app, configure ...func(*scs.SessionManager)) []subject {
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, PoolSize: poolSize})
			r.closes(client.Close)
			return []subject{onSCS("scs", a, scsCluster{client}, configure...), onFiber("Fiber", a, fiberStorage(r, addr, nil))}
		}}
	}
	near := at(c.Nodes()[0].Addr)
	near.away = func(d time.Duration) site {
		var proxies []*testserver.TCPProxy
		for _, node := range c.Nodes() {
			proxies = append(proxies, delayed(r, node.Addr, d))
		}
		c.Behind(proxies)
		return at(proxies[0].Addr)
	}
	return near
}

// scsSite is a server on which scs is the one peer.
func scsSite(dsn string, open func() scs.Store) site {
	open = sync.OnceValue(open)
	return site{ours: []route{{"", dsn}}, peers: func(a *app, configure ...func(*scs.SessionManager)) []subject {
		return []subject{onSCS("scs", a, open(), configure...)}
	}}
}

func memcached(r *rig) site {
	s := testserver.Memcached(r, testserver.MemcachedOptions{Args: []string{"-c", "4096", "-m", "4096"}})
	return reached(r, s.DSN(), s.Addr, func(dsn, addr string) site {
		return scsSite(dsn, func() scs.Store {
			c := memcache.New(addr)
			c.MaxIdleConns, c.Timeout = 1024, 5e9
			r.closes(c.Close)
			return scsMemcache{c}
		})
	})
}

func bolt(r *rig) site {
	dir := r.tempDir()
	return scsSite("bolt:"+filepath.Join(dir, "sojourn.db"), func() scs.Store {
		db := must(bbolt.Open(filepath.Join(dir, "scs.db"), 0o600, nil))
		r.closes(db.Close)
		return &copying{Store: boltstore.NewWithCleanupInterval(db, 0)}
	})
}

func postgres(r *rig) site {
	s := testserver.Postgres(r, testserver.SQLOptions{})
	return reached(r, s.DSN(), s.Addr, func(dsn, _ string) site {
		return scsSite(dsn, func() scs.Store {
			cfg := must(pgxpool.ParseConfig(dsn))
			cfg.MaxConns = poolSize
			pool := must(pgxpool.NewWithConfig(context.Background(), cfg))
			r.Cleanup(pool.Close)
			must(pool.Exec(context.Background(), `CREATE TABLE IF NOT EXISTS sessions (token TEXT PRIMARY KEY, data BYTEA NOT NULL, expiry TIMESTAMPTZ NOT NULL);
				CREATE INDEX IF NOT EXISTS sessions_expiry_idx ON sessions (expiry)`))
			return pgxstore.NewWithCleanupInterval(pool, 0)
		})
	})
}

func scsDatabase(r *rig, driver, dsn, columns string) *sql.DB {
	db := must(sql.Open(driver, dsn))
	r.closes(db.Close)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	must(db.Exec("CREATE TABLE sessions (" + columns + ")"))
	must(db.Exec("CREATE INDEX sessions_expiry_idx ON sessions (expiry)"))
	return db
}

func mysql(r *rig) site {
	s := testserver.MySQL(r, testserver.SQLOptions{})
	return scsSite(s.DSN(), func() scs.Store {
		dsn := fmt.Sprintf("%s:%s@tcp(%s)/%s?parseTime=true", s.User, s.Password, s.Addr, s.Database)
		db := scsDatabase(r, "mysql", dsn, "token CHAR(43) COLLATE utf8mb4_bin PRIMARY KEY, data MEDIUMBLOB NOT NULL, expiry TIMESTAMP(6) NOT NULL")
		return mysqlstore.NewWithCleanupInterval(db, 0)
	})
}

// sqlite gives scs the same driver, journal and durability as Sojourn's. Its
// writers take turns in the process, since SQLite's own lock makes them sleep.
func sqlite(r *rig) site {
	dir := r.tempDir()
	return scsSite("sqlite:"+filepath.Join(dir, "sojourn.db"), func() scs.Store {
		dsn := filepath.Join(dir, "scs.db") + "?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
		db := scsDatabase(r, "sqlite", dsn, "token TEXT PRIMARY KEY, data BLOB NOT NULL, expiry REAL NOT NULL")
		db.SetMaxOpenConns(4)
		return &oneWriter{Store: sqlite3store.NewWithCleanupInterval(db, 0)}
	})
}
