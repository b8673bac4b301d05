// Package settle lets tests and benchmarks wait for what a Manager does in the background.
package settle

import (
	"reflect"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/background"
)

// Background finishes the work that m owes. Programs have no need of that short of Close,
// so it reaches past the API.
func Background(m *sojourn.Manager) {
	jobs := reflect.ValueOf(m).Elem().FieldByName("db").Elem().FieldByName("jobs")
	(*background.Queue)(jobs.Addr().UnsafePointer()).Flush()
}
