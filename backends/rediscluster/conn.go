package rediscluster

import (
	"context"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sojourn/sojourn/internal/rediscore"
)

const bufferSize = 64 << 10

// plainOptions are for a client of one connection that does nothing unasked.
func plainOptions() *redis.Options {
	return &redis.Options{
		Protocol:                 2,
		PoolSize:                 1,
		PipelinePoolSize:         -1,
		MaxRetries:               -1,
		DialerRetries:            1,
		ConnMaxIdleTime:          -1,
		DisableIdentity:          true,
		ReadBufferSize:           bufferSize,
		WriteBufferSize:          bufferSize,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// attach makes a client for one socket. Its dial cannot fail, which go-redis
// would report on stderr.
func attach(ctx context.Context, socket net.Conn, login rediscore.Login) (rediscore.Conn, error) {
	opt := plainOptions()
	opt.Dialer = func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	opt.ReadTimeout, opt.WriteTimeout = -2, -2 // No deadlines.
	c := own(opt)
	// Logging in by AUTH, not HELLO, tells a password that the server ignores.
	var err error
	switch {
	case login.User != "":
		err = c.conn.AuthACL(ctx, login.User, login.Password).Err()
	case login.Password != "":
		err = c.conn.Auth(ctx, login.Password).Err()
	default:
		// A server that cannot save its snapshot refuses PING, and still serves reads.
		if err = c.conn.Ping(ctx).Err(); redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "MISCONF") {
			err = nil
		}
	}
	if err == nil && login.DB != 0 {
		err = c.conn.Select(ctx, login.DB).Err()
	}
	if err != nil {
		c.Close()
		return nil, convertError(err)
	}
	return c, nil
}

// conn is one connection.
type conn struct {
	conn   *redis.Conn
	client *redis.Client // if it is ours to close
	failed func()        // if not nil, is told of a failure
}

func own(opt *redis.Options) *conn {
	client := redis.NewClient(opt)
	return &conn{conn: client.Conn(), client: client}
}

func (c *conn) Close() {
	_ = c.conn.Close()
	if c.client != nil {
		_ = c.client.Close()
	}
}

// once is a command that go-redis does not send again when its reply is lost.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (c *conn) Do(ctx context.Context, cmds []rediscore.Cmd) error {
	count := 0
	for i := range cmds {
		count += len(cmds[i].Args)
	}
	args := make([]any, 0, count)
	build := func(cmd *rediscore.Cmd) once {
		args = append(args[len(args):], cmd.Args[0])
		for i := range cmd.Args[1:] {
			args = append(args, &cmd.Args[1+i]) // A pointer needs no allocation.
		}
		return once{redis.NewCmd(ctx, args...)}
	}
	// The application's client could answer a single command from its cache.
	if len(cmds) == 1 && c.client != nil {
		sent := build(&cmds[0])
		_ = c.conn.Process(ctx, sent)
		return c.answer(&cmds[0], sent)
	}
	pipe := c.conn.Pipeline()
	for i := range cmds {
		_ = pipe.Process(ctx, build(&cmds[i]))
	}
	sent, err := pipe.Exec(ctx)
	if _, replied := errors.AsType[redis.Error](err); err != nil && !replied {
		return c.fail(err)
	}
	for i := range cmds {
		if err := c.answer(&cmds[i], sent[i].(once)); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) answer(cmd *rediscore.Cmd, sent once) error {
	value, err := sent.Result()
	cmd.Reply, cmd.Err = convert(value), nil
	if err == nil || errors.Is(err, redis.Nil) {
		return nil
	}
	if reply, ok := errors.AsType[rediscore.Error](convertError(err)); ok {
		cmd.Err = reply
		return nil
	}
	return c.fail(err)
}

func (c *conn) fail(err error) error {
	if c.failed != nil {
		c.failed()
	}
	return err
}

func convertError(err error) error {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return rediscore.Error(reply.Error())
	}
	return err
}

func convert(value any) (r rediscore.Reply) {
	switch v := value.(type) {
	case nil:
		r.Null = true
	case string:
		r.Text = v
	case int64:
		r.Int = v
	case []any:
		r.List = make([]rediscore.Reply, len(v))
		for i := range v {
			r.List[i] = convert(v[i])
		}
	case map[any]any:
		for key, value := range v {
			r.List = append(r.List, convert(key), convert(value))
		}
	}
	return r
}
