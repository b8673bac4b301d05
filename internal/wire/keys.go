package wire

import (
	"crypto/sha256"
	"encoding/base32"
	"strconv"
	"strings"

	"github.com/sojourn/sojourn/internal/naming"
)

// A session's key is its id. Other records have one of these prefixes.
const (
	userPrefix  = "u:"
	cachePrefix = "c:"
)

// DigestSize is the length of what Digest returns.
const DigestSize = 32

// Digest turns any texts into a part of a key, of 160 bits.
func Digest(parts ...string) string {
	var buf [256]byte
	b := buf[:0]
	for _, p := range parts {
		b = AppendText(b, p)
	}
	sum := sha256.Sum256(b)
	return base32.StdEncoding.EncodeToString(sum[:20])
}

// UserListKey returns the key of the list of a user's sessions.
func UserListKey(user string) string { return userPrefix + Digest(user) }

// CacheIndexKey returns the key of the list of a session's cache entries.
func CacheIndexKey(id string) string { return cachePrefix + id }

// CacheIndexOwner undoes CacheIndexKey.
func CacheIndexOwner(key string) string { return strings.TrimPrefix(key, cachePrefix) }

// CacheEntryKey returns the key of a cache entry, whose name is a digest.
func CacheEntryKey(id string, epoch int64, name string) string {
	return cachePrefix + id + ":" + strconv.FormatInt(epoch, 10) + ":" + name
}

// KindOf returns the kind of record that belongs under key, or 0 if the key is
// not one of the session layer's.
func KindOf(key string) Kind {
	user, isUser := strings.CutPrefix(key, userPrefix)
	cache, isCache := strings.CutPrefix(key, cachePrefix)
	switch {
	case naming.IsID(key):
		return Session
	case isUser && len(user) == DigestSize:
		return UserList
	case isCache && naming.IsID(cache):
		return CacheIndex
	case isCache && len(cache) > naming.IDSize:
		return CacheEntry
	}
	return 0
}
