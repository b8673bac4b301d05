// Package wire holds what all stored records have in common: their keys, their
// first two bytes, and the encoding of numbers and texts. docs/format.md lays
// out each kind of record.
package wire

import "encoding/binary"

// Format is the first byte of every stored value, and its Kind the second. Later
// formats keep those two bytes, which tell them from junk.
const Format = 1

// Kind says what a stored value holds.
type Kind byte

// No UTF-8 text has these bytes.
const (
	Session Kind = 0xF8 + iota
	UserList
	CacheIndex
	CacheEntry
	Transformed
)

// Begin appends the two bytes that start a value of some kind.
func Begin(dst []byte, kind Kind) []byte { return append(dst, Format, byte(kind)) }

// Encoded is a record ready for the store. With no Value, it is to be deleted.
type Encoded struct {
	Value        []byte
	Expires, Due int64
}

// maxNumber is the largest number that is stored.
const maxNumber = 1<<48 - 1

// AppendNumber appends a number from 0 to 2⁴⁸-1.
func AppendNumber(dst []byte, n int64) []byte { return binary.AppendUvarint(dst, uint64(n)) }

// AppendNumbers appends each number in turn.
func AppendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = AppendNumber(dst, n)
	}
	return dst
}

// AppendText appends a text after its length.
func AppendText[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(AppendNumber(dst, int64(len(s))), s...)
}

// Reader takes a body apart, without copying. After a fault it gives zeros, and
// OK is false.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a Reader at the start of body.
func NewReader(body []byte) Reader { return Reader{rest: body} }

// OK reports whether all that was read was well formed.
func (r *Reader) OK() bool { return !r.failed }

// Fail marks the body as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// More reports whether anything is left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Rest returns what is left to read.
func (r *Reader) Rest() []byte { return r.rest }

// Number undoes AppendNumber.
func (r *Reader) Number() int64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return int64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > maxNumber {
		r.Fail()
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

// Text undoes AppendText.
func (r *Reader) Text() []byte {
	if b := r.rest; len(b) > 0 && b[0] < 0x80 && int(b[0]) < len(b) { // Most are short.
		end := 1 + int(b[0])
		r.rest = b[end:]
		return b[1:end:end]
	}
	return r.take(r.Number())
}

// Fill reads exactly len(dst) bytes.
func (r *Reader) Fill(dst []byte) { copy(dst, r.take(int64(len(dst)))) }

func (r *Reader) take(n int64) []byte {
	if n > int64(len(r.rest)) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}
