package sojourn

import "github.com/sojourn/sojourn/internal/codec"

// Codec encodes the values of sessions, flash messages and caches. Both methods
// are given a pointer. Equal values should encode alike, or [Key.Ref] will save
// what has not changed. Unmarshal must neither change nor keep data.
//
// One codec cannot read what another has stored, so choose before going live.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

var (
	// CBOR is the default codec. It needs no type registration, follows cbor and
	// json struct tags, and is exact for times, 64-bit numbers and any bytes in a
	// string. Like encoding/json, it stores exported fields only.
	//
	// It refuses a value with something in a field that is tagged json:"-", unless a
	// cbor tag says whether to store that field.
	CBOR Codec = codec.CBOR
	// JSON is encoding/json, for values that other languages read.
	JSON Codec = codec.JSON
)
