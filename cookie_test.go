package sojourn

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/internal/record"
)

func FuzzCookie(f *testing.F) {
	const name, good = "__Host-session", "ABCDEFGHIJKLMNOPQRSTUVWXYZ.234567ABCDEFGHIJKLMNOPQRST"
	for _, line := range []string{"", "a=b; c", name + "=" + good, name + `="` + good + `";` + name + "=", " ;=;\"=\""} {
		f.Add(line)
	}
	c, wellFormed := Cookie{Name: name}, regexp.MustCompile(`^[A-Z2-7]{26}\.[A-Z2-7]{26}$`)
	f.Fuzz(func(t *testing.T, line string) {
		h := http.Header{"Cookie": {line}}
		got := c.tokens(nil, h)
		for i, token := range got {
			if i >= maxCookies || !wellFormed.MatchString(string(token)) || !strings.Contains(line, string(token)) || slices.Index(got, token) != i {
				t.Errorf("token %d is %q", i, token)
			}
		}
		if strings.ContainsAny(line, "\r\n") {
			return // No server passes these on.
		}
		for _, known := range (&http.Request{Header: h}).CookiesNamed(name) {
			if wellFormed.MatchString(known.Value) && len(got) < maxCookies && !slices.Contains(got, record.Token(known.Value)) {
				t.Errorf("net/http finds %q too", known.Value)
			}
		}
	})
}
