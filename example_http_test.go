package sojourn_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sojourn/sojourn"
)

func ExampleCookie() {
	m := openInMemory(&sojourn.Options{
		Cookie: sojourn.Cookie{Name: "shop", Domain: "shop.example", SameSite: http.SameSiteStrictMode},
	})
	defer m.Close()

	logout := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s, err := m.Session(r.Context()); err == nil && s.Destroy(r.Context()) != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	})
	fmt.Println(browse(m.Handler(logout), "/").Header().Get("Set-Cookie"))
	// Output: shop=; Path=/; Domain=shop.example; Max-Age=0; HttpOnly; Secure; SameSite=Strict
}

func ExampleOptions_bearerTokens() {
	opts := &sojourn.Options{Header: "Authorization", Cookie: sojourn.Cookie{Disabled: true}}
	m := openInMemory(opts)
	defer m.Close()
	api := m.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := m.Session(r.Context())
		if err != nil {
			return
		}
		if r.URL.Path == "/login" && s.Login(r.Context(), "user-1") != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, s.User())
	}))

	token := browse(api, "/login").Header().Get("X-Session-Token")
	w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/me", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	api.ServeHTTP(w, r)
	fmt.Println(w.Body)
	// Output: user-1
}

// Managers with different cookie names keep apart, also on one request and in
// one store.
func ExampleManager_Handler_twoManagers() {
	site := openInMemory(nil)
	defer site.Close()
	admin := openInMemory(&sojourn.Options{Cookie: sojourn.Cookie{Name: "__Host-admin"}, IdleTimeout: 5 * time.Minute})
	defer admin.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		for _, m := range []*sojourn.Manager{site, admin} {
			if s, err := m.Session(r.Context()); err == nil {
				fmt.Fprintln(w, s.User())
			}
		}
	})
	handler := site.Handler(admin.Handler(mux))

	adminCookie := &http.Cookie{Name: "__Host-admin", Value: loggedInAs(admin, "admin-1").Token()}
	fmt.Print(browse(handler, "/", cookieOf(loggedInAs(site, "user-1")), adminCookie).Body)
	// Output:
	// user-1
	// admin-1
}

func ExampleOptions_prefetchAndPolling() {
	opts := &sojourn.Options{
		Prefetch: true,
		Passive:  func(r *http.Request) bool { return r.URL.Path == "/unread" },
	}
	m := openInMemory(opts)
	defer m.Close()

	unread := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The load is under way, and overlaps whatever the handler does first.
		if s, err := m.Session(r.Context()); err == nil {
			fmt.Fprintln(w, "no messages for", s.User())
		}
	})
	fmt.Print(browse(m.Handler(unread), "/unread", cookieOf(loggedInAs(m, "user-1"))).Body)
	// Output: no messages for user-1
}

func ExampleOptions_errorHandler() {
	opts := &sojourn.Options{
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			status := http.StatusServiceUnavailable
			if errors.Is(err, sojourn.ErrEnded) {
				status = http.StatusUnauthorized
			}
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"status":%d}`, status)
		},
	}
	m := openInMemory(opts)
	defer m.Close()

	upload := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := m.Session(r.Context())
		if err != nil {
			return
		}
		// Meanwhile, the user is signed out elsewhere.
		if _, err := m.RevokeUser(context.Background(), "user-1"); err != nil {
			log.Fatal(err)
		}
		if sojourn.Key[bool]("uploaded").Set(s, true) == nil {
			fmt.Fprint(w, "This is never sent.")
		}
	})
	fmt.Println(browse(m.Handler(upload), "/", cookieOf(loggedInAs(m, "user-1"))).Body)
	// Output: {"status":401}
}

func ExampleManager_CacheResponses() {
	m := openInMemory(nil)
	defer m.Close()
	made := 0
	report := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		made++
		fmt.Fprintln(w, "report", made)
	})

	mux := http.NewServeMux()
	mux.Handle("/report", m.CacheResponses(report, &sojourn.ResponseCache{TTL: 5 * time.Minute}))

	one, other := cookieOf(loggedInAs(m, "user-1")), cookieOf(loggedInAs(m, "user-2"))
	for _, cookie := range []*http.Cookie{one, one, other} {
		fmt.Print(browse(m.Handler(mux), "/report", cookie).Body)
	}
	// Output:
	// report 1
	// report 1
	// report 2
}
