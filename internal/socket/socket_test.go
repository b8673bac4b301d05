package socket

import (
	"context"
	"errors"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/sojourn/sojourn/internal/detach"
)

func pair(t *testing.T) (client, server net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if client, err = net.Dial("tcp", l.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if server, err = l.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func read(ctx context.Context, g *Guard) (bool, error) {
	g.Begin(ctx)
	_, err := g.conn.Read(make([]byte, 1))
	return g.End(ctx, err)
}

func TestGuardEndsAReadWithItsContext(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	time.AfterFunc(10*time.Millisecond, cancel)
	limit := detach.Limit{Duration: 10 * time.Millisecond}
	for want, ctx := range map[error]context.Context{context.Canceled: cancelled, context.DeadlineExceeded: limit.Shared()} {
		client, _ := pair(t)
		if interrupted, err := read(ctx, NewGuard(client)); !interrupted || !errors.Is(err, want) {
			t.Errorf("interrupted %v with %v, want %v", interrupted, err, want)
		}
	}
}

func TestGuardForgetsTheLastDeadline(t *testing.T) {
	client, server := pair(t)
	g, limit := NewGuard(client), detach.Limit{Duration: time.Millisecond}
	first := limit.Shared()
	g.Begin(first)
	_, _ = g.End(first, nil)
	<-first.Done()
	if _, err := server.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
	if interrupted, err := read(t.Context(), g); interrupted || err != nil {
		t.Errorf("interrupted %v with %v", interrupted, err)
	}
}

func TestQuietSeesAClose(t *testing.T) {
	client, server := pair(t)
	if runtime.GOOS == "windows" {
		t.Skip("this system cannot tell")
	}
	if !Trusted(client, 0) || Trusted(client, TrustIdle) {
		t.Fatal("a quiet connection must be trusted, until it has idled")
	}
	server.Close()
	for deadline := time.Now().Add(10 * time.Second); Trusted(client, 0); {
		if time.Now().After(deadline) {
			t.Fatal("a closed connection stays quiet")
		}
		time.Sleep(time.Millisecond)
	}
}
