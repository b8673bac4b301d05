// Package command is the sojourn command, for a program that links backends of its own:
//
//	import _ "example.com/etcdstore"
//
//	func main() { command.Main() }
//
// That program has every verb, for the schemes that it has imported.
package command

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Main runs the process's command line, and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	c := newConsole(os.Stdin, os.Stdout, os.Stderr)
	c.inTerminal, c.errTerminal = term.IsTerminal(int(os.Stdin.Fd())), term.IsTerminal(int(os.Stderr.Fd()))
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		os.Stderr = nil // There cobra quotes a line that it cannot complete, DSN and all.
	}
	os.Exit(run(ctx, os.Args[1:], c))
}
