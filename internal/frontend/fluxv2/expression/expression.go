// Package expression evaluates the CEL in Flux's resources: health checks, readyExpr, a Receiver's filters and the
// name of a commit status.
package expression

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"

	"github.com/weir-gitops/weir/internal/object"
)

const maxTime = time.Second

// environment has the libraries that Flux has. It is made on first use, since most clusters have no expression.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.HomogeneousAggregateLiterals(), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Encoders(), ext.Lists(),
	)
})

// Expression is a parsed expression. It is safe for concurrent use.
type Expression struct{ program cel.Program }

// Parse checks only the syntax of an expression, since its variables are not known until it is evaluated.
func Parse(text string) (*Expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, faults := env.Parse(text)
	if faults.Err() != nil {
		return nil, faults.Err()
	}
	program, err := env.Program(tree, limits(env)...)
	if err != nil {
		return nil, err
	}
	return &Expression{program}, nil
}

// Holds evaluates an expression that gives true or false, with each field as a variable.
func (e *Expression) Holds(ctx context.Context, variables object.Fields) (bool, error) {
	return evaluate[bool](ctx, e, variables, "true or false")
}

// Text evaluates an expression that gives a string, with each field as a variable.
func (e *Expression) Text(ctx context.Context, variables object.Fields) (string, error) {
	return evaluate[string](ctx, e, variables, "a string")
}

// evaluate takes the words for T, for the error if the result has another type.
func evaluate[T any](ctx context.Context, e *Expression, variables object.Fields, wanted string) (result T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errors.New("it takes too long"))
	defer cancel()
	value, _, err := e.program.ContextEval(ctx, map[string]any(variables))
	if err != nil {
		return result, err
	}
	result, ok := value.Value().(T)
	if !ok {
		return result, fmt.Errorf("it gives a %s, and not %s", value.Type().TypeName(), wanted)
	}
	return result, nil
}
