// Package operator lets the sojourn command ask for what no application should.
package operator

import "github.com/sojourn/sojourn/store"

// EveryCookie marks a store whose Manager administers all the sessions in its
// namespace, whichever cookie each belongs to.
type EveryCookie struct{ store.Store }

// Unwrap returns the store itself.
func (s EveryCookie) Unwrap() store.Store { return s.Store }
