// Package inspect is how a backend tells the doctor command what it knows of
// its servers.
package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/sojourn/sojourn/store"
)

// Inspector is implemented by the stores of this module.
type Inspector interface {
	// Inspect changes nothing. A question that the server refuses is not an
	// error: it goes into Report.Unknown.
	Inspect(ctx context.Context) (Report, error)
}

// Report describes a store. It holds no secret.
type Report struct {
	DSN      string   `json:"dsn"`      // as it was read, redacted; set by Of
	Backend  string   `json:"backend"`  // the backend and its client
	Topology string   `json:"topology"` // embedded, standalone, cluster, sentinel, sharded
	Prefix   string   `json:"prefix"`
	TLS      string   `json:"tls"` // see DescribeTLS; empty for an embedded store
	Nodes    []Node   `json:"nodes"`
	Risks    []string `json:"risks"`   // what loses sessions here, each with its cure
	Unknown  []string `json:"unknown"` // what the server would not tell
}

// Node is one server or file.
type Node struct {
	Addr    string         `json:"addr"`
	Role    string         `json:"role,omitempty"`
	Version string         `json:"version,omitempty"`
	Skew    *time.Duration `json:"skew_ns,omitempty"` // its clock less ours, if it tells
}

// DescribeTLS says what an encrypted connection verified.
func DescribeTLS(chain, name bool) string {
	switch {
	case chain && name:
		return "chain and host name verified"
	case chain:
		return "chain verified; host name NOT verified"
	case name:
		return "host name verified; chain NOT verified"
	}
	return "encrypted; chain and host name NOT verified"
}

// Plaintext is Report.TLS for a connection that is not encrypted.
const Plaintext = "off"

// Of inspects a store from store.Open, through any wrappers that have an Unwrap
// method. A backend that is no Inspector gives a report with the DSN alone.
func Of(ctx context.Context, s store.Store) (r Report, err error) {
	if in, ok := find[Inspector](s); ok {
		r, err = in.Inspect(ctx)
	}
	if named, ok := find[fmt.Stringer](s); ok {
		r.DSN = named.String()
	}
	return r, err
}

// find returns the outermost of s and the stores that it wraps to be a T.
func find[T any](s store.Store) (T, bool) {
	t, ok := s.(T)
	if w, wraps := s.(interface{ Unwrap() store.Store }); wraps && !ok {
		return find[T](w.Unwrap())
	}
	return t, ok
}
