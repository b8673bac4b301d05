package session

import (
	"fmt"
	"testing"

	"github.com/sojourn/sojourn/internal/record"
)

// A search costs the session's size, so one for every key would cost its square.
func TestManyReadsOfALargeSessionUseAnIndex(t *testing.T) {
	changes := map[string]record.Change{}
	for i := range 2000 {
		changes[fmt.Sprint(i)] = record.Change{Value: fmt.Append(nil, i)}
	}
	var h Handle
	if err := h.row.Value.Merge(changes); err != nil {
		t.Fatal(err)
	}
	for name := range changes {
		if v, err := h.Get(name); string(v) != name {
			t.Fatalf("%s is %q, %v", name, v, err)
		}
	}
	if v, _ := h.Get("absent"); v != nil || h.index.byName == nil {
		t.Error("an absent key has a value, or there is no index")
	}
}
