// Package kit has, in the packages below it, what every backend needs and Sojourn's own use:
//
//   - envelope packs a record into one value;
//   - gate refuses a call once the store is closed, its context has ended or its input is bad;
//   - batch sends the calls that are waiting in one round trip, and sheds overload;
//   - inspect is the report behind the command's doctor.
//
// docs/writing-a-backend.md shows them in use.
package kit
