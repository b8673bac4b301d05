package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sojourn/sojourn"
	"github.com/sojourn/sojourn/internal/naming"
	"github.com/sojourn/sojourn/store"
	"github.com/sojourn/sojourn/store/dsn"
)

const dsnVar = "SESSION_DSN"

// target is the store that a command line names.
type target struct {
	text   string // with its password: never print it
	dsn    *dsn.DSN
	prefix string
	// implied says that nothing named it: it is the library's default.
	implied bool
}

func (t target) String() string { return fmt.Sprintf("%s, prefix %q", t.dsn, t.prefix) }

func (a *app) cookieFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.cookie, "cookie", "", "the `NAME` of the application's cookie, which picks its namespace unless the DSN has a prefix")
}

var varNameRE = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// target resolves a command's DSN argument, of which there is one or none.
func (a *app) target(args []string) (t target, err error) {
	if len(args) == 0 {
		t.text = sojourn.DSNFromEnv()
		t.implied = strings.TrimSpace(os.Getenv(dsnVar)) == ""
	} else if name, ok := strings.CutPrefix(args[0], "env:"); !ok {
		t.text = args[0]
	} else if !varNameRE.MatchString(name) {
		return t, failf(exitUsage, "env: takes the name of a variable, without a $")
	} else if t.text = os.Getenv(name); t.text == "" {
		return t, failf(exitUsage, "the variable %s is not set", name)
	}
	if t.dsn, err = dsn.Parse(t.text); err != nil {
		return t, exitError{err, exitUsage}
	}
	prefix, err := cookiePrefix(a.cookie)
	t.prefix = cmp.Or(t.dsn.Prefix, prefix)
	return t, err
}

// cookiePrefix returns the default prefix of an application whose cookie has a name.
func cookiePrefix(name string) (string, error) {
	if name == "" {
		return store.DefaultPrefix, nil
	}
	prefix := naming.KeyPrefix(name)
	if (&http.Cookie{Name: name}).Valid() != nil || dsn.CheckPrefix(prefix) != nil {
		return "", failf(exitUsage, "--cookie takes a cookie's name, such as __Host-admin")
	}
	return prefix, nil
}

// open connects to a store that is there already.
func (t target) open(ctx context.Context) (store.Store, error) {
	s, err := store.Open(ctx, t.text, store.WithDefaultPrefix(t.prefix), store.MustExist())
	if t.implied && errors.Is(err, fs.ErrNotExist) {
		return nil, failf(exitUsage, "no store is named, and there is no %s here: give a DSN, or set %s", t.dsn.Path, dsnVar)
	}
	return s, err
}

// create connects to a store, and makes its file or table if that is missing.
func (t target) create(ctx context.Context) (store.Store, error) {
	return store.Open(ctx, t.text, store.WithDefaultPrefix(t.prefix))
}

// splitIDs takes apart arguments of the form [DSN] ID... A whole token, as it is
// copied from a browser, stands for its id.
func splitIDs(args []string) (dsnArg, ids []string, err error) {
	for i, arg := range args {
		text := strings.ToUpper(strings.TrimSpace(arg))
		switch {
		case naming.IsID(text), naming.IsToken(text):
			ids = append(ids, text[:naming.IDSize])
		case i == 0 && (len(args) > 1 || strings.ContainsAny(arg, ":=")):
			dsnArg = args[:1]
		default:
			return nil, nil, failf(exitUsage, "argument %d is not a session's id, which is 26 letters and digits", i+1)
		}
	}
	return dsnArg, ids, nil
}
