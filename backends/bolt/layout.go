package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/kit/envelope"
	"github.com/sojourn/sojourn/store"
)

// Format 1 of the file has four buckets, which the first write makes:
//
//	sojourn          "format" → "1"
//	sojourn.records  space key → envelope, two filing times, CRC-32C
//	sojourn.expires  space time key → nothing
//	sojourn.due      space time key → nothing
//
// A space is a prefix after a byte that gives its length, so that no namespace
// lies inside another. Times are Unix milliseconds in 8 big-endian bytes.
//
// A record's filing times say where its entries in the two indexes are (0:
// none). An entry may be earlier than the record's own time, so a write that
// moves that time later changes one page, and Purge moves the entry when it
// comes up.
var (
	markBucket    = []byte("sojourn")
	recordsBucket = []byte("sojourn.records")
	indexBuckets  = [...][]byte{byExpiry: []byte("sojourn.expires"), byDue: []byte("sojourn.due")}

	formatKey = []byte("format")
	format    = []byte("1")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type index int

const (
	byExpiry index = iota
	byDue
)

const (
	timeSize    = 8
	trailerSize = 2*timeSize + crc32.Size
	overhead    = envelope.HeaderSize + timeSize + trailerSize // at most
)

// times holds a time in milliseconds for each index.
type times [len(indexBuckets)]int64

func timesOf(r store.Record) times {
	return times{byExpiry: clock.Millis(r.Expires), byDue: clock.Millis(r.Due)}
}

// space starts each key of a namespace.
type space string

func spaceOf(prefix string) space { return space([]byte{byte(len(prefix))}) + space(prefix) }

func (s space) recordKey(dst []byte, key string) []byte {
	return append(append(dst, s...), key...)
}

func (s space) entryKey(at int64, key string) []byte {
	b := append(make([]byte, 0, len(s)+timeSize+len(key)), s...)
	return append(binary.BigEndian.AppendUint64(b, uint64(at)), key...)
}

func (s space) parseEntry(k []byte) (at int64, key string) {
	k = k[len(s):]
	return int64(binary.BigEndian.Uint64(k)), string(k[timeSize:])
}

// pack returns the envelope of r, with room for seal.
func pack(r store.Record) []byte {
	return envelope.Append(make([]byte, 0, len(r.Value)+overhead), r)
}

// seal adds the trailer. bbolt has no checksums of its own on data, and this
// one covers the key too, so that damage cannot pass for another's record.
func seal(recordKey, packed []byte, filed times) []byte {
	for _, at := range filed {
		packed = binary.BigEndian.AppendUint64(packed, uint64(at))
	}
	return binary.BigEndian.AppendUint32(packed, checksum(recordKey, packed))
}

func checksum(recordKey, b []byte) uint32 {
	return crc32.Update(crc32.Checksum(recordKey, castagnoli), castagnoli, b)
}

// stored is what lies under a key. Its Value is valid only in the transaction.
type stored struct {
	store.Record
	filed times
	// state is nil, store.ErrNotFound, store.ErrCorrupt or store.ErrFormat.
	state error
}

func unpack(key string, recordKey, b []byte) stored {
	r, err := envelope.Decode(key, b)
	if err != nil {
		return stored{Record: r, state: err}
	}
	size, sum := len(r.Value)-trailerSize, len(b)-crc32.Size
	if size < 0 || size > store.MaxValueSize || checksum(recordKey, b[:sum]) != binary.BigEndian.Uint32(b[sum:]) {
		return stored{Record: store.Record{Key: key}, state: store.ErrCorrupt}
	}
	s := stored{Record: r}
	for i := range s.filed {
		s.filed[i] = int64(binary.BigEndian.Uint64(r.Value[size+i*timeSize:]))
	}
	s.Value = r.Value[:size]
	return s
}

// live returns the state, with an expired record as absent.
func (s *stored) live() error {
	if s.state == nil && s.Expired(clock.Now()) {
		return store.ErrNotFound
	}
	return s.state
}

// txn reads and writes that layout in one transaction.
type txn struct {
	tx      *bbolt.Tx
	records *bbolt.Cursor // made on first use
	key     []byte        // scratch
	epoch   uint64        // of the file, when a read transaction began
	edits   int
	moves   *moveLog
}

func (t *txn) checkFormat() error {
	mark := t.tx.Bucket(markBucket)
	if mark == nil {
		return nil
	}
	if !bytes.Equal(mark.Get(formatKey), format) {
		return store.ErrFormat
	}
	if t.cursor() == nil || t.tx.Bucket(indexBuckets[byExpiry]) == nil || t.tx.Bucket(indexBuckets[byDue]) == nil {
		return fmt.Errorf("%w (a bucket is missing)", errDamaged)
	}
	return nil
}

// cursor returns the cursor on the records, or nil before the first write.
func (t *txn) cursor() *bbolt.Cursor {
	if t.records == nil {
		if b := t.tx.Bucket(recordsBucket); b != nil {
			t.records = b.Cursor()
		}
	}
	return t.records
}

func (t *txn) get(s space, key string) stored {
	if c := t.cursor(); c != nil {
		t.key = s.recordKey(t.key[:0], key)
		if k, v := c.Seek(t.key); bytes.Equal(k, t.key) {
			return unpack(key, k, v)
		}
	}
	return stored{state: store.ErrNotFound}
}

func (t *txn) makeBuckets() error {
	for _, name := range [][]byte{markBucket, recordsBucket, indexBuckets[byExpiry], indexBuckets[byDue]} {
		if _, err := t.tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return t.tx.Bucket(markBucket).Put(formatKey, format)
}

// put stores a packed record, and moves its index entries.
func (t *txn) put(s space, key string, packed []byte, from, to times) error {
	t.edits++
	if t.cursor() == nil {
		if err := t.makeBuckets(); err != nil {
			return err
		}
	}
	if err := t.refile(s, key, from, to); err != nil {
		return err
	}
	t.key = s.recordKey(t.key[:0], key)
	return t.cursor().Bucket().Put(t.key, seal(t.key, packed, to))
}

func (t *txn) remove(s space, key string, filed times) error {
	if err := t.refile(s, key, filed, times{}); err != nil {
		return err
	}
	return t.cursor().Bucket().Delete(s.recordKey(t.key[:0], key))
}

func (t *txn) refile(s space, key string, from, to times) error {
	t.edits++
	for i, name := range indexBuckets {
		if from[i] == to[i] {
			continue
		}
		b := t.tx.Bucket(name)
		b.FillPercent = 0.9 // Entries mostly arrive in order.
		if from[i] != 0 {
			if err := b.Delete(s.entryKey(from[i], key)); err != nil {
				return err
			}
		}
		if to[i] != 0 {
			if err := b.Put(s.entryKey(to[i], key), nil); err != nil {
				return err
			}
		}
	}
	if 0 < to[byDue] && to[byDue] < from[byDue] {
		t.moves.add(s, key)
	}
	return nil
}
