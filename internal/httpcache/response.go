package httpcache

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
	"github.com/sojourn/sojourn/store"
)

// response is a stored response or, with vary alone, the way to its variants.
type response struct {
	expires int64 // stored with it, since a cache of the application's may keep it longer
	vary    []string
	fields  []field
	body    []byte
}

type field struct {
	name   string
	values []string
}

func (r *response) setDate(date int64) {
	r.fields = append(r.fields, field{"Date", []string{time.UnixMilli(date).UTC().Format(http.TimeFormat)}})
}

// age returns the time since the response was made. One that has no Date is taken to
// have been kept for all of ttl.
func (r *response) age(ttl, now int64) int64 {
	date := r.expires - ttl
	for _, f := range r.fields {
		if f.name == "Date" && len(f.values) == 1 {
			if t, err := time.Parse(http.TimeFormat, f.values[0]); err == nil {
				date = t.UnixMilli()
			}
		}
	}
	return max(now-date, 0)
}

func (r *response) replay(w http.ResponseWriter, age int64) {
	h := w.Header()
	for _, f := range r.fields {
		h[f.name] = f.values
	}
	h["Age"] = []string{strconv.FormatInt(age/millis.Second, 10)}
	_, _ = w.Write(r.body) // Only the client's leaving fails it.
}

func (r *response) encode() []byte {
	dst := wire.Begin(make([]byte, 0, len(r.body)+256), wire.CacheEntry)
	dst = wire.AppendText(appendTexts(wire.AppendNumber(dst, r.expires), r.vary), r.body)
	for _, f := range r.fields {
		dst = appendTexts(wire.AppendText(dst, f.name), f.values)
	}
	return dst
}

func decodeResponse(data []byte) (*response, error) {
	_, body, err := table.Split(data)
	if err != nil {
		return nil, err
	}
	in := wire.NewReader(body)
	r := &response{expires: in.Number(), vary: readTexts(&in), body: in.Text()}
	for in.More() {
		r.fields = append(r.fields, field{string(in.Text()), readTexts(&in)})
	}
	if !in.OK() {
		return nil, store.ErrCorrupt
	}
	return r, nil
}

func appendTexts(dst []byte, all []string) []byte {
	dst = wire.AppendNumber(dst, int64(len(all)))
	for _, s := range all {
		dst = wire.AppendText(dst, s)
	}
	return dst
}

func readTexts(in *wire.Reader) (all []string) {
	for n := in.Number(); n > 0 && in.OK(); n-- {
		all = append(all, string(in.Text()))
	}
	return all
}
