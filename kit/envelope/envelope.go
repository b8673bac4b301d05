// Package envelope packs a record into one value, for servers that store
// nothing beside it.
//
// Format 1, with numbers big-endian and times in Unix milliseconds (0: never):
//
//	0   1  0xF5, which no UTF-8 text contains
//	1   1  format<<1, plus 1 if the due time is present
//	2   8  version
//	10  6  expires
//	16  6  due, if present
//	       the value
package envelope

import (
	"encoding/binary"
	"slices"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/store"
)

const (
	// Magic is the first byte of every envelope, in any format.
	Magic = 0xF5
	// Format is the format that this build writes, and the newest it reads.
	Format = 1
	// HeaderSize is the length of the header with no due time.
	HeaderSize = 16

	timeSize = 6
)

// Append appends the envelope of r, at r.Version, to dst.
func Append(dst []byte, r store.Record) []byte {
	dst = slices.Grow(dst, HeaderSize+timeSize+len(r.Value))
	kind := byte(Format << 1)
	if !r.Due.IsZero() {
		kind |= 1
	}
	dst = binary.BigEndian.AppendUint64(append(dst, Magic, kind), uint64(r.Version))
	dst = appendTime(dst, clock.Millis(r.Expires))
	if kind&1 != 0 {
		dst = appendTime(dst, clock.Millis(r.Due))
	}
	return append(dst, r.Value...)
}

// Decode reads an envelope. The record's Value is a part of b. On
// store.ErrCorrupt or store.ErrFormat the record has its Key alone.
func Decode(key string, b []byte) (store.Record, error) {
	if len(b) < 2 || b[0] != Magic || b[1]>>1 == 0 {
		return store.Record{Key: key}, store.ErrCorrupt
	}
	if b[1]>>1 > Format {
		return store.Record{Key: key}, store.ErrFormat
	}
	size := HeaderSize + timeSize*int(b[1]&1)
	if len(b) < size || binary.BigEndian.Uint64(b[2:]) == 0 {
		return store.Record{Key: key}, store.ErrCorrupt
	}
	r := store.Record{
		Key:     key,
		Value:   b[size:len(b):len(b)],
		Version: store.Version(binary.BigEndian.Uint64(b[2:])),
		Expires: clock.Time(timeBefore(b, HeaderSize)),
	}
	if size > HeaderSize {
		r.Due = clock.Time(timeBefore(b, size))
	}
	return r, nil
}

func appendTime(dst []byte, ms int64) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(ms>>32))
	return binary.BigEndian.AppendUint32(dst, uint32(ms))
}

// timeBefore reads the time that ends at b[end].
func timeBefore(b []byte, end int) int64 {
	return int64(binary.BigEndian.Uint64(b[end-8:]) & clock.MaxMillis)
}
