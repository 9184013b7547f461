package document

import (
	"strings"
	"testing"
)

// aliasing is a document whose aliases add about so many MiB.
func aliasing(mib int) string {
	return "a: &a " + strings.Repeat("x", 64<<10) + "\nb: [" + strings.Repeat("*a, ", mib*16) + "]\n"
}

func TestTextOverALimitIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		text, message string
		line          int
	}{
		"within the limits":      {aliasing(10), "", 0},
		"invalid, but not large": {"a: b: c", "", 0},
		"aliases":                {aliasing(17), tooManyAliases, 2},
		"aliases of two":         {aliasing(10) + "---\n" + aliasing(10), tooManyAliases, 5},
		"an alias of itself":     {"a: 1\nb: &b [*b]", "an alias refers to an anchor that holds it", 2},
		"depth":                  {strings.Repeat("[", 300) + strings.Repeat("]", 300), tooDeep, 1},
		"the parser's depth":     {"a: " + strings.Repeat("[", 20000), tooDeep, 1},
		"values":                 {"a: 1\n---\n" + strings.Repeat("- 0\n", maxValues+1), tooManyValues, 2},
		"values in JSON":         {"[" + strings.Repeat("0,", maxValues) + "0]", tooManyValues, 1},
		"documents":              {strings.Repeat("a\n---\n", maxDocuments+1), tooManyDocuments, 0},
		"documents in JSON":      {strings.Repeat("{}", maxDocuments+1), tooManyDocuments, 0},
	} {
		t.Run(name, func(t *testing.T) {
			got := Fault{}
			if bad := new(Budget).Check([]byte(c.text)); bad != nil {
				got = *bad
			}
			if got.Message != c.message || got.Line != c.line {
				t.Errorf("got %q at line %d, want %q at line %d", got.Message, got.Line, c.message, c.line)
			}
		})
	}
}

func TestTheFilesOfOneMeterShareTheLimitOnAliases(t *testing.T) {
	var meter Budget
	first, second := meter.Check([]byte(aliasing(10))), meter.Check([]byte(aliasing(10)))
	if first != nil || second == nil {
		t.Errorf("got %v, then %v", first, second)
	}
}
