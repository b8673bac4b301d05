package socket

import (
	"crypto/tls"
	"net"
	"time"
)

// TrustIdle is how long a connection may lie idle and still be trusted on the kernel's
// word. A host that has rebooted, or a balancer that has forgotten it, sends no close.
const TrustIdle = time.Second

// Trusted reports whether a write may go out on a connection that has lain idle, with no
// ping before it. A write that fails cannot be sent again.
func Trusted(conn net.Conn, idle time.Duration) bool {
	return idle < TrustIdle && quiet(BeneathTLS(conn))
}

// BeneathTLS returns the connection that carries conn, or conn if it is plain.
func BeneathTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}
