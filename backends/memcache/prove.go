package memcache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

var errSeveralServers = errors.New("this name leads to several servers, so a logout through one would not be seen through another: " +
	"list the servers, as in memcache://HOST1,HOST2")

// prove creates, replaces and deletes a record, and looks for it by each way to the server.
// A server that is full, or slow just now, passes.
func (s *server) prove(ctx context.Context, d dialer) error {
	// No record's key is outside ASCII, so a listing passes over it.
	r := store.Record{Key: "§" + rand.Text(), Version: 1, Expires: clock.Now().Add(time.Minute)}
	put := func(i intent) error {
		return s.do(ctx, write{intent: i, key: r.Key, version: r.Version, data: envelope.Append(nil, r), exptime: exptime(r.Expires)})
	}
	err := put(create)
	if err == nil {
		if !s.foundEverywhere(ctx, d, r.Key) {
			return errSeveralServers
		}
		err = put(replace)
	}
	if err == nil {
		err = put(remove)
	}
	if errors.As(err, new(replyError)) {
		return fmt.Errorf("sessions cannot be saved and ended here: %w; it must take add, cas and md", err)
	}
	return nil
}

// foundEverywhere looks for a key on a few new connections, which a balancer would spread,
// and on one to each address of the server's name. One that cannot be made shows nothing.
func (s *server) foundEverywhere(ctx context.Context, d dialer, key string) bool {
	const tries = 4
	ways := slices.Repeat([]dialer{d}, tries)
	if host, port, err := net.SplitHostPort(d.addr); err == nil {
		ips, _ := net.DefaultResolver.LookupHost(ctx, host)
		for _, ip := range ips {
			way := d
			way.dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
				return d.dial(ctx, network, net.JoinHostPort(ip, port))
			}
			ways = append(ways, way)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	missed := make(chan bool)
	for _, way := range ways {
		go func() {
			var reply string
			if c, err := way.connect(ctx); err == nil {
				_, _ = c.during(ctx, func(c *conn) (err error) {
					reply, err = c.ask("mg ", s.prefix, key)
					return err
				})
				c.discard()
			}
			missed <- strings.HasPrefix(reply, "EN")
		}()
	}
	found := true
	for range ways {
		found = !<-missed && found
	}
	return found
}
