package codec

import (
	"strings"
	"testing"
)

// The short cut must agree with the decoder on whatever it accepts.
func FuzzCBORText(f *testing.F) {
	for _, size := range []int{0, 1, 23, 24, 255, 256, 65535} {
		data, err := CBOR.Marshal(strings.Repeat("\xff", size))
		if _, ok := cborText(data); err != nil || !ok {
			f.Fatalf("a string of %d bytes is not taken: %v", size, err)
		}
		f.Add(data)
		f.Add(append(data, 0))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, ok := cborText(data); ok {
			var want string
			if err := CBOR.Unmarshal(data, &want); err != nil || string(text) != want {
				t.Fatalf("%x gives %q, and the decoder %q, %v", data, text, want, err)
			}
		}
	})
}

func TestOneCodecNeverMisreadsTheOther(t *testing.T) {
	values := []any{true, false, nil, "", "1", 0.5, []int{}, map[string]int{}}
	for n := -20_000; n <= 1100; n++ {
		values = append(values, n)
	}
	for _, v := range values {
		for writer, reader := range map[Codec]Codec{CBOR: JSON, JSON: CBOR} {
			if n, ok := v.(int); ok {
				roundTrip(t, writer, n)
			}
			data, err := Encode(writer, "v", &v)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Decode[any](reader, "v", data); err == nil {
				t.Errorf("%v, stored as %q, was read by the other codec as %v", v, data, got)
			}
		}
	}
}
