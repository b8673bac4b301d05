package safetext

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestField(t *testing.T) {
	for in, want := range map[string]string{
		"user-1":       "user-1",
		"größe 日本":     "größe 日本",
		`a\x1b`:        `a\x1b`,
		"a\x1b":        `"a\x1b"`,
		`"a\x1b"`:      `"\"a\\x1b\""`,
		"a\u202eb\n":   `"a\u202eb\n"`,
		"\x9b31m":      `"\x9b31m"`,
		"trailing ":    `"trailing "`,
		"\ufffd is ok": "\ufffd is ok",
	} {
		if got := Field(in); got != want {
			t.Errorf("%q: got %s; want %s", in, got, want)
		}
	}
}

func TestMessage(t *testing.T) {
	if got, want := Message("one\r\n\tsojourn: two\n"), "one\\r\n    sojourn: two"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func FuzzText(f *testing.F) {
	for _, s := range []string{"", "plain", "\x1b]0;x\a", "\x7f\u009b\u202e\u2066\u061c\u200f\u2028", "\xff\x9b", "\U000e0041\"\\"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		encoded, err := JSON(s)
		var decoded string
		if err != nil || json.Unmarshal([]byte(encoded), &decoded) != nil || utf8.ValidString(s) && decoded != s {
			t.Errorf("JSON gave %q, %v, which reads as %q", encoded, err, decoded)
		}
		field := Field(s)
		if unquoted, _ := strconv.Unquote(field); field != s && unquoted != s {
			t.Errorf("Field gave %q", field)
		}
		for _, out := range []string{encoded, field, Line(s), strings.ReplaceAll(Message(s), "\n  ", " ")} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }) {
				t.Errorf("%q is not safe", out)
			}
		}
	})
}
