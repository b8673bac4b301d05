package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/operator"
	"github.com/sojourn/sojourn/store"
)

// sessions is a Manager with no listeners and no cleaner of its own, so it
// writes only when told to, and claims no end. It covers the whole namespace,
// whichever cookie each session belongs to.
type sessions struct {
	*sojourn.Manager
	target target
	store  store.Store
}

func (s sessions) close() { _ = errors.Join(s.Close(), s.store.Close()) } // Every write has been answered.

// sessionFlags adds the flags that openSessions reads.
func (a *app) sessionFlags(cmd *cobra.Command) {
	a.cookieFlag(cmd)
	cmd.Flags().StringVar(&a.keysFile, "keys-file", "", "read an encrypted store's keys from `FILE`, in place of "+keysVar)
	completeWith(cmd, "keys-file", cobra.ShellCompDirectiveDefault)
}

func completeWith(cmd *cobra.Command, flag string, directive cobra.ShellCompDirective, choices ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, directive)); err != nil {
		panic(err) // The flag's name is a constant.
	}
}

func (a *app) openSessions(ctx context.Context, args []string, opts sojourn.Options) (s sessions, err error) {
	if s.target, err = a.target(args); err != nil {
		return s, err
	}
	if opts.Transforms, err = a.transforms(); err != nil {
		return s, exitError{err, exitUsage}
	}
	opts.Codec, opts.CleanupInterval = rawCodec{}, sojourn.Never
	if opts.OnError == nil {
		opts.OnError = func(_ context.Context, err error) { a.note("%s", explain(err)) }
	}
	if s.store, err = s.target.open(ctx); err != nil {
		return s, err
	}
	if s.Manager, err = sojourn.New(operator.EveryCookie{Store: s.store}, &opts); err != nil {
		return s, errors.Join(err, s.store.Close())
	}
	return s, nil
}

// empty reports whether the namespace is known to hold no record of any kind.
func (s sessions) empty(ctx context.Context) bool {
	for range s.store.Scan(ctx, "") {
		return false
	}
	return true
}

// emptyHint points out the likeliest reason for finding nothing.
func emptyHint(t target) string {
	return fmt.Sprintf("found no sessions in %s\nIf the application's cookie has another name, give it with --cookie.", t)
}

func (a *app) noteEmpty(t target) { a.note("%s", emptyHint(t)) }
