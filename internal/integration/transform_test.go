package integration_test

import (
	"bytes"
	"compress/flate"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/sojourn/sojourn"
)

// deflate compresses large records, unless it has an error to give.
type deflate struct{ err error }

func (deflate) Name() string { return "flate" }

func (d deflate) Encode(_ string, record []byte) ([]byte, error) {
	if d.err != nil || len(record) < 1000 {
		return nil, d.err
	}
	var out bytes.Buffer
	w := must(flate.NewWriter(&out, flate.BestSpeed))
	must(w.Write(record))
	err := w.Close()
	return out.Bytes(), err
}

func (d deflate) Decode(_ string, stored []byte) ([]byte, error) {
	if d.err != nil {
		return nil, d.err
	}
	return io.ReadAll(flate.NewReader(bytes.NewReader(stored)))
}

func TestOwnTransformBeforeEncryption(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{Transforms: []Transform{deflate{}, ring(1)}, RequireTransform: true})
		s, long := a.loggedIn("user-1"), strings.Repeat("dark ", 20_000)
		check(shade.Set(s, long))
		check(s.Save(bg))
		atMost(t, "bytes", len(must(a.raw.Get(bg, s.ID())).Value), 2000)
		equal(t, "value", must(shade.Get(b.load(s.Token()))), long)
	})
}

func TestFailingTransformLogsNobodyOut(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		good, bad := at.start(Options{Transforms: []Transform{deflate{}}}), at.start(Options{Transforms: []Transform{deflate{errOutage}}})
		token := good.serve(visit(), paint(strings.Repeat("x", 2000))).token()
		for _, token := range []string{token, ""} {
			res := bad.serve(visit(token), paint("blue"))
			equal(t, "status and cookies", []int{res.status, len(res.cookies())}, []int{http.StatusServiceUnavailable, 0})
			bad.wantReport(errOutage)
		}
		equal(t, "opens", good.opens(token), true)
	})
}

func TestRewriteLosesNoWrite(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(encrypted(1))
		for _, rewriteFirst := range []bool{true, false} {
			eachGap(func(n int) (more bool) {
				s := a.saved()
				check(pages.Put(bg, s, "/", "old", 0))
				rewrite := func() { must(b.Rewrite(bg)) }
				write := func() { check(writings["Save"](s)); check(pages.Put(bg, s, "/", "new", 0)) }
				if rewriteFirst {
					more = b.interleave(n, rewrite, write)
				} else {
					more = a.interleave(n, write, rewrite)
				}
				s = b.load(s.Token())
				equal(t, "colour and page", must(colour.Get(s))+" "+maybe(pages.Get(bg, s, "/")).v, "blue new")
				check(s.Destroy(bg))
				return more
			})
		}
	})
}
