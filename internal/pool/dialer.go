package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sojourn/sojourn/internal/panics"
	"github.com/sojourn/sojourn/store"
)

// Dialer makes connections on goroutines of its own. A connect may take longer than any
// one call can wait, so a dial outlives its caller, and its connection goes to whoever
// asks next. Only one does at a time, so that none pile up on a server that is frozen.
type Dialer[C any] struct {
	connect func(context.Context) (C, error)
	discard func(C)
	limits  Limits

	life       context.Context
	stop       context.CancelCauseFunc
	unattended atomic.Bool    // there is a dial that no caller waits for, or its connection
	ready      chan *Entry[C] // unbuffered
	unclaimed  atomic.Bool    // a connection waits for a taker, and no old one has made way for it
	renewed    atomic.Int64   // when Replaceable last started a dial, in Unix nanoseconds

	mu      sync.Mutex // orders the start of a dial and Close
	running sync.WaitGroup
}

// Entry is a connection, and what is known of its use.
type Entry[C any] struct {
	Conn C
	// Used is when it last answered.
	Used time.Time
	// Reused says that it has lain idle, so the server may have closed it.
	Reused bool
	made   time.Time
}

// NewDialer returns a Dialer for one server. connect must end by itself, and with its context.
func NewDialer[C any](l Limits, connect func(context.Context) (C, error), discard func(C)) *Dialer[C] {
	d := &Dialer[C]{connect: connect, discard: discard, limits: l, ready: make(chan *Entry[C])}
	d.life, d.stop = context.WithCancelCause(context.Background())
	return d
}

// Dial returns a connection that has not been used.
func (d *Dialer[C]) Dial(ctx context.Context) (*Entry[C], error) {
	for {
		select {
		case e := <-d.ready:
			return e, nil
		default:
		}
		// A caller with about as long as a connect, such as Open, hears how far it got.
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > d.limits.ConnectTimeout*9/10 {
			return d.dial(ctx)
		}
		a := d.start()
		select {
		case e := <-d.ready:
			a.end(nil)
			return e, nil
		case <-a.over.Done():
			if err := context.Cause(a.over); !errors.Is(err, errTaken) {
				return nil, panics.Resume(err)
			}
		case <-ctx.Done():
			d.leave(a)
			return nil, fmt.Errorf("no answer yet to a connect: %w", ctx.Err())
		}
	}
}

// attempt is a dial that is under way, or whose connection waits for a taker.
type attempt struct {
	over context.Context
	end  context.CancelCauseFunc
}

var errTaken = errors.New("the connection has gone to a caller")

// leave lets an attempt go on unattended, or ends it if another does.
func (d *Dialer[C]) leave(a attempt) {
	if d.unattended.Swap(true) {
		a.end(nil)
	} else {
		context.AfterFunc(a.over, func() { d.unattended.Store(false) })
	}
}

func (d *Dialer[C]) dial(ctx context.Context) (*Entry[C], error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	return &Entry[C]{Conn: conn, Used: now, made: now}, nil
}

func (d *Dialer[C]) start() (a attempt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.over, a.end = context.WithCancelCause(d.life); a.over.Err() != nil {
		return a
	}
	d.running.Go(func() {
		// The application's code runs in this: its credentials, and its TLS callbacks.
		a.end(panics.Catch(func() error {
			e, err := d.dial(a.over)
			if err != nil {
				return err
			}
			d.offer(a.over, e)
			return errTaken
		}))
	})
	return a
}

func (d *Dialer[C]) offer(ctx context.Context, e *Entry[C]) {
	select {
	case d.ready <- e:
		return
	default:
	}
	e.Reused = true
	d.unclaimed.Store(true)
	defer d.unclaimed.Store(false)
	select {
	case d.ready <- e:
		return
	case <-time.After(d.limits.MaxIdleTime):
	case <-ctx.Done():
	}
	d.discard(e.Conn)
}

// Replaceable reports whether a connection is past its age, and a new one is ready for the
// next Dial. If none is, it starts one, and the old one serves meanwhile.
func (d *Dialer[C]) Replaceable(e *Entry[C]) bool {
	if time.Since(e.made) < d.limits.MaxLifetime {
		return false
	}
	if d.unclaimed.Swap(false) {
		return true
	}
	const pause = time.Second // between tries, while they fail
	last, now := d.renewed.Load(), time.Now().UnixNano()
	if !d.unattended.Load() && now-last > int64(pause) && d.renewed.CompareAndSwap(last, now) {
		d.leave(d.start())
	}
	return false
}

// Close ends the dials that are under way.
func (d *Dialer[C]) Close() {
	d.mu.Lock()
	d.stop(store.ErrClosed)
	d.mu.Unlock()
	d.running.Wait()
}
