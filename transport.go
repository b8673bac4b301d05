package sojourn

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sojourn/sojourn/internal/httpheader"
	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/internal/session"
)

const authorization = "Authorization"

func (o *Options) checkHeader() error {
	o.Header = http.CanonicalHeaderKey(o.Header)
	switch {
	case o.Header == "" && o.Cookie.Disabled:
		return errors.New("sojourn: Options.Cookie.Disabled needs Options.Header, or nothing would carry the token")
	case o.Header != "" && (&http.Cookie{Name: o.Header}).Valid() != nil, o.Header == "Cookie":
		// Header and cookie names have one grammar.
		return errors.New("sojourn: Options.Header must be a header's name alone, such as Authorization or X-Session-Token")
	}
	return nil
}

// responseHeader names the header in which new tokens go back.
func (o *Options) responseHeader() string {
	if o.Header == authorization {
		return "X-Session-Token"
	}
	return o.Header
}

// headerToken returns the token in a request's token header, and whether the
// client uses that header for sessions: with a token, or empty to ask for one.
// Anything else in it is some other credential.
func (o *Options) headerToken(h http.Header) (_ record.Token, used bool) {
	if o.Header == "" || len(h[o.Header]) == 0 {
		return "", false
	}
	text := h[o.Header][0]
	if o.Header == authorization {
		if !naming.HasPrefix(text, "Bearer") {
			return "", false
		}
		text = text[len("Bearer"):]
	}
	token, ok := record.ParseToken(text)
	return token, ok || strings.TrimSpace(text) == ""
}

// tokens appends the well-formed tokens that a request presents to found.
func (o *Options) tokens(found []record.Token, h http.Header) []record.Token {
	token, used := o.headerToken(h)
	switch {
	case token != "":
		return append(found, token)
	case used || o.Cookie.Disabled:
		return found
	}
	return o.Cookie.tokens(found, h)
}

// deliver puts a token, or with none the end of the old one, in a response, the
// way that its request came. A browser that uses the cookie never gets the
// header, where its scripts could read the token.
func (o *Options) deliver(response, request http.Header, reply session.Reply) {
	if !reply.Send {
		return
	}
	_, byHeader := o.headerToken(request)
	byHeader = byHeader || o.Cookie.Disabled
	if !byHeader {
		response.Add("Set-Cookie", o.Cookie.with(reply.Token, reply.MaxAge).String())
		// A client that has shown nothing yet, and is no browser, may want either.
		byHeader = o.Header != "" && request["Sec-Fetch-Site"] == nil && request["Origin"] == nil && len(o.Cookie.tokens(nil, request)) == 0
	}
	if byHeader {
		response.Set(o.responseHeader(), reply.Token)
	}
	// Whatever the handler said, no cache may hand this to someone else.
	for name := range response {
		if strings.HasSuffix(name, "Cache-Control") || name == "Surrogate-Control" || name == "X-Accel-Expires" {
			delete(response, name)
		}
	}
	response.Set("Cache-Control", "private, no-store")
}

// vary adds the headers that carry the token to a response's Vary. It uses room,
// which is the request's own, for a response that has none.
func (o *Options) vary(h http.Header, room []string) {
	names := h["Vary"]
	if names == nil {
		names = room
	} else {
		names = slices.Clip(names)
	}
	if !o.Cookie.Disabled && !varies(names, "Cookie") {
		names = append(names, "Cookie")
	}
	if o.Header != "" && !varies(names, o.Header) {
		names = append(names, o.Header)
	}
	h["Vary"] = names
}

func varies(lines []string, name string) bool {
	for item := range httpheader.Items(lines) {
		if item == "*" || strings.EqualFold(item, name) {
			return true
		}
	}
	return false
}
