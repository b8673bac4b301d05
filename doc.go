// Package sojourn keeps server-side sessions for web applications and APIs, in
// a store that a DSN picks.
//
// Open a [Manager], wrap a handler in [Manager.Handler], get each request's
// [Session] from [Manager.Session], and read and write it through typed [Key]s.
// Import the backend that the DSN names, or backends/all for every one.
//
// # Promises
//
// Each holds on every backend, across any number of processes, for as long as
// the server keeps what it has acknowledged.
//
//  1. No lost write. Parallel requests that change different keys keep every
//     change, and [Key.Update] is atomic. No request waits for another's handler.
//  2. Logout is final. No request in flight brings an ended session back.
//  3. An outage is an error, never a logout. Nor is a lost response, a slow
//     request or a deploy. A change made before the response begins is stored
//     first, or the response is an error.
//  4. The store holds no usable token, and no error or log line shows one.
//  5. Nothing is weakened silently: no TLS downgrade, no ignored credential, no
//     ignored DSN parameter.
package sojourn
