package command

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sojourn/sojourn"
)

func testKey(b byte) string { return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{b}, 32)) }

func encrypted(t *testing.T) sojourn.Options {
	ring, err := sojourn.ParseKeyRing(testKey(1))
	must(t, err)
	return sojourn.Options{Transforms: []sojourn.Transform{ring}, RequireTransform: true}
}

func TestEncryptedStore(t *testing.T) {
	dsn, _ := held(t)
	m := application(t, dsn, encrypted(t))
	s, kept := visit(t, m, "user-1", map[string]any{"plan": "gold"}), visit(t, m, "user-1", nil)
	for _, keys := range []string{"", testKey(2)} {
		t.Setenv(keysVar, keys)
		for _, line := range []string{"list", "list -u user-1", "stats", "show " + s.ID(), "revoke " + s.ID(), "revoke -u user-1", "revoke --all -y"} {
			args := strings.Fields(line)
			cli(t, exitProblems, append([]string{args[0], dsn}, args[1:]...)...).has(keysVar).lacks(testKey(2))
		}
	}
	t.Setenv(keysVar, testKey(2)+","+testKey(1))
	cli(t, exitOK, "show", dsn, s.ID()).has(`"gold"`)

	t.Setenv(keysVar, testKey(1))
	cli(t, exitOK, "revoke", dsn, s.ID())
	if list, err := m.UserSessions(t.Context(), "user-1"); err != nil || len(list) != 1 || list[0].ID() != kept.ID() {
		t.Errorf("the rewritten list gives %v, %v", list, err)
	}
}

func TestKeysDoNotEncryptAPlainStore(t *testing.T) {
	dsn, _ := held(t)
	m := application(t, dsn, sojourn.Options{})
	s, _ := visit(t, m, "user-1", nil), visit(t, m, "user-1", nil)
	t.Setenv(keysVar, testKey(1))
	cli(t, exitOK, "revoke", dsn, s.ID())
	if list, err := m.UserSessions(t.Context(), "user-1"); err != nil || len(list) != 1 {
		t.Errorf("got %v, %v", list, err)
	}
}

func TestKeysFile(t *testing.T) {
	dsn, _ := held(t)
	s := visit(t, application(t, dsn, encrypted(t)), "", nil)
	t.Setenv(keysVar, "overridden")
	path := filepath.Join(t.TempDir(), "keys")
	list := func(text string, code int) output {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		return cli(t, code, "list", dsn, "--keys-file", path).lacks(testKey(1)[:20])
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(testKey(1) + "\r\n")
	must(t, err)
	for _, text := range []string{testKey(1), "\ufeff" + testKey(2) + "\r\n\r\n" + testKey(1) + " \r\n", wide} {
		list(text, exitOK).has(s.ID())
	}
	list("", exitUsage).has("needs a key")
	list(testKey(1)[:40], exitUsage).has("--keys-file", "32 random bytes")
	list(strings.Repeat(" ", maxKeysSize)+testKey(1), exitUsage).has("64 KiB")
	cli(t, exitUsage, "list", dsn, "--keys-file", testKey(1)).lacks(testKey(1))
}
