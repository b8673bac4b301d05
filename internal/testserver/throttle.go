package testserver

import (
	"io"
	"slices"
	"time"
)

// A Bottleneck is a way in which replies can be limited.
type Bottleneck string

// The bottlenecks of [TCPProxy.Throttle].
const (
	// SlowLink is shared fairly between connections, and does not carry what a closed one was owed.
	SlowLink Bottleneck = "link"
	// SlowServer answers in order, and spends the time whether or not the client has gone.
	SlowServer Bottleneck = "server"
)

// Throttle limits the replies of all connections together, or with a rate of 0 lifts the limit.
func (p *TCPProxy) Throttle(at Bottleneck, bytesPerSecond int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.throttle = throttle{at: at, rate: bytesPerSecond}
}

type throttle struct {
	at   Bottleneck
	rate int
	free time.Time // when all that was reserved has passed
}

// reserve returns how long some bytes wait at a bottleneck.
func (t *throttle) reserve(at Bottleneck, bytes int) time.Duration {
	if t.at != at || t.rate == 0 {
		return 0
	}
	// A sleeper that wakes late may catch up.
	if earliest := time.Now().Add(-5 * time.Millisecond); t.free.Before(earliest) {
		t.free = earliest
	}
	t.free = t.free.Add(time.Duration(bytes) * time.Second / time.Duration(t.rate))
	return time.Until(t.free)
}

// narrow is the way to a client, through any slow link.
type narrow struct {
	to    io.Writer
	proxy *TCPProxy
}

func (w narrow) Write(data []byte) (int, error) {
	p, size := w.proxy, 4<<10
	p.mu.Lock()
	if p.throttle.rate == 0 {
		size = len(data)
	}
	p.mu.Unlock()
	for piece := range slices.Chunk(data, size) {
		p.mu.Lock()
		wait := p.throttle.reserve(SlowLink, len(piece))
		p.mu.Unlock()
		time.Sleep(wait)
		if _, err := w.to.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
