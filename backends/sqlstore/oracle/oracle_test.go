package oracle

import (
	"cmp"
	"net"
	"strings"
	"testing"
	"time"

	goora "github.com/sijms/go-ora/v2"

	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// This dials nothing. The store's tests are in package sqlstore, and need
// SOJOURN_TEST_ORACLE_DSN.
func TestConfigure(t *testing.T) {
	for rest, want := range map[string]string{
		"/app":                          "TIMEOUT=2",
		"?sid=XE":                       "SID=XE",
		"/app?ssl=true":                 inspect.DescribeTLS(true, true),
		"/app?SSL=1&SSL%20VERIFY=1":     inspect.DescribeTLS(true, true),
		"/app?ssl=true&ssl%20verify=no": inspect.DescribeTLS(false, false),
		"/app?verify_peer_name=0":       inspect.DescribeTLS(true, false),

		"":                                     "error: name a service",
		"/app?ssl=false&verify_peer=1":         "error: ssl allows plaintext",
		"/app?ssl%20verify=0&verify_peer=1":    "error: ssl verify contradicts",
		"/app?ssl%20verify=true&verify_peer=0": "error: ssl verify asks",
		"/app?server_name=other.example":       "error: go-ora always expects",
	} {
		d, err := dsn.Parse("oracle://app:pw@db.example" + rest)
		if err != nil {
			t.Fatal(err)
		}
		server, err := configure(d, store.Config{})
		got := server.Identity
		if err := cmp.Or(err, d.Err()); err != nil {
			got = "error: " + err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", rest, got, want)
		}
	}
}

func TestLongValuesAreBlobs(t *testing.T) {
	if _, ok := blob(make([]byte, 32<<10)).(goora.Blob); !ok {
		t.Error("go-ora cannot bind 32 KiB as a []byte")
	}
}

func TestTimeoutBoundsTheLogin(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	start := time.Now()
	_, err = store.Open(t.Context(), "oracle://app:pw@"+silent.Addr().String()+"/app?timeout=2&read_timeout=1")
	if err == nil || !strings.Contains(err.Error(), "2s (timeout)") || time.Since(start) < 2*time.Second {
		t.Errorf("after %v: %v", time.Since(start), err)
	}
}
