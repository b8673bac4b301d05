package main

import (
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

// shape is what each session holds.
type shape struct {
	keys, size int  // size is each value's, at least stampSize
	sizes      int  // if set, sessions take turns at up to that many times size
	structs    bool // values are orders, not strings
}

var usual = shape{keys: 8, size: 32}

// A value starts with a stamp: its session's number, and how often it was written.
const stampSize = 16

func stamp(session, writes int) string { return fmt.Sprintf("%08d%08d", session, writes) }

// order is a value such as applications keep.
type order struct {
	Note    string
	Placed  time.Time
	Total   int64
	Items   []string
	Express bool
}

func init() { gob.Register(order{}) }

func newOrder(note string) order {
	return order{note, time.Unix(1_800_000_000, 0).UTC(), 12_950, []string{"lamp", "kettle", "rug"}, true}
}

// values is one request's session, as the application sees it in any library.
type values interface {
	get(key string) string
	set(key, value string)
	logIn(user string)
	logOut()
}

// app is the one handler that every library runs.
type app struct {
	shape
	names []string
	// script, if set, serves every path but pathNew.
	script func(v values, path, argument string) string
}

func newApp(sh shape) *app {
	a := &app{shape: sh}
	for i := range sh.keys {
		a.names = append(a.names, "key"+strconv.Itoa(i))
	}
	return a
}

// The paths of the application.
const (
	pathNew   = "/new"   // fills a session
	pathRead  = "/read"  // reads one key
	pathWrite = "/write" // reads one key, and then writes it

	pathLogin  = "/login"  // reads one key, and logs in
	pathJoin   = "/join"   // fills a session, and logs in
	pathLogout = "/logout" // reads one key, and logs out
)

// sessionHeader carries the number of the session that a request should find.
const sessionHeader = "X-Session"

// filler is text that a server cannot compress much.
var filler = func() string {
	random := make([]byte, 512<<10)
	must(rand.NewChaCha8([32]byte{}).Read(random))
	return base64.StdEncoding.EncodeToString(random)
}()

// serve returns the stamp that it read, and whether that is the right session's.
func serve[V values](a *app, v V, path, session string) (string, bool) {
	size := a.size
	if a.sizes > 1 {
		size *= 1 + int(session[len(session)-1]+10*session[len(session)-2])%a.sizes
	}
	if path == pathNew || path == pathJoin {
		for i, name := range a.names {
			v.set(name, session+"00000000"+filler[i*size%len(filler)/2:][:size-stampSize])
		}
		if path == pathJoin {
			v.logIn(session)
		}
		return session + "00000000", true
	}
	if a.script != nil {
		return a.script(v, path, session), true
	}
	value := v.get(a.names[0])
	if len(value) != size || value[:len(session)] != session {
		return "wrong session", false
	}
	switch path {
	case pathLogin:
		v.logIn(session)
	case pathLogout:
		v.logOut()
	case pathWrite:
		next := []byte(value)
		for i := stampSize - 1; i >= stampSize/2; i-- {
			if next[i]++; next[i] <= '9' {
				break
			}
			next[i] = '0'
		}
		v.set(a.names[0], string(next))
	}
	return value[:stampSize], true
}

// box and unbox serve the libraries that hold values in an interface.
func (sh shape) box(value string) any {
	if sh.structs {
		return newOrder(value)
	}
	return value
}

func unbox(v any) string {
	if o, ok := v.(order); ok {
		return o.Note
	}
	s, _ := v.(string)
	return s
}
