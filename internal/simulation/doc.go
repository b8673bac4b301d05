// Package simulation plays the session layer's features together, over hours of
// simulated time, while stores fail and responses are lost. It then checks the history
// against the promises. docs/testing.md says how to run it.
//
// It has no code of its own, and its tests use only the API of the first release, so
// that they can be run against that too.
package simulation
