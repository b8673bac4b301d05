package integration_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

func request(method, target, token string) *http.Request {
	r := httptest.NewRequest(method, target, nil)
	r.Header = visit(token).Header
	return r
}

// changing answers with the status in the request's Status header, and a Location.
func changing(x exchange) {
	x.w.Header().Set("Vary", "Accept")
	if status, _ := strconv.Atoi(x.r.Header.Get("Status")); status != 0 {
		x.w.Header()["Location"] = x.r.Header["Location"]
		x.w.WriteHeader(status)
	}
}

func TestSuccessfulChangeInvalidatesItsURL(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, o := range []*ResponseCache{nil, ownCache()} {
			reads, changes, token := a.route(o, changing), b.route(o, changing), a.saved().Token()
			// rendered says, for each of four responses, whether the handler ran for it.
			rendered := func() (all string) {
				for _, r := range []*http.Request{
					request("GET", "/items/1?x=1", token), withHeader(request("GET", "/items/1?x=1", token), "Accept", "text/csv"),
					request("HEAD", "/items/1?x=1", token), request("GET", "/items/2", token),
				} {
					before := reads.runs.Load()
					ask(reads, r)
					all += fmt.Sprint(reads.runs.Load() - before)
				}
				return all
			}
			equal(t, "at first", rendered(), "1111")
			for _, c := range []struct{ method, target, status, location, want string }{
				{"POST", "/items/1?x=1", "", "", "1110"},
				{"PUT", "/items/1?x=1", "204", "", "1110"},
				{"DELETE", "/items/2", "200", "", "0001"},
				{"PATCH", "/items/2", "400", "", "0000"},
				{"POST", "/items/2", "500", "", "0000"},
				{"OPTIONS", "/items/2", "200", "", "0000"},
				{"POST", "/items/1", "200", "", "0000"},
				{"POST", "/items/edit", "303", "2", "0001"},
				{"POST", "/items/edit", "201", "https://example.com/items/2", "0001"},
				{"POST", "/items/edit", "303", "https://other.example/items/2", "0000"},
			} {
				ask(changes, withHeader(withHeader(request(c.method, c.target, token), "Status", c.status), "Location", c.location))
				equal(t, fmt.Sprint(c), rendered(), c.want)
			}
			equal(t, "keys", a.load(token).Keys(), []string{"colour"})
		}
	})
}

func TestResponseRenderedBeforeAChangeIsNotServedAfterIt(t *testing.T) {
	timed(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		for _, o := range []*ResponseCache{nil, ownCache()} {
			crossings(a, b, func() (get, post, verify func()) {
				token, version := a.saved().Token(), new(collected[int])
				show := func(x exchange) {
					all := version.take()
					version.add(all...)
					x.w.Header().Set("Version", fmt.Sprint(len(all)))
				}
				return func() { ask(a.route(o, show), request("GET", "/", token)) },
					func() { ask(b.route(o, func(exchange) { version.add(1) }), request("POST", "/", token)) },
					func() {
						equal(t, "version", ask(a.route(o, show), request("GET", "/", token)).header.Get("Version"), "1")
					}
			})
		}
	})
}

func TestAgeAndExpires(t *testing.T) {
	date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	timed(t, func(t *testing.T, at site) {
		p := at.start(Options{})
		for name, c := range map[string]struct {
			header     func() http.Header
			fresh, age time.Duration // for how long from now, and its age by then
		}{
			"nothing said":         {func() http.Header { return nil }, time.Minute, time.Minute},
			"Expires soon":         {func() http.Header { return http.Header{"Expires": {date(10 * time.Second)}} }, 10 * time.Second, 10 * time.Second},
			"Expires after TTL":    {func() http.Header { return http.Header{"Expires": {date(time.Hour)}} }, time.Minute, time.Minute},
			"Expires past":         {func() http.Header { return http.Header{"Expires": {date(-time.Hour)}} }, 0, 0},
			"Expires: 0":           {func() http.Header { return http.Header{"Expires": {"0"}} }, 0, 0},
			"max-age over Expires": {func() http.Header { return http.Header{"Expires": {"0"}, "Cache-Control": {"max-age=5"}} }, 5 * time.Second, 5 * time.Second},
			"already aged":         {func() http.Header { return http.Header{"Age": {"90"}, "Cache-Control": {"max-age=100"}} }, 10 * time.Second, 100 * time.Second},
			"an earlier Date":      {func() http.Header { return http.Header{"Date": {date(-time.Minute)}, "Cache-Control": {"max-age=60"}} }, 0, 0},
		} {
			rt, token := p.route(nil, func(x exchange) {
				for name, values := range c.header() {
					x.w.Header()[name] = values
				}
			}), p.saved().Token()
			ask(rt, visit(token))
			if c.fresh > 0 {
				pass(c.fresh - time.Second)
				res := ask(rt, visit(token))
				equal(t, name+": body, Age and Date", []string{res.body, res.header.Get("Age"), res.header.Get("Date")},
					[]string{" #1", fmt.Sprint(c.age.Seconds() - 1), date(time.Second - c.age)})
				pass(time.Second)
			}
			equal(t, name+": once it is stale", ask(rt, visit(token)).body, " #2")
		}

		rt, token := p.route(nil, nil), p.saved().Token()
		for i, c := range []struct{ asks, body string }{{"", " #1"}, {"max-age=30", " #1"}, {"max-age=30", " #2"}, {"min-fresh=30", " #2"}, {"min-fresh=30", " #3"}, {"max-age=0", " #4"}} {
			equal(t, fmt.Sprint("request ", i), ask(rt, withHeader(visit(token), "Cache-Control", c.asks)).body, c.body)
			pass(20 * time.Second)
		}
	})
}
