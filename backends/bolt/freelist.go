package bolt

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// Each commit writes bbolt's list of free pages, which is over a megabyte once a million
// records have gone. A long list is therefore left out until Close. After a crash bbolt
// then finds the free pages by walking the used ones, on a goroutine where damage would
// end the process, so we walk them first.

// longFreelist is about four pages of a list.
const longFreelist = 2048

// chooseFreelistSync is called before each commit.
func (f *file) chooseFreelistSync() {
	if f.handle != nil {
		f.db.NoFreelistSync = f.db.Stats().FreePageN > longFreelist
	}
}

// saveFreelist spares the next Open its walk. If it fails, that is all that is lost.
func (f *file) saveFreelist() {
	if f.db.NoFreelistSync {
		f.db.NoFreelistSync = false
		_ = f.transact(new(txn), func() error { return nil })
	}
}

// vetUnlisted reads every used page, if the file has no list of the free ones.
func (f *file) vetUnlisted(tx *bbolt.Tx) error {
	// The two meta pages take turns. Each has the list's page number here, or all ones.
	const offset = 48
	number := make([]byte, 8)
	if _, err := f.handle.ReadAt(number, int64(tx.ID()%2*f.db.Info().PageSize+offset)); err != nil || bytes.Count(number, []byte{0xff}) < len(number) {
		return err
	}
	return tx.ForEach(func(_ []byte, b *bbolt.Bucket) error {
		var last []byte
		return b.ForEach(func(key, _ []byte) error {
			if bytes.Compare(key, last) <= 0 {
				return errDamaged
			}
			last = key
			return nil
		})
	})
}
