package object

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Origin is a place in a repo. Line is 0 where only the file is known.
type Origin struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return o.File + ":" + strconv.Itoa(o.Line)
}

// Severity says whether a problem fails a sync.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem says where something is wrong, what it is, and what to do next.
// None of its text holds a secret.
type Problem struct {
	Severity Severity `json:"severity"`
	// App is set in a report that covers several.
	App string `json:"app,omitempty"`
	Origin
	ID      string `json:"id,omitempty"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// Where gives the place and the object, as far as they are known.
func (p Problem) Where() string {
	where := strings.TrimSpace(p.Origin.String() + "  " + p.ID)
	if p.App == "" {
		return where
	}
	return strings.TrimSpace("[" + p.App + "] " + where)
}

// String leaves the hint out.
func (p Problem) String() string { return strings.TrimPrefix(p.Where()+": "+p.Message, ": ") }

// HintedError is an error that knows what to do about it.
type HintedError struct {
	Err  error
	Hint string
}

func (e *HintedError) Error() string { return e.Err.Error() }

func (e *HintedError) Unwrap() error { return e.Err }

// Errors counts the problems that fail a sync.
func Errors(problems []Problem) int {
	n := 0
	for _, p := range problems {
		if p.Severity == Error {
			n++
		}
	}
	return n
}

// SortProblems puts errors first, each severity in the order of the repo.
func SortProblems(problems []Problem) {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Severity, b.Severity),
			cmp.Compare(a.App, b.App),
			cmp.Compare(a.File, b.File),
			cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.ID, b.ID),
		)
	})
}
