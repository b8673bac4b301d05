package memcache

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"

	"github.com/sojourn/sojourn/internal/socket"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

const (
	bufferSize = 32 << 10
	// maxItemSize is above any envelope of this format.
	maxItemSize = store.MaxValueSize + 2*envelope.HeaderSize
	// maxStats is the most lines in an answer to stats.
	maxStats = 1000
)

var errNoCAS = errors.New("the server runs with -C, and without compare-and-set parallel writes would be lost: start it without -C")

// conn reads through gomemcache, and itself speaks what that lacks: pipelined
// writes, and listing. Errors in writing surface at the flush.
type conn struct {
	net.Conn
	client *gomemcache.Client
	r      *bufio.Reader
	w      *bufio.Writer

	serial    uint64 // see casID
	idleSince time.Time
	packed    int // bytes of commands that may share a TLS record with the next
	guard     *socket.Guard
}

func newConn(nc net.Conn) *conn {
	return &conn{
		Conn:   nc,
		client: clientOn(nc),
		r:      bufio.NewReaderSize(nc, bufferSize),
		w:      bufio.NewWriterSize(nc, bufferSize),
		guard:  socket.NewGuard(nc),
	}
}

// during runs talk until ctx ends, and reports whether c is fit for more.
func (c *conn) during(ctx context.Context, talk func(*conn) error) (fit bool, err error) {
	c.guard.Begin(ctx)
	interrupted, err := c.guard.End(ctx, talk(c))
	return !interrupted && err == nil, err
}

// shortestRecord is a little less than crypto/tls puts in a new connection's records.
const shortestRecord = 1100

// pack comes before each command of a pipeline, and sees that none starts in a TLS record
// that continues another. memcached 1.6.18 reads such a record as far as the first
// command's end, and then waits on the socket for the rest, which OpenSSL has taken already.
func (c *conn) pack(size int) {
	const verbAndNumbers = 64
	if _, encrypted := c.Conn.(*tls.Conn); !encrypted {
		return
	}
	if c.packed += size + verbAndNumbers; c.packed > shortestRecord {
		_ = c.w.Flush()
		c.packed = size + verbAndNumbers
	}
}

func (c *conn) send(parts ...string) {
	for _, s := range parts {
		_, _ = c.w.WriteString(s)
	}
}

func (c *conn) sendInt(n int64) {
	_, _ = c.w.Write(strconv.AppendInt(c.w.AvailableBuffer(), n, 10))
}

func (c *conn) sendUint(n uint64) {
	_, _ = c.w.Write(strconv.AppendUint(c.w.AvailableBuffer(), n, 10))
}

// line returns the next line without its end, valid until the next read.
func (c *conn) line() ([]byte, error) {
	b, err := c.r.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b[:len(b)-1], []byte("\r")), nil
}

// ask sends a command, and returns the first line of the answer.
func (c *conn) ask(command ...string) (string, error) {
	c.send(command...)
	c.send("\r\n")
	if err := c.w.Flush(); err != nil {
		return "", err
	}
	b, err := c.line()
	return string(b), err
}

// replyError is an answer that is not the one hoped for. Asking again would not
// help.
type replyError string

func (e replyError) Error() string { return fmt.Sprintf("the server answered %.100q", string(e)) }

func (c *conn) ping() error {
	reply, err := c.ask("mn")
	if err == nil && reply != "MN" {
		return replyError(reply)
	}
	return err
}

// stats returns the answer to a stats command, or nil if it is refused.
func (c *conn) stats(command string) (map[string]string, error) {
	reply, err := c.ask(command)
	if err != nil || strings.Contains(reply, "ERROR") && !strings.HasPrefix(reply, "STAT ") {
		return nil, err
	}
	stats := map[string]string{}
	for n := 0; reply != "END"; n++ {
		stat, ok := strings.CutPrefix(reply, "STAT ")
		if !ok || n == maxStats {
			return nil, replyError(reply)
		}
		name, value, _ := strings.Cut(stat, " ")
		stats[name] = value
		b, err := c.line()
		if err != nil {
			return nil, err
		}
		reply = string(b)
	}
	return stats, nil
}

// peek reads keys without counting as a use of them, so that listing does not
// change what the server evicts first.
func (c *conn) peek(prefix string, keys []string, items []item) error {
	for _, key := range keys {
		c.pack(len(prefix) + len(key))
		c.send("mg ", prefix, key, " v c u\r\n")
	}
	if err := c.w.Flush(); err != nil {
		return err
	}
	for i := range keys {
		line, err := c.line()
		var f [3][]byte // VA size c<cas>
		switch {
		case err != nil:
		case string(line) == "EN":
			items[i] = item{}
		case split(line, f[:]) && string(f[0]) == "VA":
			items[i], err = c.item(f[1], bytes.TrimPrefix(f[2], []byte("c")))
		default:
			err = replyError(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// split fills fields from a line that has at least as many.
func split(line []byte, fields [][]byte) bool {
	for i := range fields {
		if fields[i], line, _ = bytes.Cut(line, []byte(" ")); len(fields[i]) == 0 {
			return false
		}
	}
	return true
}

// item reads the data that a line has announced.
func (c *conn) item(sizeField, casField []byte) (item, error) {
	size, err1 := strconv.ParseUint(string(sizeField), 10, 31)
	cas, err2 := strconv.ParseUint(string(casField), 10, 64)
	if err1 != nil || err2 != nil {
		return item{}, replyError("a value with a bad size or CAS id")
	}
	if cas == 0 {
		return item{}, errNoCAS
	}
	keep := int(size)
	if keep > maxItemSize {
		keep = 2 // Enough to tell a newer format from junk.
	}
	it := item{data: make([]byte, keep), cas: cas}
	if _, err := io.ReadFull(c.r, it.data); err != nil {
		return item{}, err
	}
	if _, err := c.r.Discard(int(size) - keep); err != nil {
		return item{}, err
	}
	end, err := c.line()
	if err == nil && len(end) > 0 {
		err = replyError("a value longer than it announced")
	}
	return it, err
}

// discard closes the socket. Closing TLS properly could wait on a frozen peer.
func (c *conn) discard() { _ = socket.BeneathTLS(c.Conn).Close() }
