package expression

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-gitops/weir/internal/object"
)

// Text evaluates an expression that gives a string, under the same limits as Holds.
func (t *Test) Text(ctx context.Context, variables object.Fields) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errors.New("it takes too long"))
	defer cancel()
	value, _, err := t.program.ContextEval(ctx, map[string]any(variables))
	if err != nil {
		return "", err
	}
	text, isText := value.Value().(string)
	if !isText {
		return "", fmt.Errorf("it gives a %s, and not a string", value.Type().TypeName())
	}
	return text, nil
}
