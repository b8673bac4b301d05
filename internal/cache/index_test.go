package cache

import (
	"testing"

	"github.com/sojourn/sojourn/internal/fixture"
	"github.com/sojourn/sojourn/internal/wire"
)

func FuzzCacheIndex(f *testing.F) {
	fixture.FuzzDecoder(f, wire.CacheIndex, decode, func(x index) []byte { return encode(nil, x, 0).Value })
}
