package expression

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// A tenant's expression runs in the daemon. CEL charges for a call only when it is over, and by size only if the types
// have been checked, which they cannot be here. So these limits keep one from taking the daemon's memory.
const (
	// maxCost is the API server's limit for one rule of a CRD.
	maxCost = 1_000_000
	// maxSize is that of any value, roughly in bytes.
	maxSize     = 10 * maxCost
	elementSize = 16
)

var errTooLarge = types.NewErr("it works with too much data")

// multiplying are the functions whose result or time can be the product of their arguments' sizes.
var multiplying = []string{
	"replace", "join", "indexOf", "lastIndexOf", "distinct", "sets.contains", "sets.equivalent", "sets.intersects",
}

func limits(env *cel.Env) []cel.ProgramOption {
	return []cel.ProgramOption{
		cel.CostLimit(maxCost), cel.CostTracking(bySize{}), cel.InterruptCheckFrequency(100),
		cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
			switch step := step.(type) {
			case interpreter.InterpretableConstructor:
				return literal{step}, nil
			case interpreter.InterpretableCall:
				return checkedFirst(env, step)
			}
			return step, nil
		}),
	}
}

// sizeOf counts a value as often as it is referred to, and stops once that is past the limit.
func sizeOf(value ref.Val) (size int) {
	switch value := value.(type) {
	case types.String:
		size = len(value)
	case types.Bytes:
		size = len(value)
	case *types.Optional:
		if value.HasValue() {
			size = sizeOf(value.GetValue())
		}
	case traits.Iterable:
		for next := value.Iterator(); size <= maxSize && next.HasNext() == types.True; {
			element := next.Next()
			if mapping, isMap := value.(traits.Mapper); isMap {
				size += sizeOf(mapping.Get(element))
			}
			size += elementSize + sizeOf(element)
		}
	}
	return size
}

// bySize charges each call for what it has made.
type bySize struct{}

// CallCost implements interpreter.ActualCostEstimator.
func (bySize) CallCost(function, _ string, arguments []ref.Val, result ref.Val) *uint64 {
	if _, isList := result.(traits.Lister); isList && function == operators.Add {
		result = arguments[1] // A macro adds to its list one element at a time.
	}
	if size := sizeOf(result); size > 0 {
		return new(uint64(1 + size*maxCost/maxSize))
	}
	return nil
}

// literal is a list or a map, which could otherwise double a value at each level of an expression.
type literal struct {
	interpreter.InterpretableConstructor
}

// Exec implements interpreter.InterpretableV2.
func (l literal) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	if value := l.InterpretableConstructor.Exec(frame); sizeOf(value) <= maxSize {
		return value
	}
	return errTooLarge
}

// checkedFirst wraps a call to one of the multiplying functions, so that it refuses arguments which are too large.
func checkedFirst(env *cel.Env, call interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	if !slices.Contains(multiplying, call.Function()) {
		return call, nil
	}
	overloads, err := env.Functions()[call.Function()].Bindings()
	if err != nil {
		return nil, err
	}
	// The overload with the function's own name picks among the others, by the types of the arguments.
	i := slices.IndexFunc(overloads, func(o *functions.Overload) bool { return o.Operator == call.Function() })
	anyTypes := overloads[i]
	checked := func(arguments ...ref.Val) ref.Val {
		switch {
		case len(arguments) == 0:
		case workOf(call.Function(), arguments) > maxSize:
			return errTooLarge
		case anyTypes.Function != nil:
			return anyTypes.Function(arguments...)
		case anyTypes.Binary != nil && len(arguments) == 2:
			return anyTypes.Binary(arguments[0], arguments[1])
		case anyTypes.Unary != nil && len(arguments) == 1:
			return anyTypes.Unary(arguments[0])
		}
		return types.NoSuchOverloadErr()
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), checked), nil
}

// workOf is the length of the first argument, times the size of the largest one that it is matched with.
func workOf(function string, arguments []ref.Val) int {
	first, hasLength := arguments[0].(traits.Sizer)
	if !hasLength {
		return 0
	}
	others, largest := arguments[1:], 0
	if function == "distinct" {
		others = arguments
	}
	for _, other := range others {
		largest = max(largest, sizeOf(other))
	}
	length, _ := first.Size().(types.Int)
	return int(length) * largest
}
