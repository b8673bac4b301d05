package bolt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sojourn/sojourn/kit/batch"
)

var (
	// errDamaged is not store.ErrCorrupt, which concerns one record and invites
	// its deletion.
	errDamaged = errors.New("the file is damaged: restore it, or move it away to start with no sessions")
	// errUnchanged rolls back a transaction that has nothing to sync.
	errUnchanged = errors.New("nothing to commit")
)

// file runs the transactions of all the stores on one database.
type file struct {
	db     *bbolt.DB
	path   string
	handle *os.File // nil if the database is the caller's
	moves  moveLog

	// wedged is set once a panic has left one of bbolt's locks held, after which
	// any call into it could wait for ever.
	wedged    atomic.Bool
	beginning sync.Mutex // keeps readers from queueing on such a lock
	writing   sync.Mutex

	// Beginning a read transaction costs more than a look-up, so they are used
	// again until the next write. That takes knowing of every write, and so is
	// not done on a caller's database.
	mu      sync.Mutex
	idle    []*txn
	maxIdle int
	epoch   uint64                    // odd during a write, and after Close
	writers map[time.Duration]*writer // by timeout
}

// A change is one caller's part of a write transaction. If it fails after an
// edit, the whole transaction does.
type change struct {
	apply func(*txn) error
	size  int // bytes that it may write
}

type writer = batch.Batcher[change, struct{}]

func newFile(db *bbolt.DB, handle *os.File) *file {
	f := &file{db: db, path: db.Path(), handle: handle, writers: map[time.Duration]*writer{}}
	f.moves.init()
	if handle != nil {
		f.maxIdle = 2 * runtime.GOMAXPROCS(0)
	}
	return f
}

func fileError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("bolt: %q: %w", path, err)
}

// guard turns what bbolt does on meeting a damaged page, a panic or a memory
// fault, into an error.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w (%.100q)", errDamaged, fmt.Sprint(p))
		}
	}()
	return work()
}

// read runs look on the latest committed state. It must be brief, since a
// growing file waits for it.
func (f *file) read(look func(*txn) error) error {
	t, err := f.begin()
	if err != nil {
		return fileError(f.path, err)
	}
	err = guard(func() error { return look(t) })
	f.mu.Lock()
	keep := t.epoch == f.epoch && t.epoch%2 == 0 && len(f.idle) < f.maxIdle
	if keep {
		f.idle = append(f.idle, t)
	}
	f.mu.Unlock()
	if !keep {
		f.end(t)
	}
	return fileError(f.path, err)
}

func (f *file) begin() (*txn, error) {
	f.mu.Lock()
	if n := len(f.idle) - 1; n >= 0 {
		t := f.idle[n]
		f.idle = f.idle[:n]
		f.mu.Unlock()
		return t, nil
	}
	t := &txn{epoch: f.epoch}
	f.mu.Unlock()

	f.beginning.Lock()
	defer f.beginning.Unlock()
	if f.wedged.Load() {
		return nil, errDamaged
	}
	err := guard(func() (err error) {
		t.tx, err = f.db.Begin(false)
		return err
	})
	if errors.Is(err, errDamaged) {
		f.wedged.Store(true)
	}
	return t, err
}

func (f *file) end(t *txn) {
	if !f.wedged.Load() {
		_ = t.tx.Rollback() // It fails only if done twice.
	}
}

// nextEpoch ends the idle read transactions, and those in use as they return.
func (f *file) nextEpoch() {
	f.mu.Lock()
	f.epoch++
	idle := f.idle
	f.idle = nil
	f.mu.Unlock()
	for _, t := range idle {
		f.end(t)
	}
}

// writer returns the batcher of the stores that have this timeout.
func (f *file) writer(timeout time.Duration) *writer {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writers[timeout] == nil {
		f.writers[timeout] = batch.New(batch.Config[change, struct{}]{
			Run:     f.commit,
			Timeout: timeout,
			Size:    func(c change) int { return c.size },
			Stops:   batch.Never, // Nothing interrupts an fsync.
		})
	}
	return f.writers[timeout]
}

// commit makes the changes in order, in one transaction.
func (f *file) commit(ctx context.Context, calls []batch.Call[change, struct{}]) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.wedged.Load() {
		return fileError(f.path, errDamaged)
	}
	f.nextEpoch()
	defer f.nextEpoch()
	defer f.moves.settle()

	t := &txn{moves: &f.moves}
	f.chooseFreelistSync()
	err := f.transact(t, func() error {
		if err := ctx.Err(); err != nil {
			return err // The callers gave up while the lock was taken.
		}
		for i := range calls {
			before := t.edits
			err := guard(func() error { return calls[i].In.apply(t) })
			if err != nil && t.edits != before {
				return err
			}
			calls[i].Err = fileError(f.path, err)
		}
		if t.edits == 0 {
			return errUnchanged
		}
		return nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return fileError(f.path, err)
}

// transact runs work in a write transaction, which it puts in t. After a panic, DB.Update
// would walk the damaged file for its free pages.
func (f *file) transact(t *txn, work func() error) error {
	err := guard(func() (err error) {
		if t.tx, err = f.db.Begin(true); err != nil {
			return err
		}
		defer func() { _ = t.tx.Rollback() }() // It fails after a commit.
		if err := work(); err != nil {
			return err
		}
		return t.tx.Commit()
	})
	if errors.Is(err, errDamaged) && (t.tx == nil || t.tx.DB() != nil) {
		f.wedged.Store(true)
	}
	return err
}

// Close waits for the writes that have begun. No store is left to ask for a
// writer.
func (f *file) Close() error {
	if !f.wedged.Load() {
		for _, w := range f.writers {
			w.Close()
		}
		f.nextEpoch()
	}
	if f.handle != nil && !f.wedged.Load() {
		f.saveFreelist()
	}
	switch {
	case f.handle == nil:
		return nil
	case f.wedged.Load():
		return fileError(f.path, abandon(f.handle))
	}
	return fileError(f.path, f.db.Close())
}
