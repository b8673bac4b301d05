package record

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
)

// Policy is what a Manager's options say about its sessions.
type Policy struct {
	Realm          Realm
	Idle, Lifetime Default
	Persistent     bool  // every cookie outlasts the browser
	Grace          int64 // how long a rotated token works after the new one's first use
	Retention      int64 // how long an end is kept for listeners
	// KeepsRecords, if set, reports whether the store is sure, just now, not to lose one
	// record and keep another.
	KeepsRecords func() bool
	// Listening says that some process is to hear of the ends of sessions. It is
	// the one field that can change, when the first listener is added.
	Listening atomic.Bool
}

func (p *Policy) keepsRecords() bool { return p.KeepsRecords != nil && p.KeepsRecords() }

// Default is a timeout of the sessions that do not choose their own.
type Default struct {
	Length int64
	// Stated says that the application named this length. Only then does it shorten
	// sessions that were stored with a longer one.
	Stated bool
}

// Realm is the sessions of one cookie name. Realms may share a namespace, and
// still have their own tokens, users and listeners.
type Realm struct {
	name string
	id   int64
}

const defaultRealmID = 1

var (
	// DefaultRealm is that of the default cookie.
	DefaultRealm = Realm{id: defaultRealmID}
	// EveryRealm covers all sessions of a namespace, for the operator's command. Its
	// tokens are those of DefaultRealm.
	EveryRealm = Realm{}
)

// NamedRealm returns the realm of any other cookie.
func NamedRealm(name string) Realm {
	sum := sha256.Sum256([]byte(name))
	return Realm{name, defaultRealmID + 1 + int64(binary.BigEndian.Uint64(sum[:])>>17)}
}

// ID returns a number that stands for the realm, or 0 for EveryRealm.
func (m Realm) ID() int64 { return m.id }

// RealmID returns the ID of the session's realm, or 0 if the record does not say.
func (r *Record) RealmID() int64 { return r.realm }

// Covers reports whether a session belongs to the realm. A record that does not
// say belongs to every realm until its token is next used, so that no revocation
// misses it.
func (m Realm) Covers(r *Record) bool { return r.realm == m.id || r.realm == 0 || m.id == 0 }
