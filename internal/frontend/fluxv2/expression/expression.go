// Package expression evaluates the CEL that a Kustomization has for health and for dependencies.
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

// Test is an expression that gives true or false. It is safe for concurrent use.
type Test struct{ program cel.Program }

// Parse reads one, whose variables are known only when it is evaluated.
func Parse(text string) (*Test, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, faults := env.Parse(text)
	if faults.Err() != nil {
		return nil, faults.Err()
	}
	program, err := env.Program(tree, limits(env)...)
	return &Test{program}, err
}

// Holds evaluates the test with each field as a variable.
func (t *Test) Holds(ctx context.Context, variables object.Fields) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errors.New("it takes too long"))
	defer cancel()
	value, _, err := t.program.ContextEval(ctx, map[string]any(variables))
	if err != nil {
		return false, err
	}
	holds, isBool := value.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("it gives a %s, and not true or false", value.Type().TypeName())
	}
	return holds, nil
}
