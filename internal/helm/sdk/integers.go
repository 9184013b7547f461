package sdk

import (
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// integerFunctions are Sprig's, but read a string such as "1.5" as 0, as they do in Helm and in Flux. Those are built
// with spf13/cast 1.7. Sigstore's modules require a later one, which reads it as 1, so a chart would render differently.
func integerFunctions() template.FuncMap {
	all, wrapped := sprig.TxtFuncMap(), template.FuncMap{}
	for _, name := range []string{"int", "int64", "add1", "add", "sub", "div", "mod", "mul", "max", "biggest", "min"} {
		switch f := all[name].(type) {
		case func(any) int:
			wrapped[name] = func(a any) int { return f(wholeOrZero(a)) }
		case func(any) int64:
			wrapped[name] = func(a any) int64 { return f(wholeOrZero(a)) }
		case func(any, any) int64:
			wrapped[name] = func(a, b any) int64 { return f(wholeOrZero(a), wholeOrZero(b)) }
		case func(...any) int64:
			wrapped[name] = func(all ...any) int64 { return f(eachWholeOrZero(all)...) }
		case func(any, ...any) int64:
			wrapped[name] = func(a any, more ...any) int64 { return f(wholeOrZero(a), eachWholeOrZero(more)...) }
		}
	}
	return wrapped
}

// wholeOrZero cuts a fraction that is all zeros off a string. For any other fraction, and for a duration, it gives 0.
func wholeOrZero(value any) any {
	text, _ := value.(string)
	whole, fraction, hasPoint := strings.Cut(text, ".")
	_, isDuration := value.(time.Duration)
	switch {
	case isDuration, hasPoint && (fraction == "" || strings.Trim(fraction, "0") != ""):
		return 0
	case hasPoint:
		return whole
	}
	return value
}

func eachWholeOrZero(values []any) []any {
	replaced := make([]any, len(values))
	for i, value := range values {
		replaced[i] = wholeOrZero(value)
	}
	return replaced
}
