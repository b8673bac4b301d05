// Package integration tests the session layer through its exported API, on every
// backend. It has no code of its own.
package integration
