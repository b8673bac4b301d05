package envelope

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/sojourn/sojourn/store"
)

// golden is what each file in testdata holds. Later releases must read them all.
var golden = map[string]store.Record{
	"format1-plain.bin":   {Key: "key", Version: 1, Value: []byte{}},
	"format1-expires.bin": {Key: "key", Version: 0x0102030405060708, Value: []byte("value\x00\xff"), Expires: time.UnixMilli(1800000000123)},
	"format1-due.bin":     {Key: "key", Version: 1<<64 - 1, Value: []byte("value"), Expires: time.UnixMilli(253402300799999), Due: time.UnixMilli(1800000000123)},
}

func TestGolden(t *testing.T) {
	for name, want := range golden {
		b, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode("key", b)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: decoded as %v, %v", name, got, err)
		}
		if cap(got.Value) != len(got.Value) {
			t.Errorf("%s: an append to the value would overwrite what follows it", name)
		}
		if got := Append([]byte("kept"), want); string(got) != "kept"+string(b) {
			t.Errorf("%s: encoded as %x; want %x", name, got, b)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	const version, never = "\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x00\x00"
	for b, want := range map[string]error{
		"":                                      store.ErrCorrupt,
		"\xf5":                                  store.ErrCorrupt,
		"another application's value":           store.ErrCorrupt,
		"\xf5\x00" + version + never:            store.ErrCorrupt,
		"\xf5\x02" + version + never[1:]:        store.ErrCorrupt,
		"\xf5\x03" + version + never + "short":  store.ErrCorrupt,
		"\xf5\x02" + "\x00\x00" + never + never: store.ErrCorrupt,
		"\xf5\x04":                              store.ErrFormat,
		"\xf5\xff" + version + never:            store.ErrFormat,
	} {
		if r, err := Decode("key", []byte(b)); !errors.Is(err, want) || !reflect.DeepEqual(r, store.Record{Key: "key"}) {
			t.Errorf("%q: got %v, %v; want %v", b, r, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, r := range golden {
		f.Add(Append(nil, r))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		r, err := Decode("key", b)
		if err != nil {
			if !store.Unreadable(err) {
				t.Fatal(err)
			}
			return
		}
		again, err := Decode("key", Append(nil, r))
		if err != nil || !reflect.DeepEqual(again, r) || r.Version == 0 || !bytes.HasSuffix(b, r.Value) {
			t.Errorf("%x gave %v, and then %v, %v", b, r, again, err)
		}
	})
}
