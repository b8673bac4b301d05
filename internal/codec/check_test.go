package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

type node struct{ Left, Right *node }

func chain(depth int) (n *node) {
	for range depth {
		n = &node{Left: n}
	}
	return n
}

// jsonOnly hides its state from every codec but JSON.
type jsonOnly struct{ n int }

func (j jsonOnly) MarshalJSON() ([]byte, error) { return json.Marshal(j.n) }

// binaryOnly hides its state from JSON.
type binaryOnly struct{ n byte }

func (b binaryOnly) MarshalBinary() ([]byte, error) { return []byte{b.n}, nil }

func TestValuesThatWouldBeSpoiltAreRefused(t *testing.T) {
	type hidden struct{ n int }
	type locked struct {
		sync.Mutex
		n int
	}
	for _, codec := range []Codec{CBOR, JSON} {
		for _, c := range []struct {
			value any
			want  string
		}{
			{hidden{1}, "no exported field"},
			{&locked{n: 1}, "no exported field"},
			{map[string][]hidden{"a": {{1}}}, "no exported field"},
			{time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), "years 0 to 9999"},
			{time.Date(2000, 1, 1, 0, 0, 0, 0, time.FixedZone("", 61)), "whole minutes"},
			{map[any]int{nil: 1}, "nil key"},
			{chain(300), "500 levels"},
			{make(chan int), "unsupported type"},
		} {
			refuses(t, codec, &c.value, c.want)
		}
	}
	refuses(t, CBOR, &jsonOnly{1}, "no exported field")
	refuses(t, JSON, &binaryOnly{1}, "no exported field")
	if data, err := JSON.Marshal(&jsonOnly{1}); string(data) != "1" {
		t.Errorf("by its own method: got %q, %v", data, err)
	}
	if data, err := CBOR.Marshal(&binaryOnly{1}); string(data) != "\x41\x01" {
		t.Errorf("by its own method: got %q, %v", data, err)
	}
}

func refuses(t *testing.T, codec Codec, v any, want string) {
	t.Helper()
	if _, err := codec.Marshal(v); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one that says %q", err, want)
	}
}

func TestFieldHiddenFromJSONIsNotSilentlyDropped(t *testing.T) {
	type account struct {
		Name   string
		Secret string `json:"-"`
	}
	type embeds struct {
		account `json:"-"`
		N       int
	}
	full := account{"n", "s"}
	for _, v := range []any{full, &full, []account{{}, full}, map[string][1]*account{"a": {&full}}, struct{ Any any }{full}, map[account]bool{full: true}} {
		refuses(t, CBOR, &v, `add cbor:"Secret" to store it, or cbor:"-" to leave it out`)
	}
	refuses(t, CBOR, &embeds{account: full}, "would come back empty")
	roundTrip(t, CBOR, account{Name: "nothing to lose"})

	type tagged struct {
		Kept    string `json:"-" cbor:"Kept"`
		Dropped string `json:"-" cbor:"-"`
	}
	roundTrip(t, CBOR, tagged{Kept: "k"})
	for codec, v := range map[Codec]any{CBOR: tagged{"k", "d"}, JSON: full} {
		if _, err := codec.Marshal(&v); err != nil {
			t.Errorf("a field that the codec's own tag leaves out: %v", err)
		}
	}
}

func roundTrip[T any](t *testing.T, codec Codec, want T) {
	t.Helper()
	data, err := Encode(codec, "v", &want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode[T](codec, "v", data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %.100s, %v; want %.100s", fmt.Sprint(got), err, fmt.Sprint(want))
	}
}

func TestValuesWithinTheLimitsComeBack(t *testing.T) {
	type guarded struct {
		sync.Mutex
		Skipped *guarded `json:"-"`
		N       int
	}
	type sparse struct {
		A, B, C, D, E, F, G, H, I, J, K, L string `json:",omitempty"`
	}
	type inner struct{ Names map[string]string }
	type outer struct {
		inner
		When *time.Time
	}
	var nested any = "leaf"
	for range 490 {
		nested = []any{nested}
	}
	for _, codec := range []Codec{CBOR, JSON} {
		roundTrip(t, codec, chain(240))
		roundTrip(t, codec, nested)
		roundTrip(t, codec, outer{inner{map[string]string{"a": "b"}}, new(time.Unix(1, 2).UTC())})
		roundTrip(t, codec, &guarded{N: 1})
		roundTrip(t, codec, map[string]struct{}{"set": {}})
	}
	roundTrip(t, CBOR, make([]bool, 200_000))
	roundTrip(t, CBOR, slices.Repeat([]sparse{{}}, 100_000))
}
