package panics

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestPanicTravelsAsAnError(t *testing.T) {
	err := Catch(func() error { panic("boom") })
	if text := err.Error(); !strings.Contains(text, "panic: boom") || !strings.Contains(text, t.Name()) {
		t.Errorf("the error lacks the value or the stack: %s", text)
	}
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("Resume panicked with %v", got)
		}
	}()
	_ = Resume(err)
}

func TestOrdinaryErrorPassesThrough(t *testing.T) {
	if err := Resume(Catch(func() error { return io.EOF })); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
