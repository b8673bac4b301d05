package command

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sojourn/sojourn"
)

const (
	keysVar     = "SESSION_KEYS"
	maxKeysSize = 64 << 10
)

// transforms returns the key ring that the command was given, if any.
func (a *app) transforms() ([]sojourn.Transform, error) {
	source, text := keysVar, os.Getenv(keysVar)
	var err error
	if a.keysFile != "" {
		source = "--keys-file"
		text, err = readKeys(a.keysFile)
	} else if text == "" {
		return nil, nil
	}
	var ring *sojourn.KeyRing
	if err == nil {
		ring, err = sojourn.ParseKeyRing(text)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // The "path" may be a key or a DSN.
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return []sojourn.Transform{&followingRing{KeyRing: ring}}, nil
}

func readKeys(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxKeysSize+1))
	if len(text) > maxKeysSize {
		return "", errors.New("the file is over 64 KiB, and so holds more than keys")
	}
	return string(text), err
}

// followingRing encrypts only once it has decrypted. The command reads a record
// before it writes it, so what was encrypted stays so, while keys left in the
// environment cannot lock an application that has none out of its own records.
type followingRing struct {
	*sojourn.KeyRing
	inUse atomic.Bool
}

func (r *followingRing) Encode(key string, record []byte) ([]byte, error) {
	if !r.inUse.Load() {
		return nil, nil
	}
	return r.KeyRing.Encode(key, record)
}

func (r *followingRing) Decode(key string, stored []byte) ([]byte, error) {
	record, err := r.KeyRing.Decode(key, stored)
	if err == nil {
		r.inUse.Store(true)
	}
	return record, err
}
