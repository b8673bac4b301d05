package oracle

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// loginDialer makes the sockets of one connection. go-ora has one timeout for every read,
// which is a call's. Until the login is over, the sockets keep to its deadline instead.
type loginDialer struct {
	deadline time.Time
	over     atomic.Bool
}

func (d *loginDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return socket{conn, d}, nil
}

func (d *loginDialer) orLogin(t time.Time) time.Time {
	if d.over.Load() {
		return t
	}
	return d.deadline
}

type socket struct {
	net.Conn
	dialer *loginDialer
}

func (s socket) SetReadDeadline(t time.Time) error {
	return s.Conn.SetReadDeadline(s.dialer.orLogin(t))
}

func (s socket) SetWriteDeadline(t time.Time) error {
	return s.Conn.SetWriteDeadline(s.dialer.orLogin(t))
}
