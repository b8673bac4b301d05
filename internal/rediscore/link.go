package rediscore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sojourn/sojourn/internal/pool"
	"github.com/sojourn/sojourn/internal/socket"
)

// source gives out the connections to one server.
type source interface {
	get(ctx context.Context) (*link, error)
	put(*link)
	Close() error
}

// link is a connection, with what is known of it.
type link struct {
	conn    Conn
	socket  *wire              // nil if the connection is lent
	entry   *pool.Entry[*link] // likewise
	broken  bool               // it must not be used again, nor its idle fellows
	primary time.Time          // when its server last said that it is a primary
	noRole  bool               // its server refuses ROLE
}

// reused reports whether it has lain idle, so that the server may have closed it.
func (l *link) reused() bool { return l.entry == nil || l.entry.Reused }

// prove checks that the connection is alive before a write goes out on it,
// since afterwards a failure would leave the write in doubt.
func (l *link) prove(ctx context.Context) error {
	if !l.reused() || l.entry != nil && socket.Trusted(l.socket.raw, time.Since(l.entry.Used)) {
		return nil
	}
	return l.do(ctx, []Cmd{command("PING")})
}

// do sends one pipeline, and then in full each script that the server lacks.
func (l *link) do(ctx context.Context, cmds []Cmd) error {
	if err := l.conn.Do(ctx, cmds); err != nil {
		// A caller who gives up costs this connection, but casts no doubt on others.
		l.broken = !errors.Is(err, context.Canceled)
		return err
	}
	var again []int
	for i := range cmds {
		switch err := cmds[i].Err; {
		case err == nil:
			if again != nil && cmds[i].Args[0] == "INFO" {
				again = append(again, i) // It must see the writes before it.
			}
		case replied(err, "READONLY", "NOAUTH"):
			l.broken = true // A new one may reach the new primary, or log in anew.
		case replied(err, "NOSCRIPT") && cmds[i].Args[0] == "EVALSHA" && scripts[cmds[i].Args[1]] != "":
			if i > 0 && cmds[i-1].Args[0] == "ASKING" {
				again = append(again, i-1)
			}
			again = append(again, i)
		}
	}
	if again == nil {
		return nil
	}
	full := make([]Cmd, len(again))
	for j, i := range again {
		if full[j].Args = cmds[i].Args; full[j].Args[0] == "EVALSHA" {
			full[j].Args = slices.Concat([]string{"EVAL", scripts[cmds[i].Args[1]]}, cmds[i].Args[2:])
		}
	}
	if err := l.do(ctx, full); err != nil {
		return err
	}
	for j, i := range again {
		cmds[i] = full[j]
	}
	return nil
}
