//go:build !unix || aix

package socket

import "net"

// quiet cannot know on this system: only a round trip tells that a peer has gone.
func quiet(net.Conn) bool { return false }
