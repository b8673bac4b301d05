package mysql

import (
	"cmp"
	"strings"
	"testing"

	"github.com/sojourn/sojourn/kit/inspect"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

// These tests dial nothing.

func TestTLSSpellings(t *testing.T) {
	verified, unverified := inspect.DescribeTLS(true, true), inspect.DescribeTLS(false, false)
	for params, want := range map[string]string{
		"":                                "optional",
		"ssl-mode=PREFERRED":              "optional",
		"ssl-mode=DISABLED":               "off",
		"useSSL=false":                    "off",
		"ssl-mode=REQUIRED":               unverified,
		"useSSL=true":                     unverified,
		"tls=skip-verify":                 unverified,
		"sslaccept=accept_invalid_certs":  unverified,
		"sslMode=VERIFY_CA":               inspect.DescribeTLS(true, false),
		"sslMode=VERIFY_IDENTITY":         verified,
		"sslMode=verify-full&useSSL=true": verified,
		"sslaccept=strict":                verified,
		"tls=true":                        verified,
		"ssl-mode=REQUIRED&verify_peer=1": verified,
		"verify_peer=0":                   inspect.DescribeTLS(false, true),
	} {
		d, err := dsn.Parse("jdbc:mysql://db.example/app?" + params)
		if err != nil {
			t.Fatal(err)
		}
		native, err1 := readTLS(d)
		secure, optional, err2 := resolveTLS(native, d.TLSOptions(), nil, false)
		got := "off"
		if optional {
			got = "optional"
		} else if secure != nil {
			got = inspect.DescribeTLS(secure.Verifies())
		}
		if err := cmp.Or(err1, err2, d.Err()); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", params, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for rest, want := range map[string]string{
		"":                                                "no database",
		"/app?ssl-mode=DISABLED&verify_peer=1":            "contradicts",
		"/app?ssl-mode=PREFERRED&ssl-ca=a.pem":            "contradicts",
		"/app?ssl-mode=REQUIRED&tls=false":                "contradicts",
		"/app?tls=true&useSSL=false":                      "contradicts",
		"/app?sslaccept=strict&verify_peer=0":             "turns off",
		"/app?ssl-mode=yes":                               "verify_identity",
		"/app?allowCleartextPasswords=true&tls=preferred": "needs TLS",
		"/app?socket=/run/mysqld.sock":                    "contradicts",
		"/app?charset=utf8%3BSELECT%201":                  "one name",
		"/app?sql_mode=ANSI":                              "unknown parameter",
	} {
		d, err := dsn.Parse("mysql://app:hunter2@db.example" + rest)
		if err == nil {
			_, err = configure(d, store.Config{})
			err = cmp.Or(err, d.Err())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", rest, err, want)
		}
	}
}
