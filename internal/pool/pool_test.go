package pool

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sojourn/sojourn/store/dsn"
)

// server hands out numbered connections.
type server struct {
	connectTime time.Duration
	down        atomic.Bool
	made, open  atomic.Int64
}

var errDown = errors.New("refused")

func (s *server) connect(ctx context.Context) (int64, error) {
	select {
	case <-time.After(s.connectTime):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if s.down.Load() {
		return 0, errDown
	}
	s.open.Add(1)
	return s.made.Add(1), nil
}

func inBubble(t *testing.T, connectTime time.Duration, test func(*testing.T, *server, *Pool[int64])) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{connectTime: connectTime}
		limits, _ := LimitsOf(&dsn.DSN{Timeout: time.Hour}, 4)
		p := New(limits, s.connect, func(int64) { s.open.Add(-1) })
		test(t, s, p)
		if _ = p.Close(); s.open.Load() != 0 {
			t.Errorf("%d connections outlived Close", s.open.Load())
		}
	})
}

// use makes a call that waits for as long as the default read_timeout.
func use(p *Pool[int64]) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dsn.DefaultReadTimeout)
	defer cancel()
	e, err := p.Get(ctx)
	if err != nil {
		return 0, err
	}
	defer p.Put(e)
	return e.Conn, nil
}

func TestADialOutlivesItsCaller(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Minute} {
		inBubble(t, 2*time.Second, func(t *testing.T, _ *server, p *Pool[int64]) {
			if _, err := use(p); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the first call: %v", err)
			}
			time.Sleep(pause)
			if conn, err := use(p); conn != 1 {
				t.Errorf("a call %v later got connection %d, %v", pause, conn, err)
			}
		})
	}
}

func TestIdleConnectionsCloseButOne(t *testing.T) {
	inBubble(t, 0, func(t *testing.T, s *server, p *Pool[int64]) {
		if err := p.Fill(t.Context(), 4); err != nil {
			t.Fatal(err)
		}
		time.Sleep(p.limits.MaxIdleTime - time.Second)
		early := s.open.Load()
		if time.Sleep(time.Hour); early != 4 || s.open.Load() != 1 {
			t.Errorf("%d were open before max_idle_time, and %d after", early, s.open.Load())
		}
	})
}

func TestAnOldConnectionServesUntilTheNextIsMade(t *testing.T) {
	inBubble(t, 2*time.Second, func(t *testing.T, s *server, p *Pool[int64]) {
		if err := p.Fill(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
		serve := func(d time.Duration) (conn int64) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
				var err error
				if conn, err = use(p); err != nil {
					t.Fatal(err)
				}
			}
			return conn
		}
		if conn := serve(p.limits.MaxLifetime + time.Minute); conn != 2 || s.open.Load() != 1 {
			t.Errorf("past its age, calls use connection %d, of %d open", conn, s.open.Load())
		}
		s.down.Store(true)
		if conn := serve(time.Hour); conn != 2 {
			t.Errorf("while none can be made, calls use connection %d", conn)
		}
	})
}

func TestEveryWaiterHearsOfAFailure(t *testing.T) {
	inBubble(t, time.Millisecond, func(t *testing.T, s *server, p *Pool[int64]) {
		s.down.Store(true)
		errs := make(chan error)
		for range 20 {
			go func() { _, err := use(p); errs <- err }()
		}
		for range 20 {
			if err := <-errs; !errors.Is(err, errDown) {
				t.Error(err)
			}
		}
	})
}

func TestDialsDoNotPileUp(t *testing.T) {
	inBubble(t, time.Minute, func(t *testing.T, s *server, p *Pool[int64]) {
		for range 10 {
			_, _ = use(p)
		}
		if time.Sleep(time.Minute); s.made.Load() != 1 {
			t.Errorf("%d dials outlived their callers", s.made.Load())
		}
	})
}

func TestOneNewConnectionRetiresOneOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{connectTime: time.Second}
		d := NewDialer(Limits{MaxIdleTime: time.Hour, MaxLifetime: time.Minute}, s.connect, func(int64) {})
		defer d.Close()
		var old Entry[int64]
		early := d.Replaceable(&old)
		time.Sleep(2 * time.Second)
		if first, second := d.Replaceable(&old), d.Replaceable(&old); early || !first || second {
			t.Errorf("replaceable before the dial: %t; after it: %t, and then %t", early, first, second)
		}
	})
}
