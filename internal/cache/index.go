package cache

import (
	"slices"

	"github.com/sojourn/sojourn/internal/millis"
	"github.com/sojourn/sojourn/internal/table"
	"github.com/sojourn/sojourn/internal/wire"
)

// Limits of all the caches of one session.
const (
	maxEntries = 1000
	maxSize    = 32 << 20
)

// index lists a session's cache entries, oldest first, so that they can be counted
// and removed. It is due when the session may have timed out.
//
// Copies share their items, so those are replaced and never changed in place.
type index struct {
	due   int64
	items []item
}

// item is the index's line for one entry.
type item struct {
	entryID
	size, expires int64
}

type entryID struct {
	epoch int64
	name  [wire.DigestSize]byte
}

func idOf(epoch int64, name string) entryID {
	return entryID{epoch, [wire.DigestSize]byte([]byte(name))}
}

func (e entryID) key(session string) string {
	return wire.CacheEntryKey(session, e.epoch, string(e.name[:]))
}

func (x index) find(id entryID) int {
	return slices.IndexFunc(x.items, func(it item) bool { return it.entryID == id })
}

// overflow returns the oldest items, which the others leave no room for.
func (x index) overflow() []item {
	n, size := len(x.items), int64(0)
	for n > 0 && len(x.items)-n < maxEntries && size+x.items[n-1].size <= maxSize {
		n--
		size += x.items[n].size
	}
	return x.items[:n]
}

var schema = table.Schema[index]{Kind: wire.CacheIndex, Decode: decode, Encode: encode, Disposable: true}

func encode(dst []byte, x index, now int64) wire.Encoded {
	out := wire.Encoded{Expires: 1, Due: x.due}
	dst = wire.AppendNumber(dst, x.due)
	for _, it := range x.items {
		if !millis.Passed(it.expires, now) {
			dst = wire.AppendNumbers(append(dst, it.name[:]...), it.epoch, it.size, it.expires)
			out.Value, out.Expires = dst, millis.Later(out.Expires, it.expires)
		}
	}
	return out
}

func decode(body []byte) (index, bool) {
	in := wire.NewReader(body)
	x := index{due: in.Number(), items: make([]item, 0, len(body)/(wire.DigestSize+8)+1)}
	for in.More() {
		var it item
		in.Fill(it.name[:])
		it.epoch, it.size, it.expires = in.Number(), in.Number(), in.Number()
		x.items = append(x.items, it)
	}
	return x, in.OK()
}
