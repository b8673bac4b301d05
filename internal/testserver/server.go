package testserver

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Server is a child process with a port and a data directory. Its methods are
// safe for concurrent use, and fail the test that started it if they cannot do
// their job.
type Server struct {
	// Addr is host:port, or the path of a Unix socket.
	Addr string

	t    T
	name string
	dir  string
	port string

	argv  []string
	attr  *syscall.SysProcAttr
	ready func() error   // passes once the server takes clients
	stop  syscall.Signal // shuts it down cleanly; SIGTERM if zero
	quit  syscall.Signal // ends it at once and leaks nothing; SIGKILL if zero
	forks bool           // its children serve the clients

	mu     sync.Mutex
	proc   *os.Process
	exited chan struct{}
	frozen bool
}

func newServer(t T, name string) *Server {
	t.Helper()
	s := &Server{t: t, name: name, dir: tempDir(t)}
	t.Cleanup(func() { s.end(cmp.Or(s.quit, syscall.SIGKILL)) })
	return s
}

// launch starts the server with the command line that configure returns for
// s.port, and tries other ports if another program got there first.
func (s *Server) launch(configure func() []string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for attempt := 1; ; attempt++ {
		s.port = FreePort(s.t)
		s.Addr = net.JoinHostPort(loopback, s.port)
		s.argv = configure()
		err := s.start()
		if err == nil || attempt == 5 || !strings.Contains(err.Error(), "in use") {
			must(s.t, err)
			return
		}
	}
}

func (s *Server) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	cmd.Env = append(os.Environ(), "LC_ALL=C") // launch reads its messages
	return cmd
}

// prepare runs a program that sets up the data directory.
func (s *Server) prepare(argv ...string) {
	s.t.Helper()
	if out, err := s.command(argv...).CombinedOutput(); err != nil {
		s.t.Fatalf("testserver: preparing %s: %v\n%s", s.name, err, out)
	}
}

func (s *Server) start() error {
	s.t.Helper()
	log, err := os.Create(s.file("server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(s.argv...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	release, err := watch(cmd.Process.Pid, cmp.Or(s.quit, syscall.SIGKILL), s.dir)
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	exited := make(chan struct{})
	s.proc, s.exited, s.frozen = cmd.Process, exited, false
	go func() {
		_ = cmd.Wait()
		release()
		close(exited)
	}()

	await(s.t, s.name+" to start", func() error {
		if err := s.ready(); err != nil && s.alive() {
			return fmt.Errorf("%w\n%s", err, s.Log())
		}
		return nil
	})
	if !s.alive() {
		return fmt.Errorf("%s ended as it started (%v):\n%s", s.name, cmd.ProcessState, s.Log())
	}
	return nil
}

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }

// Log returns what the server has printed since it last started.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.file("server.log"))
	return string(log)
}

// Kill ends the server as a crash would, and returns once it is gone.
func (s *Server) Kill() { s.end(syscall.SIGKILL) }

// Stop shuts the server down cleanly, and returns once it is gone.
func (s *Server) Stop() { s.end(cmp.Or(s.stop, syscall.SIGTERM)) }

// RestartWith is Restart with more arguments.
func (s *Server) RestartWith(args ...string) {
	s.t.Helper()
	s.argv = append(s.argv, args...)
	s.Restart()
}

// Restart stops the server if it is running, and starts it on the same port
// with the same data directory. It returns once the server takes clients.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	must(s.t, s.start())
}

// Freeze suspends the server: connections still open, and nothing is answered.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setFrozen(true)
}

// Thaw resumes a frozen server.
func (s *Server) Thaw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setFrozen(false)
}

func (s *Server) setFrozen(frozen bool) {
	if s.frozen == frozen || !s.alive() {
		return
	}
	s.frozen = frozen
	if frozen {
		_ = s.proc.Signal(sigStop)
		awaitStopped(s.proc.Pid)
		s.signalWorkers(sigStop)
	} else {
		s.signalWorkers(sigCont)
		_ = s.proc.Signal(sigCont)
	}
}

func (s *Server) signalWorkers(sig syscall.Signal) {
	if s.forks {
		must(s.t, signalChildren(s.proc.Pid, sig))
	}
}

func (s *Server) end(sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.alive() {
		return
	}
	if sig == syscall.SIGKILL {
		s.setFrozen(true)
		s.signalWorkers(sig)
	} else {
		s.setFrozen(false)
	}
	_ = s.proc.Signal(sig)
	select {
	case <-s.exited:
	case <-time.After(patience):
		_ = s.proc.Kill()
		s.t.Fatalf("testserver: %s did not end on %v:\n%s", s.name, sig, s.Log())
	}
}

func (s *Server) alive() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.proc != nil
	}
}

// answering reports whether the server is neither down nor frozen.
func (s *Server) answering() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.alive() && !s.frozen
}
