package rediscore_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// rewriting starts a proxy for a real server. Where refuse returns a reply
// for a command, which is an error if it starts with a dash, the client gets that and the command is not run.
func rewriting(t *testing.T, addr string, refuse func(args []string) string) string {
	return relay(t, func() string { return addr }, refuse)
}

// switching starts a proxy whose new connections can be pointed at another server.
func switching(t *testing.T, addr string) (front string, point func(addr string)) {
	var current atomic.Pointer[string]
	current.Store(&addr)
	return relay(t, func() string { return *current.Load() }, func([]string) string { return "" }), func(addr string) { current.Store(&addr) }
}

func relay(t *testing.T, addr func() string, refuse func(args []string) string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", addr())
			if err != nil {
				_ = client.Close()
				return
			}
			go func() {
				_, _ = io.Copy(client, server)
				_ = client.Close()
			}()
			go func() {
				in := bufio.NewReader(client)
				for args := readCommand(in); args != nil; args = readCommand(in) {
					if reply := refuse(args); reply != "" {
						// The server sends it, so that it keeps its place in the pipeline.
						args = []string{"EVAL", "return ARGV[1]", "0", strings.Trim(reply, "-\r\n")}
						if reply[0] == '-' {
							args[1] = "return {err = ARGV[1]}"
						}
					}
					writeCommand(server, args)
				}
				_ = server.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func readCommand(in *bufio.Reader) (args []string) {
	length := func() int {
		line, _ := in.ReadString('\n')
		n, _ := strconv.Atoi(strings.Trim(line, "*$\r\n"))
		return n
	}
	for range length() {
		arg := make([]byte, length()+2)
		if _, err := io.ReadFull(in, arg); err != nil {
			return nil
		}
		args = append(args, string(arg[:len(arg)-2]))
	}
	return args
}

func writeCommand(to io.Writer, args []string) {
	out := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
	}
	_, _ = to.Write(out)
}

// sharding starts a proxy that sends each command, whole, to the server that pick chooses.
func sharding(t *testing.T, addrs []string, pick func(args []string) int) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		var servers []*bufio.ReadWriter
		for _, addr := range addrs {
			server, err := net.Dial("tcp", addr)
			if err != nil {
				return
			}
			defer server.Close()
			servers = append(servers, bufio.NewReadWriter(bufio.NewReader(server), bufio.NewWriter(server)))
		}
		in := bufio.NewReader(client)
		for args := readCommand(in); args != nil; args = readCommand(in) {
			server := servers[pick(args)]
			writeCommand(server, args)
			_ = server.Flush()
			copyReply(client, server.Reader)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func copyReply(to io.Writer, from *bufio.Reader) {
	line, err := from.ReadString('\n')
	if err != nil {
		return
	}
	_, _ = io.WriteString(to, line)
	switch n, _ := strconv.Atoi(strings.TrimSpace(line[1:])); {
	case line[0] == '$' && n >= 0:
		_, _ = io.CopyN(to, from, int64(n+2))
	case line[0] == '*':
		for range n {
			copyReply(to, from)
		}
	}
}
