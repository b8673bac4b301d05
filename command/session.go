package command

import (
	"iter"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
)

// summary is a session without its values.
type summary struct {
	ID         string    `json:"id"`
	User       string    `json:"user,omitempty"`
	Created    time.Time `json:"created"`
	LastSeen   time.Time `json:"last_seen"`
	Ends       time.Time `json:"ends,omitzero"`
	Addr       string    `json:"addr,omitempty"`
	UserAgent  string    `json:"user_agent,omitempty"`
	Persistent bool      `json:"persistent"`
	Size       int64     `json:"size"`
}

func summarize(s *sojourn.Session) summary {
	info := s.Info()
	return summary{
		ID: s.ID(), User: s.User(),
		Created: info.Created.UTC(), LastSeen: info.LastSeen.UTC(), Ends: info.Ends.UTC(),
		Addr: info.Addr, UserAgent: info.UserAgent, Persistent: info.Persistent, Size: int64(info.Size),
	}
}

// skipped counts the records that could not be read. It is safe for concurrent use.
type skipped struct {
	mu    sync.Mutex
	n     int
	first error
}

func (s *skipped) add(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.n++; s.first == nil {
		s.first = err
	}
}

func (s *skipped) err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.n == 0 {
		return nil
	}
	return failf(exitProblems, "%s could not be read. The first:\n%w", count(s.n, "record"), s.first)
}

// readable leaves the unreadable records out of all, and counts them.
func (s *skipped) readable(all iter.Seq2[*sojourn.Session, error]) iter.Seq2[*sojourn.Session, error] {
	return func(yield func(*sojourn.Session, error) bool) {
		for session, err := range all {
			if unreadable(err) {
				s.add(err)
			} else if !yield(session, err) {
				return
			}
		}
	}
}

// checkUser refuses an empty --user, which an unset shell variable leaves behind.
func checkUser(cmd *cobra.Command, user string) error {
	if cmd.Flags().Changed("user") && user == "" {
		return failf(exitUsage, "--user is empty")
	}
	return nil
}
