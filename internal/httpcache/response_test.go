package httpcache

import (
	"testing"

	"github.com/sojourn/sojourn/internal/fixture"
	"github.com/sojourn/sojourn/internal/wire"
)

func FuzzCachedResponse(f *testing.F) {
	fixture.FuzzDecoder(f, wire.CacheEntry, func(data []byte) (*response, bool) {
		r, err := decodeResponse(data)
		return r, err == nil
	}, (*response).encode)
}

// However URLs are invalidated, a URL that changed never gets back an earlier generation.
func FuzzInvalidations(f *testing.F) {
	f.Add([]byte("\x01\x02\x01abcdefghijklmnopqrstuvwxyz\x01\x02a"))
	f.Fuzz(func(t *testing.T, changes []byte) {
		decodeInvalidations(changes) // It takes any bytes.
		var stored []byte
		var before [256]int64
		for _, changed := range changes {
			stored = decodeInvalidations(stored).with([]resource{resource(changed)}).encode()
			v := decodeInvalidations(stored)
			for r := range before {
				now := v.generation(resource(r))
				if now < before[r] || r == int(changed) && now == before[r] || len(v.recent) > maxRecent {
					t.Fatalf("after a change of %d, %d went from generation %d to %d", changed, r, before[r], now)
				}
				before[r] = now
			}
		}
	})
}
