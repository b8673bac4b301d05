//go:build unix && !aix

package socket

import (
	"net"
	"syscall"
)

// quiet reports whether an idle connection is known to have received nothing, not even
// its peer's close. It costs one system call and no round trip.
func quiet(conn net.Conn) (empty bool) {
	sc, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := sc.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
			empty = err == syscall.EAGAIN
		})
	}
	return empty && err == nil
}
