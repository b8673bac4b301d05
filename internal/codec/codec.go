// Package codec encodes the values that applications keep in sessions and caches.
package codec

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/fxamacker/cbor/v2"

	"github.com/sojourn/sojourn/store"
)

// Codec encodes values. The interface of the same name in package sojourn documents it.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// The built-in codecs.
var (
	CBOR Codec = newCBOR()
	JSON Codec = jsonCodec{}
)

type cborCodec struct {
	enc          cbor.EncMode
	dec, anyKeys cbor.DecMode
}

var (
	cborChecker = checker{tags: []string{"cbor", "json"}, marshalers: []reflect.Type{
		reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	}}
	jsonChecker = checker{tags: []string{"json"}, marshalers: []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	}}
)

func newCBOR() *cborCodec {
	enc, err1 := cbor.EncOptions{
		Sort:          cbor.SortBytewiseLexical,
		Time:          cbor.TimeRFC3339Nano,
		TimeTag:       cbor.EncTagRequired,
		NaNConvert:    cbor.NaNConvertNone,
		InfConvert:    cbor.InfConvertNone,
		TextMarshaler: cbor.TextMarshalerTextString,
	}.EncMode()
	options := cbor.DecOptions{
		// Whatever passes the checker and fits a record must decode again.
		MaxNestedLevels:  2 * maxDepth,
		MaxArrayElements: store.MaxValueSize,
		MaxMapPairs:      store.MaxValueSize,
		UTF8:             cbor.UTF8DecodeInvalid,
		IntDec:           cbor.IntDecConvertSignedOrBigInt,
		TextUnmarshaler:  cbor.TextUnmarshalerTextString,
	}
	anyKeys, err2 := options.DecMode()
	options.DefaultMapType = reflect.TypeFor[map[string]any]()
	dec, err3 := options.DecMode()
	if err := errors.Join(err1, err2, err3); err != nil {
		panic(err) // The options are constants.
	}
	return &cborCodec{enc, dec, anyKeys}
}

func (c *cborCodec) Marshal(v any) ([]byte, error) {
	if err := cborChecker.check(v); err != nil {
		return nil, err
	}
	return c.enc.Marshal(v)
}

// Unmarshal gives the maps that interfaces hold as map[string]any, which is what
// most were, unless one of them has other keys.
func (c *cborCodec) Unmarshal(data []byte, v any) error {
	err := c.dec.Unmarshal(data, v)
	if _, unfit := errors.AsType[*cbor.UnmarshalTypeError](err); unfit {
		reflect.ValueOf(v).Elem().SetZero()
		return c.anyKeys.Unmarshal(data, v)
	}
	return err
}

// cborText returns the content of a CBOR text string of under 64 KiB. Most values
// in sessions are such, and this spares them the decoder's reflection.
func cborText(data []byte) ([]byte, bool) {
	switch n := len(data); {
	case n >= 1 && n <= 24 && int(data[0]) == 0x60+n-1:
		return data[1:], true
	case n >= 2 && data[0] == 0x78 && int(data[1]) == n-2:
		return data[2:], true
	case n >= 3 && data[0] == 0x79 && int(data[1])<<8|int(data[2]) == n-3:
		return data[3:], true
	}
	return nil, false
}

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error) {
	if err := jsonChecker.check(v); err != nil {
		return nil, err
	}
	return json.Marshal(v)
}

func (jsonCodec) Unmarshal(data []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber() // A float64 would round a 64-bit integer that is held in an interface.
	if err := d.Decode(v); err != nil {
		return err
	}
	if len(bytes.Trim(data[d.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("json: there is more after the value")
	}
	return nil
}

// ErrEncode means that a value could not be encoded.
var ErrEncode = errors.New("sojourn: cannot encode")

// Encode returns the stored form of a value, which is never nil. name is for errors.
func Encode[T any](c Codec, name string, v *T) ([]byte, error) {
	data, err := c.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("%w %q as %v: %w", ErrEncode, name, reflect.TypeFor[T](), err)
	}
	if data == nil {
		return []byte{}, nil
	}
	return unambiguous(c, data), nil
}

// unambiguous respells what would be valid in both built-in codecs, so that reading it
// with the wrong one is an error. That is only a few short numbers: JSON's 1 is CBOR's
// -18, and JSON's 900 is CBOR's -12337.
func unambiguous(c Codec, data []byte) []byte {
	if len(data) == 0 || len(data) > 3 || data[0] < '0' || data[0] > '9' {
		return data
	}
	switch c.(type) {
	case jsonCodec:
		if cbor.Wellformed(data) == nil {
			return append([]byte{' '}, data...)
		}
	case *cborCodec:
		var n int32
		if json.Valid(data) && c.Unmarshal(data, &n) == nil {
			const negativeInFourBytes = 0x3a
			return binary.BigEndian.AppendUint32([]byte{negativeInFourBytes}, uint32(-1-n))
		}
	}
	return data
}

// Decode undoes Encode. For nil, it returns the zero value.
func Decode[T any](c Codec, name string, data []byte) (zero T, err error) {
	if data == nil {
		return zero, nil
	}
	if _, isCBOR := c.(*cborCodec); isCBOR {
		var s T
		if p, isString := any(&s).(*string); isString {
			if text, ok := cborText(data); ok {
				*p = string(text)
				return s, nil
			}
		}
	}
	var out T
	if err := c.Unmarshal(data, &out); err != nil {
		return zero, fmt.Errorf("sojourn: cannot decode %q as %v: %w", name, reflect.TypeFor[T](), err)
	}
	return out, nil
}
