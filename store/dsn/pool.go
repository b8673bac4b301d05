package dsn

import (
	"errors"
	"time"
)

// Pool holds the connection parameters that network backends share. A zero size
// or timeout leaves the choice to the backend.
type Pool struct {
	InitialSize     int           // initial_pool_size: connections made at Open
	MaxSize         int           // max_pool_size: most connections to a server
	MaxIdle         int           // max_idle_pool_size: most kept while idle; negative for none, which a DSN writes as 0
	MaxIdleTime     time.Duration // max_idle_time: how long a connection may idle
	MaxLifetime     time.Duration // max_connection_age: when a connection is replaced
	CheckoutTimeout time.Duration // checkout_timeout: longest wait for a connection
	RetryAttempts   int           // retry_attempts: repeats of a call that is safe to repeat; 2 by default
	RetryDelay      time.Duration // retry_delay: pause before each repeat; 20 ms by default
	Persistent      bool          // persistent, or any persistent_id: share the pool in the process
	PersistentID    string        // persistent_id: share it only under this name
}

// Pool reads the connection parameters. [DSN.Err] reports what is wrong with them.
func (d *DSN) Pool() Pool {
	p := Pool{
		InitialSize:     d.Int("initial_pool_size", 0),
		MaxSize:         d.Int("max_pool_size", 0),
		MaxIdle:         d.Int("max_idle_pool_size", 0),
		MaxIdleTime:     d.Duration("max_idle_time", 0),
		MaxLifetime:     d.Duration("max_connection_age", 0),
		CheckoutTimeout: d.Duration("checkout_timeout", 0),
		RetryAttempts:   d.Int("retry_attempts", 2),
		RetryDelay:      d.Duration("retry_delay", 20*time.Millisecond),
		PersistentID:    d.Text("persistent_id"),
	}
	if p.MaxIdle == 0 && d.Has("max_idle_pool_size") {
		p.MaxIdle = -1
	}
	p.Persistent = d.Bool("persistent", p.PersistentID != "")
	if p.PersistentID != "" && !p.Persistent {
		d.fail(errors.New("dsn: persistent_id contradicts persistent=0: remove one"))
	}
	if p.MaxSize > 0 && p.InitialSize > p.MaxSize {
		d.fail(errors.New("dsn: initial_pool_size is above max_pool_size"))
	}
	return p
}
