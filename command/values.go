package command

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/command/internal/safetext"
)

// rawCodec hands over a value as it is stored, whatever codec wrote it.
type rawCodec struct{}

func (rawCodec) Marshal(any) ([]byte, error) { return nil, errors.ErrUnsupported }

func (rawCodec) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = bytes.Clone(data)
	return nil
}

const (
	codecCBOR = "cbor"
	codecJSON = "json"
)

var codecs = []string{codecCBOR, codecJSON}

// value is one key of a session. Codec and Value are empty unless it was decoded.
type value struct {
	Key   string          `json:"key"`
	Codec string          `json:"codec,omitempty"`
	Value json.RawMessage `json:"value,omitempty"`
	Raw   []byte          `json:"raw"`
	text  string          // for people
}

// readValues decodes a session's values with the codec named, or else the one
// that they show. Some small numbers are both: JSON's 3 is CBOR's -20. Then the
// session's other values decide, and if they cannot, neither is picked.
func readValues(s *sojourn.Session, codec string) ([]value, error) {
	type readings struct{ cbor, json string }
	keys := s.Keys()
	values, all := make([]value, len(keys)), make([]readings, len(keys))
	var onlyCBOR, onlyJSON bool
	for i, key := range keys {
		raw, err := sojourn.Key[[]byte](key).Get(s)
		if err != nil {
			return nil, err
		}
		r := &all[i]
		if codec != codecJSON {
			r.cbor = fromCBOR(raw)
		}
		if codec != codecCBOR && utf8.Valid(raw) {
			r.json, _ = safetext.JSON(json.RawMessage(raw)) // Empty if it is not JSON.
		}
		onlyCBOR, onlyJSON = onlyCBOR || r.cbor != "" && r.json == "", onlyJSON || r.json != "" && r.cbor == ""
		values[i] = value{Key: key, Raw: raw}
	}
	for i, r := range all {
		v := &values[i]
		switch {
		case r.cbor == "" && r.json == "":
			v.text = "hex " + hex.EncodeToString(v.Raw)
		case r.json == "", r.cbor != "" && onlyCBOR && !onlyJSON:
			v.Codec, v.Value, v.text = codecCBOR, json.RawMessage(r.cbor), r.cbor
		case r.cbor == "", onlyJSON && !onlyCBOR:
			v.Codec, v.Value, v.text = codecJSON, json.RawMessage(r.json), r.json
		default:
			v.text = fmt.Sprintf("%s in CBOR, or %s in JSON: see --codec", r.cbor, r.json)
		}
	}
	return values, nil
}

// fromCBOR returns a CBOR value as JSON, or "" if raw is none. One that JSON
// cannot hold becomes a string in CBOR's diagnostic notation.
func fromCBOR(raw []byte) string {
	var v any
	ok := sojourn.CBOR.Unmarshal(raw, &v) == nil
	if ok {
		v, ok = forJSON(v)
	}
	if !ok {
		notation, err := cbor.Diagnose(raw)
		if err != nil {
			return ""
		}
		v = notation
	}
	text, _ := safetext.JSON(v) // Empty for a time past the year 9999.
	return text
}

// forJSON converts what CBOR decoded, and reports whether nothing was lost.
func forJSON(v any) (_ any, ok bool) {
	switch v := v.(type) {
	case map[any]any:
		object := make(map[string]any, len(v))
		for key, item := range v {
			switch key.(type) {
			case string, int64, bool:
			default:
				return nil, false
			}
			if object[fmt.Sprint(key)], ok = forJSON(item); !ok {
				return nil, false
			}
		}
		return object, len(object) == len(v)
	case map[string]any:
		for key, item := range v {
			if v[key], ok = forJSON(item); !ok {
				return nil, false
			}
		}
	case []any:
		for i, item := range v {
			if v[i], ok = forJSON(item); !ok {
				return nil, false
			}
		}
	case float64:
		return v, !math.IsNaN(v) && !math.IsInf(v, 0)
	case big.Int:
		return &v, true
	case cbor.Tag, cbor.SimpleValue:
		return nil, false
	}
	return v, true
}
