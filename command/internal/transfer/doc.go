// Package transfer copies a namespace from one store to another.
//
// It moves records as they are stored, so it needs no keys and knows nothing of
// sessions but this: a logout may just delete a record. A record that only one
// end has may therefore be a session that has ended at the other. So the
// destination keeps a mark of the copy, after which missing records are added
// only on demand, and a second pass looks for records that the source lacks.
package transfer
