package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
)

// Config is what [Open] was told beside the DSN. A backend must refuse a
// setting that it cannot honour.
type Config struct {
	// Prefix names the namespace: the DSN's prefix parameter, else the default.
	// It is never empty.
	Prefix string
	// TLS is the caller's TLS configuration, or nil. Pass it to the DSN's TLS method.
	TLS *tls.Config
	// Credentials, if not nil, supplies the credentials of each new connection.
	Credentials Credentials
	// MustExist forbids Open to write: no file, folder or table, and no throwaway record.
	MustExist bool
	// Logger receives what a client library would print. It is never nil.
	Logger *slog.Logger
}

// Credentials returns the user, which may be empty, and the password for a new
// connection. It serves tokens that rotate, as cloud providers issue them.
type Credentials func(ctx context.Context) (user, password string, err error)

// recovering turns a panic of f's into an error, since pools call it on goroutines
// of their own.
func (f Credentials) recovering(ctx context.Context) (user, password string, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the function of WithCredentials panicked: %v", p)
		}
	}()
	return f(ctx)
}

// Option sets what a DSN cannot say.
type Option func(*Config)

// WithTLSConfig bases TLS connections on c. The DSN's TLS parameters apply on
// top of it. It is an error on a scheme that does not encrypt.
func WithTLSConfig(c *tls.Config) Option {
	return func(cfg *Config) { cfg.TLS = c }
}

// WithCredentials asks f for the credentials of each new connection. It is an
// error if the DSN has a password too.
func WithCredentials(f Credentials) Option {
	return func(cfg *Config) { cfg.Credentials = f }
}

// WithDefaultPrefix names the namespace to use if the DSN has no prefix
// parameter, in place of [DefaultPrefix].
func WithDefaultPrefix(prefix string) Option {
	return func(cfg *Config) { cfg.Prefix = prefix }
}

// WithLogger sends the messages of client libraries to l. By default they are
// dropped.
func WithLogger(l *slog.Logger) Option {
	return func(cfg *Config) { cfg.Logger = l }
}

// MustExist makes a missing file or table an error, where [Open] would create it.
// Open then writes nothing, and so does not prove that it could.
func MustExist() Option {
	return func(cfg *Config) { cfg.MustExist = true }
}
