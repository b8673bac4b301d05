package command

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/sojourn/sojourn"
)

type shown struct{ Values []value }

func TestShow(t *testing.T) {
	dsn, _ := held(t)
	s := visit(t, application(t, dsn, sojourn.Options{}), "user-1", map[string]any{"cart": []string{"tea"}})
	_, secret, _ := strings.Cut(s.Token(), ".")
	for _, id := range []string{s.ID(), " " + strings.ToLower(s.ID()), s.Token()} {
		cli(t, exitOK, "show", dsn, id).has("ID "+s.ID(), "User user-1", `cart 5 B ["tea"]`).lacks(secret)
	}
	cli(t, exitNotFound, "show", dsn, absentID+"."+secret).has("no such session").lacks(secret)
}

func TestValues(t *testing.T) {
	type item struct {
		Name string
		N    uint64
	}
	for _, tc := range []struct {
		codec sojourn.Codec
		value any
		want  string
	}{
		{sojourn.CBOR, item{"<tea>", math.MaxUint64}, `{"N":18446744073709551615,"Name":"<tea>"}`},
		{sojourn.CBOR, new(big.Int).Lsh(big.NewInt(1), 70), "1180591620717411303424"},
		{sojourn.CBOR, time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC), `"2030-01-02T03:04:05.000000006Z"`},
		{sojourn.CBOR, map[int][]byte{1: {0xff}}, `{"1":"/w=="}`},
		{sojourn.CBOR, map[any]bool{1: true, "1": false}, `"{1: true, \"1\": false}"`},
		{sojourn.CBOR, map[item]int{{}: 1}, `"{{\"N\": 0, \"Name\": \"\"}: 1}"`},
		{sojourn.CBOR, []float64{math.Inf(1)}, `"[Infinity]"`},
		{sojourn.CBOR, nil, "null"},
		{sojourn.CBOR, -20, "-20"},
		{sojourn.JSON, 3, "3"},
		{sojourn.JSON, item{"tea", math.MaxUint64}, `{"Name":"tea","N":18446744073709551615}`},
	} {
		dsn, _ := held(t)
		s := visit(t, application(t, dsn, sojourn.Options{Codec: tc.codec}), "", map[string]any{"a": tc.value, "b": "text"})
		if got := objects[shown](cli(t, exitOK, "show", dsn, s.ID(), "--json"))[0].Values[0]; string(got.Value) != tc.want {
			t.Errorf("%v: got %s; want %s", tc.value, got.Value, tc.want)
		}
	}
}

// plainJSON stores numbers as the first release's JSON codec did.
type plainJSON struct{ sojourn.Codec }

func TestAnAmbiguousValueIsNotGuessed(t *testing.T) {
	dsn, _ := held(t)
	s := visit(t, application(t, dsn, sojourn.Options{Codec: plainJSON{sojourn.JSON}}), "", map[string]any{"n": 3})
	cli(t, exitOK, "show", dsn, s.ID()).has("-20 in CBOR, or 3 in JSON")
	cli(t, exitOK, "show", dsn, s.ID(), "--json").has(`{"key":"n","raw":"Mw=="}`)
	cli(t, exitOK, "show", dsn, s.ID(), "--json", "--codec", "json").has(`"codec":"json","value":3`)
	cli(t, exitOK, "show", dsn, s.ID(), "--json", "--codec", "cbor").has(`"codec":"cbor","value":-20`)
}

type foreignCodec struct{ sojourn.Codec }

func (foreignCodec) Marshal(any) ([]byte, error) { return []byte("\xff\x1b"), nil }

func TestAForeignValueIsHex(t *testing.T) {
	dsn, _ := held(t)
	s := visit(t, application(t, dsn, sojourn.Options{Codec: foreignCodec{}}), "", map[string]any{"n": 3})
	cli(t, exitOK, "show", dsn, s.ID()).has("hex ff1b")
}
