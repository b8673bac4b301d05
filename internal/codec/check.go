package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sojourn/sojourn/store"
)

// maxDepth is how deeply a value may nest. Each pointer counts as a level too.
const maxDepth = 500

// checker refuses what a built-in codec would crash on or silently spoil: a
// cycle, a value that is far too large once its shared parts are written out, a
// struct that hides all its fields, a field that only another codec's tag leaves
// out, a map's nil key, and a time that RFC 3339 cannot write.
type checker struct {
	tags       []string       // the struct tags that the codec follows, its own first
	marshalers []reflect.Type // the methods that it leaves a type to
	shapes     sync.Map       // reflect.Type to *shape
}

func (c *checker) check(v any) error {
	// A part that is stored takes a byte or more, and may be counted twice: in its
	// list, and as a pointer or an interface.
	budget := 2 * store.MaxValueSize
	return c.walk(reflect.ValueOf(v), 0, &budget)
}

// shape is what a checker needs to know of a type.
type shape struct {
	plain  bool  // its values need no look: they are small, or encode themselves
	leaf   bool  // nor do their parts, though there may be many
	opaque bool  // a struct with fields, none of which would be stored
	fields []int // of a struct, those that are stored and need a look
	// dropped are the fields of a struct that the codec leaves out for a tag that was
	// written for another one. They must be empty.
	dropped []int
}

var timeType = reflect.TypeFor[time.Time]()

func (c *checker) shapeOf(t reflect.Type, within ...reflect.Type) *shape {
	if s, ok := c.shapes.Load(t); ok {
		return s.(*shape)
	}
	s := new(shape)
	if slices.Contains(within, t) {
		return s // A recursive type can hold a cycle.
	}
	within = append(within, t)
	switch kind := t.Kind(); {
	case t == timeType, kind == reflect.Interface, kind == reflect.Pointer:
	case slices.ContainsFunc(c.marshalers, reflect.PointerTo(t).Implements):
		s.leaf, s.plain = true, kind != reflect.String && kind != reflect.Slice && kind != reflect.Map
	case kind == reflect.String:
		s.leaf = true
	case kind == reflect.Slice, kind == reflect.Array:
		s.leaf = c.shapeOf(t.Elem(), within...).plain
	case kind == reflect.Map:
		s.leaf = c.shapeOf(t.Key(), within...).plain && c.shapeOf(t.Elem(), within...).plain
	case kind == reflect.Struct:
		hidden, stored := false, false
		for i := range t.NumField() {
			f := t.Field(i)
			if by := c.skippedBy(f); by != "" || f.Name == "_" {
				if by != "" && by != c.tags[0] && (f.IsExported() || embedsStruct(f)) {
					s.dropped = append(s.dropped, i)
				}
				continue
			}
			if !f.IsExported() && !embedsStruct(f) {
				hidden = true
			} else if field := c.shapeOf(f.Type, within...); f.Anonymous && field.opaque {
				hidden = true // An embedded mutex, say.
			} else if stored = true; !field.plain {
				s.fields = append(s.fields, i)
			}
		}
		s.opaque = hidden && !stored
		s.plain = !s.opaque && len(s.fields)+len(s.dropped) == 0
	default:
		s.plain = true
	}
	c.shapes.Store(t, s)
	return s
}

// skippedBy returns the name of the tag that leaves a field out, or "".
func (c *checker) skippedBy(f reflect.StructField) string {
	for _, name := range c.tags {
		if tag := f.Tag.Get(name); tag == "-" {
			return name
		} else if tag != "" {
			break
		}
	}
	return ""
}

func embedsStruct(f reflect.StructField) bool {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return f.Anonymous && t.Kind() == reflect.Struct
}

func (c *checker) walk(v reflect.Value, depth int, budget *int) (err error) {
	if !v.IsValid() {
		return nil
	}
	s, kind := c.shapeOf(v.Type()), v.Kind()
	switch {
	case s.plain, kind == reflect.Struct:
	case kind != reflect.Pointer && kind != reflect.Interface:
		*budget -= v.Len()
	case !v.IsNil():
		*budget--
	}
	switch {
	case *budget < 0:
		return fmt.Errorf("it is far past the limit of 512 KiB: %w", store.ErrTooLarge)
	case depth > maxDepth:
		return fmt.Errorf("it contains itself, or nests more than %d levels deep", maxDepth)
	case s.plain, s.leaf:
	case s.opaque:
		return fmt.Errorf("%v has no exported field, so nothing of it would be stored", v.Type())
	case v.Type() == timeType && v.CanInterface():
		t, _ := reflect.TypeAssert[time.Time](v)
		if _, offset := t.Zone(); t.Year() < 0 || t.Year() > 9999 || offset%60 != 0 {
			return errors.New("a time must be in the years 0 to 9999, in a zone of whole minutes such as UTC")
		}
	case kind == reflect.Interface:
		return c.walk(v.Elem(), depth, budget)
	case kind == reflect.Pointer:
		return c.walk(v.Elem(), depth+1, budget)
	case kind == reflect.Struct:
		for _, i := range s.dropped {
			if name := v.Type().Field(i).Name; !v.Field(i).IsZero() {
				return fmt.Errorf("the field %s of %v would come back empty, for its tag json:\"-\": add cbor:%q to store it, or cbor:\"-\" to leave it out", name, v.Type(), name)
			}
		}
		for i := 0; i < len(s.fields) && err == nil; i++ {
			err = c.walk(v.Field(s.fields[i]), depth+1, budget)
		}
	case kind == reflect.Map:
		return c.walkMap(v, depth+1, budget)
	default:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = c.walk(v.Index(i), depth+1, budget)
		}
	}
	return err
}

func (c *checker) walkMap(v reflect.Value, depth int, budget *int) (err error) {
	if v.Len() == 0 {
		return nil
	}
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for it := v.MapRange(); err == nil && it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		if kind := key.Kind(); (kind == reflect.Interface || kind == reflect.Pointer) && key.IsNil() {
			return errors.New("a map has a nil key")
		}
		if err = c.walk(key, depth, budget); err == nil {
			err = c.walk(elem, depth, budget)
		}
	}
	return err
}
