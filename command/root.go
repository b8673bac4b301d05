package command

import (
	"context"
	"errors"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// app is what the commands share.
type app struct {
	*console
	json     bool
	cookie   string
	keysFile string
}

// run executes a command line, and returns the exit code.
func run(ctx context.Context, args []string, c *console) int {
	a := &app{console: c}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // With nil, cobra reads os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	if flushErr := c.flush(); err == nil {
		err = flushErr
	}
	code := exitCode(err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		c.note("interrupted")
		return exitInterrupted
	case code == exitUsage:
		c.note("%v\nSee '%s --help'.", err, cmd.CommandPath())
	default:
		c.note("%s", explain(err))
	}
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sojourn",
		Short: "Inspect and administer a store of sessions",
		Long: `Inspect and administer a store of sessions.

A DSN names the store. Leave it out to use SESSION_DSN, or write env:NAME to
use another variable: both keep its password out of the process list. The keys
of an encrypted store come from SESSION_KEYS or --keys-file.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 no such session, 4 problems found,
5 not confirmed, 130 interrupted.`,
		Example: `  export SESSION_DSN=valkeys://default:PASSWORD@kv.example:6379
  sojourn doctor
  sojourn list --user user-1
  sojourn stats bolt:sessions.db --json`,
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		Args:                       noCommand,
		RunE:                       showHelp,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.SetOut(a.out)
	root.SetErr(a.err)
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(a.checkCommand(), a.doctorCommand(), a.listCommand(), a.showCommand(), a.statsCommand(),
		a.revokeCommand(), a.cleanupCommand(), a.schemaCommand(), a.copyCommand())
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, one object on each line")
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)

	// Cobra's own commands quote an argument that they do not know.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, _ := root.Find(args) // It fails only for a root without Args.
				if !topic.HasSubCommands() {
					return nil
				}
				return noCommand(topic, rest)
			}
		case "completion":
			cmd.Args, cmd.RunE = noCommand, showHelp
			for _, shell := range cmd.Commands() {
				shell.Args = atMost(0)
			}
		}
	}
	return root
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// No error about the command line quotes it, since any part of it may be a DSN
// or a password in the wrong place.

func noCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return failf(exitUsage, "unknown command: did you mean %s?", strings.Join(near, " or "))
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return failf(exitUsage, "unknown command: start with one of %s", strings.Join(names, ", "))
}

func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return failf(exitUsage, "too many arguments: write %s", cmd.UseLine())
		}
		return nil
	}
}

var flagNameRE = regexp.MustCompile(`^[a-z-]{1,20}$`)

func flagError(_ *cobra.Command, err error) error {
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return failf(exitUsage, "bad value for --%s (%s)", e.GetFlag().Name, e.GetFlag().Usage)
	}
	if e, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return failf(exitUsage, "--%s needs a value", e.GetFlag().Name)
	}
	if e, ok := errors.AsType[*pflag.NotExistError](err); ok && flagNameRE.MatchString(e.GetSpecifiedName()) {
		if e.GetSpecifiedShortnames() != "" {
			return failf(exitUsage, "unknown flag -%s", e.GetSpecifiedName())
		}
		return failf(exitUsage, "unknown flag --%s", e.GetSpecifiedName())
	}
	return failf(exitUsage, "unknown flag")
}
