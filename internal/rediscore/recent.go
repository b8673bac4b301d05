package rediscore

import (
	"sync"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

// maxRecent is the largest value worth sending back beside its replacement.
const maxRecent = 2 << 10

// recent keeps the bytes of records that were just read, so that replacing one
// can be a SET IFEQ: that costs the server half of what a script does.
// It never answers a read.
type recent [1024]struct {
	mu   sync.Mutex
	key  string
	data []byte
}

func (c *recent) note(r store.Record, data string) {
	if len(data) <= maxRecent {
		slot := &c[r.Version%store.Version(len(c))]
		slot.mu.Lock()
		slot.key, slot.data = r.Key, append(slot.data[:0], data...)
		slot.mu.Unlock()
	}
}

// before returns the bytes of r's record at version want, if they are known and
// the script would do no more than store r in their place.
func (c *recent) before(r store.Record, want store.Version) string {
	slot := &c[want%store.Version(len(c))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	old, err := envelope.Decode(r.Key, slot.data)
	if err != nil || slot.key != r.Key || old.Version != want || old.Expired(clock.Now()) ||
		old.Due.IsZero() != r.Due.IsZero() || r.Due.Before(old.Due) {
		return ""
	}
	return string(slot.data)
}
