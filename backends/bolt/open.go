package bolt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/internal/shared"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

const (
	// defaultWriteTimeout is longer than a server's, as a busy disk can take
	// seconds over an fsync.
	defaultWriteTimeout = 10 * time.Second
	// defaultLockWait lets a process that is exiting release the file.
	defaultLockWait = 500 * time.Millisecond
)

func init() { store.Register("bolt", open) }

var (
	opened   shared.Registry[fileID, *file]
	borrowed shared.Registry[*bbolt.DB, *file]
)

// New returns the namespace prefix in the caller's own database, which Close
// leaves open. It touches only buckets whose names start with "sojourn".
func New(db *bbolt.DB, prefix string) (store.Store, error) {
	if db == nil {
		return nil, errors.New("bolt: the database is nil")
	}
	if err := dsn.CheckPrefix(prefix); err != nil {
		return nil, fmt.Errorf("bolt: %w", err)
	}
	f, release, err := borrowed.Acquire(context.Background(), db, func() (*file, error) {
		f := newFile(db, nil)
		return f, f.read(func(t *txn) error { return t.checkFormat() })
	})
	if err != nil {
		return nil, err
	}
	return newNamespace(f, release, prefix, defaultWriteTimeout), nil
}

func open(ctx context.Context, d *dsn.DSN, cfg store.Config) (store.Store, error) {
	if cfg.Credentials != nil || cfg.TLS != nil {
		return nil, errors.New("a bbolt file takes no credentials and no TLS: remove them")
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	if d.Path == "" {
		return nil, errors.New("no file is named: write bolt:sessions.db or bolt:///var/lib/app/sessions.db")
	}
	lockWait, writeTimeout := defaultLockWait, defaultWriteTimeout
	if d.Has("timeout") {
		lockWait = d.Timeout
	}
	if d.Has("read_timeout") {
		writeTimeout = d.ReadTimeout
	}

	info, err := os.Stat(d.Path)
	if errors.Is(err, fs.ErrNotExist) && !cfg.MustExist {
		info, err = create(d.Path)
	}
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a file: name one, such as sessions.db in a folder", d.Path)
	case info.Size() == 0 && cfg.MustExist:
		return nil, fmt.Errorf("%q is empty, and not a bbolt file", d.Path)
	}
	id, err := identify(d.Path, info)
	if err != nil {
		return nil, err
	}
	f, release, err := opened.Acquire(ctx, id, func() (*file, error) { return awaitFile(ctx, d.Path, lockWait) })
	if err != nil {
		return nil, err
	}
	// A tool may read a backup. An application must not start on one.
	if f.db.IsReadOnly() && !cfg.MustExist {
		return nil, errors.Join(fmt.Errorf("%q is read-only (%w): let this account write to it", d.Path, fs.ErrPermission), release())
	}
	return newNamespace(f, release, cfg.Prefix, writeTimeout), nil
}

// create makes an empty file that only its owner can read, and its folder.
func create(path string) (fs.FileInfo, error) {
	dir, _ := filepath.Split(path)
	if err := os.MkdirAll(dir+".", 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(f.Close(), syncDir(dir+".")); err != nil {
		return nil, err
	}
	return os.Stat(path)
}

// awaitFile waits for the file's lock itself, because bbolt's wait takes no
// context.
func awaitFile(ctx context.Context, path string, wait time.Duration) (*file, error) {
	for deadline := time.Now().Add(wait); ; {
		f, err := openFile(path)
		if !errors.Is(err, berrors.ErrTimeout) {
			return f, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%q is locked by another process, and a bbolt file serves one at a time: stop that one, or use a server or sqlite: for several", path)
		}
		if err := clock.Sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// openFile looks at the file read-only first, since bbolt may write to one that
// it opens for writing. A file that may not be written is returned read-only.
func openFile(path string) (*file, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > 0 {
		f, err := openDB(path, true)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(f.vet(), f.Close()); err != nil {
			return nil, err
		}
	}
	f, err := openDB(path, false)
	if info.Size() > 0 && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)) {
		return openDB(path, true)
	}
	if err != nil && info.Size() == 0 && !errors.Is(err, berrors.ErrTimeout) {
		err = errors.Join(err, undoInit(path))
	}
	return f, err
}

// undoInit empties a new file that bbolt could not finish, as on a full disk.
// It would pass for a damaged one from then on.
func undoInit(path string) error {
	const firstPages = 4
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 || info.Size() >= firstPages*int64(os.Getpagesize()) {
		return err
	}
	return os.Truncate(path, 0)
}

func openDB(path string, readOnly bool) (*file, error) {
	var (
		db     *bbolt.DB
		handle *os.File
	)
	err := guard(func() (err error) {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly:     readOnly,
			Timeout:      time.Nanosecond, // One try; 0 would wait for ever.
			FreelistType: bbolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
				handle, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
				return handle, err
			},
		})
		return err
	})
	switch {
	case err == nil:
		return newFile(db, handle), nil
	case errors.Is(err, errDamaged):
		return nil, errors.Join(fileError(path, err), abandon(handle))
	case readOnly && handle != nil:
		return nil, fmt.Errorf("%q is not a bbolt file, or is damaged: %w", path, err)
	}
	return nil, fileError(path, err)
}

// vet refuses a file that is cut short, or is another application's.
func (f *file) vet() error {
	info, err := f.handle.Stat()
	if err != nil {
		return err
	}
	return f.read(func(t *txn) error {
		if info.Size() < t.tx.Size() {
			return fmt.Errorf("%w (truncated to %d bytes of %d)", errDamaged, info.Size(), t.tx.Size())
		}
		if first, _ := t.tx.Cursor().First(); first != nil && t.tx.Bucket(markBucket) == nil {
			return errors.New("the file holds another application's data: name a new file, or pass the open database to bolt.New to share it")
		}
		if err := t.checkFormat(); err != nil {
			return err
		}
		return f.vetUnlisted(t.tx)
	})
}
