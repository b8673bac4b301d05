package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sojourn/sojourn"
)

func login(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	r.Body = http.MaxBytesReader(w, r.Body, 4<<10)
	name := strings.TrimSpace(r.PostFormValue("name"))
	if name == "" || utf8.RuneCountInString(name) > 40 {
		return redirect(w, r, s, "/", "Please give a name of 1 to 40 characters.")
	}
	// A real shop checks a password or a passkey here.
	if err := s.Login(r.Context(), name); err != nil {
		return err
	}
	if r.PostFormValue("remember") != "" {
		if err := s.Remember(30 * 24 * time.Hour); err != nil {
			return err
		}
	}
	return redirect(w, r, s, "/", "Welcome, "+name+".")
}

func logout(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	if err := s.Destroy(r.Context()); err != nil {
		return err
	}
	return redirect(w, r, s, "/", "You are signed out.") // The notice starts a new session.
}

func (sh *shop) devices(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	list, err := sh.sessions.UserSessions(r.Context(), s.User())
	if err != nil {
		return err
	}
	return renderWithNotices(w, r, s, "devices.html", page{Devices: list})
}

func (sh *shop) revokeOne(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	id := r.PathValue("id")
	if id == s.ID() {
		return logout(w, r, s)
	}
	// The id comes from the client, but only this user's sessions are in reach.
	ended, err := sh.sessions.RevokeUserSession(r.Context(), s.User(), id)
	if err != nil {
		return err
	}
	if !ended {
		return redirect(w, r, s, "/devices", "That device was not signed in.")
	}
	return redirect(w, r, s, "/devices", "That device is signed out.")
}

func revokeOthers(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	n, err := s.RevokeOthers(r.Context())
	if err != nil {
		return err
	}
	return redirect(w, r, s, "/devices", fmt.Sprintf("Other devices signed out: %d.", n))
}

// events is a stream of server-sent events that lasts as long as the session.
func (sh *shop) events(w http.ResponseWriter, r *http.Request, s *sojourn.Session) error {
	ctx, stop := s.Watch(r.Context())
	defer stop()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	rc := http.NewResponseController(w)
	send := func(text string) bool {
		// The server's WriteTimeout is for a whole response, so each event moves it.
		deadlineErr := rc.SetWriteDeadline(time.Now().Add(30 * time.Second))
		_, writeErr := io.WriteString(w, text+"\n\n")
		return errors.Join(deadlineErr, writeErr, rc.Flush()) == nil
	}
	// The repeats keep proxies from closing a quiet connection.
	for s.User() != "" && ctx.Err() == nil && send("retry: 1000") {
		select {
		case <-sh.closing:
			return nil // The browser reconnects when the shop is back.
		case <-ctx.Done():
		case <-time.After(15 * time.Second):
		}
	}
	// After a login in another tab, the browser just reconnects, with its new cookie.
	if cause := context.Cause(ctx); errors.Is(cause, sojourn.ErrEnded) || cause == nil && s.User() == "" {
		send("event: ended\ndata: signed out")
	}
	return nil
}

// deviceName makes a User-Agent readable. Order matters: each browser and system
// also claims to be those after it.
func deviceName(agent string) string {
	first := func(otherwise string, names ...[2]string) string {
		for _, n := range names {
			if strings.Contains(agent, n[0]) {
				return n[1]
			}
		}
		return otherwise
	}
	type is = [2]string
	return first("A browser", is{"Edg/", "Edge"}, is{"Firefox/", "Firefox"}, is{"Chrome/", "Chrome"}, is{"Safari/", "Safari"}) +
		first("", is{"iPhone", " on iPhone"}, is{"Android", " on Android"}, is{"Windows", " on Windows"}, is{"Mac OS", " on macOS"}, is{"Linux", " on Linux"})
}
