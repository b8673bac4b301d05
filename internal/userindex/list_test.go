package userindex

import (
	"testing"

	"github.com/sojourn/sojourn/internal/fixture"
	"github.com/sojourn/sojourn/internal/wire"
)

func FuzzUserList(f *testing.F) {
	fixture.FuzzDecoder(f, wire.UserList, decode, func(l list) []byte { return encode(nil, l, 0).Value })
}
