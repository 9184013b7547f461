package status

import (
	"cmp"
	"context"
)

// Caller is whoever asks for a change.
type Caller struct {
	Name string
	// Verified is set if the cluster vouched for the name. If not, it is only what the caller says.
	Verified bool
}

type callerKey struct{}

// WithCaller gives a request's context its caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// AskedBy is the name to record. One that the request itself gives counts only if none is verified.
func AskedBy(ctx context.Context, given string) string {
	caller := CallerOf(ctx)
	if caller.Verified {
		return caller.Name
	}
	return cmp.Or(given, caller.Name)
}

// Identity is who the daemon takes a caller for, and what they may do with one app or with all.
type Identity struct {
	Name     string `json:"name"`
	Verified bool   `json:"verified"`
	May      Rights `json:"may"`
}

// Rights say which kinds of request the API allows a caller.
type Rights struct {
	Read    bool `json:"read"`
	Operate bool `json:"operate"`
	Approve bool `json:"approve"`
}

// CallerOf gives the caller of a request's context, or the zero value if it has none.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
