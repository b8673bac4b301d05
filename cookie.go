package sojourn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/internal/record"
	"github.com/sojourn/sojourn/store/dsn"
)

// Cookie shapes the session cookie. The zero value gives __Host-session, Secure,
// HttpOnly and SameSite=Lax, until the browser closes. Combinations that
// browsers would drop are refused when the Manager is made.
type Cookie struct {
	// Name is __Host-session by default, or plain session where Domain, Path or
	// Insecure rule that prefix out. Without its __Host- or __Secure-, and with a
	// colon, it is also the default prefix of the store's keys. Managers whose
	// names differ in that form share no session, even in one namespace.
	Name   string
	Domain string
	Path   string // "/" by default
	// SameSite is [http.SameSiteLaxMode] by default.
	SameSite    http.SameSite
	Partitioned bool
	// Persistent makes every session's cookie outlast the browser. For one
	// session's, see [Session.Remember].
	Persistent bool
	// Insecure drops Secure, for development over plain HTTP: Safari keeps no
	// Secure cookie from http://localhost. A TLS proxy in front needs no option.
	Insecure bool
	// ScriptAccess drops HttpOnly, so that a page's scripts can read the token.
	ScriptAccess bool
	// Disabled turns the cookie off, leaving [Options.Header] to carry the token.
	Disabled bool
}

func (c *Cookie) resolve() error {
	c.Path, c.SameSite = cmp.Or(c.Path, "/"), cmp.Or(c.SameSite, http.SameSiteLaxMode)
	hostOnly := c.Domain == "" && c.Path == "/" && !c.Insecure
	if c.Name == "" {
		if c.Name = "session"; hostOnly {
			c.Name = naming.HostCookie + c.Name
		}
	}
	var err error
	switch {
	case c.Path[0] != '/':
		err = errors.New("the Path must start with /")
	case c.SameSite < http.SameSiteDefaultMode || c.SameSite > http.SameSiteNoneMode:
		err = errors.New("SameSite is none of net/http's modes")
	case naming.HasPrefix(c.Name, naming.HostCookie) && !hostOnly:
		err = errors.New("browsers drop a __Host- cookie that has a Domain, a Path or Insecure: choose another Name")
	case c.Insecure && (naming.HasPrefix(c.Name, naming.SecureCookie) || c.SameSite == http.SameSiteNoneMode || c.Partitioned):
		err = errors.New("browsers drop an Insecure cookie that is named __Secure-, is Partitioned or has SameSite=None")
	case (naming.HasPrefix(c.Name, "__Http-") || naming.HasPrefix(c.Name, "__Host-Http-")) && (c.ScriptAccess || c.Insecure):
		err = errors.New("browsers drop a __Http- or __Host-Http- cookie that has ScriptAccess or Insecure: choose another Name")
	case isPublicSuffix(c.Domain):
		err = fmt.Errorf("browsers drop a cookie whose Domain is a public suffix, as %q is: give your site's own domain, or none", c.Domain)
	case len(c.Path) > 1024:
		err = errors.New("browsers ignore a Path of more than 1,024 bytes")
	default:
		err = cmp.Or(c.with("x", 0).Valid(), dsn.CheckPrefix(c.prefix()))
	}
	if err != nil {
		return fmt.Errorf("sojourn: Options.Cookie: %w", err)
	}
	return nil
}

// isPublicSuffix reports whether anyone can register a name under domain. A single
// label that the list lacks, such as localhost, may be a host of its own.
func isPublicSuffix(domain string) bool {
	domain = strings.ToLower(strings.Trim(domain, "."))
	suffix, icann := publicsuffix.PublicSuffix(domain)
	return suffix == domain && (icann || strings.Contains(domain, ".")) && net.ParseIP(domain) == nil
}

// prefix returns the default prefix of the store's keys.
func (c *Cookie) prefix() string { return naming.KeyPrefix(c.Name) }

func (c *Cookie) with(token string, maxAge int) *http.Cookie {
	return &http.Cookie{
		Name: c.Name, Value: token, MaxAge: maxAge, Domain: c.Domain, Path: c.Path,
		Secure: !c.Insecure, HttpOnly: !c.ScriptAccess, SameSite: c.SameSite, Partitioned: c.Partitioned,
	}
}

// maxCookies is how many different well-formed tokens of one request are looked up.
const maxCookies = 8

// tokens appends the well-formed tokens in a request's Cookie headers to found.
// It reads them in place, since Request.Cookies allocates for every cookie.
func (c *Cookie) tokens(found []record.Token, h http.Header) []record.Token {
	for _, line := range h["Cookie"] {
		for line != "" && len(found) < maxCookies {
			var pair string
			pair, line, _ = strings.Cut(line, ";")
			name, value, _ := strings.Cut(pair, "=")
			if strings.Trim(name, " \t") != c.Name {
				continue
			}
			if value = strings.Trim(value, " \t"); len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = value[1 : len(value)-1]
			}
			if token, ok := record.ParseToken(value); ok && !slices.Contains(found, token) {
				found = append(found, token)
			}
		}
	}
	return found
}
