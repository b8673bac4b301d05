// Sojourn inspects and administers the stores that Sojourn keeps sessions in.
//
// Usage:
//
//	sojourn COMMAND [DSN] [flags]
//
// The commands are check, doctor, list, show, stats, revoke, cleanup, schema and
// copy. Run "sojourn help COMMAND" for each, or read docs/command.md.
package main

import (
	_ "github.com/sojourn/sojourn/backends/all"
	"github.com/sojourn/sojourn/command"
)

func main() { command.Main() }
