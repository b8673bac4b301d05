package integration_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"testing"
	"time"

	. "github.com/sojourn/sojourn"
)

type sample struct {
	Min   int64
	Max   uint64
	Float float64
	Bytes []byte
	Text  string
	Map   map[string][]int
	Addr  netip.Addr
	Big   *big.Int
	Wait  time.Duration
}

type gobCodec struct{}

func (gobCodec) Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(v)
	return b.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, v any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(v)
}

func TestValuesAreExact(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		every := make([]byte, 256)
		for i := range every {
			every[i] = byte(i)
		}
		for _, codec := range []Codec{nil, JSON, gobCodec{}} {
			a, b := at.pair(Options{Codec: codec})
			want := sample{
				math.MinInt64, math.MaxUint64, math.SmallestNonzeroFloat64, every, string(every),
				map[string][]int{"a": {1}}, netip.MustParseAddr("2001:db8::1"), new(big.Int).Lsh(big.NewInt(1), 99), Never,
			}
			if codec == JSON {
				want.Text = "é\x00<>" // JSON has no way to write other bytes.
			}
			when := time.Date(2262, 4, 12, 1, 2, 3, 999_999_999, time.FixedZone("", -(9*3600+1800)))
			s := a.NewSession()
			check(Key[sample](every).Set(s, want))
			check(Key[time.Time]("when").Set(s, when))
			check(Key[time.Time]("").Set(s, time.Time{}))
			check(s.Save(bg))

			s = b.load(s.Token())
			equal(t, "struct", must(Key[sample](every).Get(s)), want)
			equal(t, "time", must(Key[time.Time]("when").Get(s)).Format(time.RFC3339Nano), when.Format(time.RFC3339Nano))
			equal(t, "zero time", must(Key[time.Time]("").Get(s)).IsZero(), true)
		}
	})
}

func TestMapsInInterfacesKeepTheirKeys(t *testing.T) {
	defer catch(t)
	for _, want := range []map[string]any{
		{"address": map[string]any{"town": "Bath"}, "roles": []any{map[string]any{"name": "admin"}}},
		{"a": "b", "scores": map[any]any{int64(1): "x", "1": "y", true: "z"}},
	} {
		var got map[string]any
		check(CBOR.Unmarshal(must(CBOR.Marshal(&want)), &got))
		equal(t, "value", got, want)
	}
}

func TestNumbersInInterfacesAreExact(t *testing.T) {
	for codec, want := range map[Codec]any{CBOR: int64(math.MaxInt64), JSON: json.Number("9223372036854775807")} {
		var got any
		check(codec.Unmarshal(must(codec.Marshal(new(any(int64(math.MaxInt64))))), &got))
		equal(t, "number", got, want)
	}
}

func TestDefaultCodecIsDeterministic(t *testing.T) {
	m := map[int]int{}
	for i := range 100 {
		m[i] = i
	}
	equal(t, "encoding", must(CBOR.Marshal(&m)), must(CBOR.Marshal(&m)))
}

func TestChangedTypeSpoilsOnlyItsKey(t *testing.T) {
	type v1 struct{ Name, Dropped string }
	type v2 struct {
		Name  string
		Added int
	}
	everywhere(t, func(t *testing.T, at site) {
		a, b := at.pair(Options{})
		s := a.saved()
		check(Key[v1]("profile").Set(s, v1{"n", "d"}))
		check(s.Save(bg))

		res := b.serve(visit(s.Token()), func(x exchange) {
			equal(t, "with other fields", must(Key[v2]("profile").Get(x.s)), v2{Name: "n"})
			unfit := Key[int]("colour")
			_, _, takeErr := unfit.Take(x.ctx, x.s)
			for _, err := range []error{errOf(unfit.Get(x.s)), errOf(unfit.Ref(x.s)), errOf(unfit.Update(x.ctx, x.s, increment)), takeErr} {
				wantText(t, err, `cannot decode "colour" as int`)
			}
			check(counter.Set(x.s, 1))
		})
		equal(t, "status", res.status, 200)
		s = a.load(s.Token())
		equal(t, "the unfit value", must(colour.Get(s)), "red")
		equal(t, "the struct", must(Key[v1]("profile").Get(s)), v1{"n", "d"})
	})
}

func TestValueOfAnotherCodecIsAnError(t *testing.T) {
	everywhere(t, func(t *testing.T, at site) {
		byJSON, byCBOR := at.start(Options{Codec: JSON}), at.start(Options{})
		numbers, cached := Flash[int]("numbers"), Cache[int]("numbers")
		for n, pair := range map[int][2]*process{1: {byJSON, byCBOR}, 85: {byJSON, byCBOR}, -18: {byCBOR, byJSON}} {
			s := pair[0].NewSession()
			check(errors.Join(counter.Set(s, n), numbers.Add(s, n), s.Save(bg), cached.Put(bg, s, "n", n, 0)))
			equal(t, "by its own codec", must(counter.Get(pair[0].load(s.Token()))), n)
			s = pair[1].load(s.Token())
			_, _, cacheErr := cached.Get(bg, s, "n")
			for _, err := range []error{errOf(counter.Get(s)), errOf(numbers.Take(bg, s)), cacheErr} {
				wantText(t, err, "cannot decode")
			}
		}
	})
}
