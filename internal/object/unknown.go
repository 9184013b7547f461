package object

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// NotShown is the severity of what a render with no cluster cannot know. It fails nothing, and no sync has it.
const NotShown Severity = "not shown"

type unknownError struct{ error }

func (e unknownError) Unwrap() error { return e.error }

// MarkNotShown marks an error as a limit of a render with no cluster, and not as a fault of the repo.
func MarkNotShown(err error) error { return unknownError{err} }

// SeverityOf is NotShown for an error that MarkNotShown has marked, and Error for any other.
func SeverityOf(err error) Severity {
	if errors.As(err, new(unknownError)) {
		return NotShown
	}
	return Error
}

// HasNotShown reports whether any of the problems has the severity NotShown.
func HasNotShown(problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.Severity == NotShown })
}

const placeholderPrefix = "weir-unknown-"

var (
	anyPlaceholder   = regexp.MustCompile(placeholderPrefix + `[0-9a-f]{8}`)
	wholePlaceholder = regexp.MustCompile(`^` + anyPlaceholder.String() + `$`)
)

// Placeholder stands in for a value that is not known. It is valid as a name, and is the same for the same seed.
func Placeholder(seed string) string {
	return fmt.Sprintf("%s%.4x", placeholderPrefix, sha256.Sum256([]byte(seed)))
}

// IsPlaceholder reports whether a text is a placeholder and nothing else.
func IsPlaceholder(text string) bool { return wholePlaceholder.MatchString(strings.TrimSpace(text)) }

// HasPlaceholder reports whether a text contains a placeholder, in any letter case.
func HasPlaceholder(text string) bool {
	return strings.Contains(strings.ToLower(text), placeholderPrefix)
}

// ReplacePlaceholders replaces each placeholder in a text.
func ReplacePlaceholders(text, with string) string {
	return anyPlaceholder.ReplaceAllLiteralString(text, with)
}
