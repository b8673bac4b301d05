package testserver

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A TCPProxy passes connections on to a server, and injects network faults. Its
// methods are safe for concurrent use, and apply to open connections too.
type TCPProxy struct {
	// Addr is the host:port to dial instead of the server's.
	Addr string

	targets      []string
	workers      sync.WaitGroup
	connectDelay atomic.Int64

	mu       sync.Mutex
	links    map[*link]struct{}
	accepted int
	delay    time.Duration
	flowing  chan struct{} // closed unless traffic is black-holed
	drop     *drop
	throttle throttle
}

// A link is a client's connection together with its connection to the server.
type link struct {
	cut  func()
	done chan struct{}        // closed by cut
	gone chan struct{}        // closed once both connections are
	drop atomic.Pointer[drop] // set once its next reply is to be dropped

	target    string
	forgotten atomic.Bool
}

// A drop is an order to lose the reply to a request that contains marker.
type drop struct {
	marker []byte
	done   chan struct{}
}

// Proxy starts a proxy for the server at an address. With several, connections go to each in turn.
func Proxy(t T, addrs ...string) *TCPProxy {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	must(t, err)
	p := &TCPProxy{Addr: listener.Addr().String(), targets: addrs, links: map[*link]struct{}{}, flowing: make(chan struct{})}
	close(p.flowing)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l := p.register()
			p.workers.Go(func() { p.serve(l, client) })
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		<-closed
		p.CutAll()
		p.workers.Wait()
	})
	return p
}

// SetDelay adds d to every round trip. Like distance, it does not limit
// throughput: pipelined requests share one delay.
func (p *TCPProxy) SetDelay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// SetConnectDelay holds each new connection up for d.
func (p *TCPProxy) SetConnectDelay(d time.Duration) { p.connectDelay.Store(int64(d)) }

// Blackhole stops or resumes all traffic. Connections still open meanwhile. On
// those that stay open, what was sent arrives afterwards, as TCP would resend it.
func (p *TCPProxy) Blackhole(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
		if on {
			p.flowing = make(chan struct{})
		}
	default:
		if !on {
			close(p.flowing)
		}
	}
}

// DropNextReply lets the next request reach the server, and closes its
// connection in place of the reply. The channel is closed when that has happened.
func (p *TCPProxy) DropNextReply() <-chan struct{} { return p.DropReplyTo("") }

// DropReplyTo is [TCPProxy.DropNextReply] for the next request that contains
// marker, such as "EVALSHA", so that a handshake, ping or read does not take the
// fault. It cannot see into TLS.
func (p *TCPProxy) DropReplyTo(marker string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop = &drop{[]byte(marker), make(chan struct{})}
	return p.drop.done
}

// CutAll closes every open connection. New ones are still accepted.
func (p *TCPProxy) CutAll() {
	p.mu.Lock()
	var gone []chan struct{}
	for l := range p.links {
		l.cut()
		gone = append(gone, l.gone)
	}
	p.mu.Unlock()
	for _, g := range gone {
		<-g
	}
}

// Forget drops all further traffic of the open connections and tells neither end, as a
// balancer does with those that have idled. New ones work.
func (p *TCPProxy) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.forgotten.Store(true)
	}
}

// Accepted counts the connections made since the proxy started.
func (p *TCPProxy) Accepted() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

// Open counts the connections that are open now.
func (p *TCPProxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

func (p *TCPProxy) register() *link {
	l := &link{done: make(chan struct{}), gone: make(chan struct{})}
	l.cut = sync.OnceFunc(func() { close(l.done) })
	p.mu.Lock()
	defer p.mu.Unlock()
	l.target = p.targets[p.accepted%len(p.targets)]
	p.accepted++
	p.links[l] = struct{}{}
	return l
}

func (p *TCPProxy) serve(l *link, client net.Conn) {
	time.Sleep(time.Duration(p.connectDelay.Load()))
	if server, err := net.DialTimeout("tcp", l.target, patience); err == nil {
		p.workers.Go(func() { p.forward(l, client, server, p.onRequest) })
		p.workers.Go(func() { p.forward(l, server, narrow{client, p}, p.onReply) })
		<-l.done
		_ = server.Close()
	}
	_ = client.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
	close(l.gone)
}

func (p *TCPProxy) onRequest(l *link, data []byte) (delay time.Duration, pass bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drop != nil && bytes.Contains(data, p.drop.marker) && l.drop.CompareAndSwap(nil, p.drop) {
		p.drop = nil
	}
	return 0, true
}

func (p *TCPProxy) onReply(l *link, data []byte) (delay time.Duration, pass bool) {
	if d := l.drop.Load(); d != nil {
		// H2 starts its answer before it has done the work, and gives up if cut off.
		time.Sleep(250 * time.Millisecond)
		close(d.done)
		return 0, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delay + p.throttle.reserve(SlowServer, len(data)), true
}

// forward copies one direction of a link, and cuts the link when that ends.
// Reading runs ahead of writing, so that delays overlap.
func (p *TCPProxy) forward(l *link, from io.Reader, to io.Writer, inspect func(*link, []byte) (time.Duration, bool)) {
	defer l.cut()
	type chunk struct {
		data []byte
		due  time.Time
	}
	queue := make(chan chunk, 1024)
	p.workers.Go(func() {
		defer close(queue)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if l.forgotten.Load() {
				continue
			}
			delay, pass := inspect(l, buffer[:n])
			if !pass {
				return
			}
			select {
			case queue <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}:
			case <-l.done:
				return
			}
		}
	})
	for c := range queue {
		if !p.hold(l, c.due) {
			return
		}
		if _, err := to.Write(c.data); err != nil {
			return
		}
	}
}

// hold waits until due and for any black hole to end. It reports whether the link lasted.
func (p *TCPProxy) hold(l *link, due time.Time) bool {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-l.done:
			return false
		}
	}
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	select {
	case <-flowing:
		return true
	case <-l.done:
		return false
	}
}
