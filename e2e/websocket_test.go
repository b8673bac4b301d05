package e2e

import (
	"context"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/sojourn/sojourn"
)

var lastMessage = sojourn.Key[string]("last-message")

// socketApp echoes each message once it is stored in the session.
func socketApp(m *sojourn.Manager) http.Handler {
	return m.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		visit(m, r)
		s, err := m.Session(r.Context())
		if err != nil {
			return
		}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow() //nolint:errcheck // It may be closed already.
		ctx, stop := s.Watch(r.Context())
		defer stop()
		context.AfterFunc(ctx, func() {
			_ = conn.Close(websocket.StatusPolicyViolation, context.Cause(ctx).Error())
		})

		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil || lastMessage.Set(s, string(message)) != nil || s.Save(ctx) != nil || conn.Write(ctx, kind, message) != nil {
				return
			}
		}
	}))
}

func TestWebSocket(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s := newSite(t, socketApp)
	conn, handshake, err := websocket.Dial(ctx, s.url, &websocket.DialOptions{HTTPClient: s.client}) //nolint:bodyclose // Dial owns the body.
	check(t, err)
	defer func() { _ = conn.CloseNow() }()
	if len(handshake.Cookies()) != 1 {
		t.Fatalf("the handshake set %d cookies, want the new session's", len(handshake.Cookies()))
	}
	token := handshake.Cookies()[0].Value

	check(t, conn.Write(ctx, websocket.MessageText, []byte("hello")))
	_, echoed, err := conn.Read(ctx)
	check(t, err)
	if stored := must(lastMessage.Get(must(s.m.Load(ctx, token))(t)))(t); string(echoed) != "hello" || stored != "hello" {
		t.Errorf("echoed %q and stored %q, want hello", echoed, stored)
	}

	must(s.m.Invalidate(ctx, token))(t)
	if _, _, err := conn.Read(ctx); websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
		t.Errorf("after the logout, Read returned %v, want the server's close", err)
	}
}
