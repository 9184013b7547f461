package image

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Filter selects tags, and says how they are ordered. The zero value takes every tag, by build time.
type Filter struct {
	text    string
	pattern *regexp.Regexp
	// versions is set for semver, and natural for an order by the numbers in the tag.
	versions *semver.Constraints
	natural  bool
}

// ParseFilter reads "semver:RANGE", "glob:PATTERN", "regexp:PATTERN", "natural:PATTERN", or a bare glob.
func ParseFilter(text string) (Filter, error) {
	kind, body, prefixed := strings.Cut(text, ":")
	if !prefixed {
		kind, body = "glob", text
	}
	f := Filter{text: kind + ":" + body, natural: kind == "natural"}
	var err error
	switch kind {
	case "semver":
		f.versions, err = semver.NewConstraint(body)
		if err != nil {
			return Filter{}, fmt.Errorf("%q is not a version range such as semver:~1.2 or semver:>=1.2 <2", text)
		}
	case "regexp", "regex":
		f.pattern, err = regexp.Compile(body)
		if err != nil {
			return Filter{}, fmt.Errorf("%q: %w", text, err)
		}
	case "glob", "natural":
		if !IsTag(strings.ReplaceAll(body, "*", "x")) {
			return Filter{}, fmt.Errorf("%q can match no tag: a glob has only letters, digits, _, ., - and *. "+
				"For a version range, put semver: before it", text)
		}
		f.pattern = Glob(body)
	default:
		return Filter{}, fmt.Errorf("%q does not have semver:, glob:, regexp: or natural: at its start", text)
	}
	return f, nil
}

// Glob compiles a pattern that must match a whole text. Its only wildcard is *.
func Glob(pattern string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	return regexp.MustCompile("^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$")
}

func (f Filter) String() string { return cmp.Or(f.text, "glob:*") }

// IsDefault reports whether the filter leaves every tag in.
func (f Filter) IsDefault() bool { return f.String() == "glob:*" }

// byTime reports whether images are ordered by when they were built, and not by their tags.
func (f Filter) byTime() bool { return f.versions == nil && !f.natural }

// Admits reports whether a tag fits the pattern or the range.
func (f Filter) Admits(tag string) bool {
	if f.versions != nil {
		version, err := semver.NewVersion(tag)
		return err == nil && f.versions.Check(version)
	}
	return f.pattern == nil || f.pattern.MatchString(tag)
}

// attachment is how cosign and OCI referrers tag what they attach to an image.
var attachment = regexp.MustCompile(`^sha(256|512)-[0-9a-f]{64}`)

// excludes says why a tag is no candidate, or returns "". A version must be dotted, or of the allowed shape.
func (f Filter) excludes(tag string, allowed shape) string {
	switch {
	case attachment.MatchString(tag):
		return "a signature or an attestation"
	case !f.Admits(tag):
		return "does not match the filter"
	case strings.EqualFold(tag, latest) && f.text != "glob:"+tag:
		return "only the filter glob:" + tag + " takes it"
	case f.natural && len(numbers(tag)) == 0:
		return "has no number"
	case f.versions != nil && shapeOf(tag) != dotted && shapeOf(tag) != allowed:
		return "a bare number, which may be a date or a build"
	}
	return ""
}

// shape tells a version such as 1.2 from a bare number. A bare number would outrank every release, so it counts only
// if the running tag has the same shape.
type shape int

const (
	dotted shape = iota
	// shortNumber is like a build number.
	shortNumber
	// longNumber is like a date, or the ID of a commit.
	longNumber
)

var bareNumber = regexp.MustCompile(`^v?(\d+)($|[-+])`)

func shapeOf(tag string) shape {
	const dateDigits = 6
	match := bareNumber.FindStringSubmatch(tag)
	switch {
	case match == nil:
		return dotted
	case len(match[1]) < dateDigits:
		return shortNumber
	}
	return longNumber
}

// allowedShape is that of the running tag. If that is a long number and the repository has dotted versions, it is more
// likely a commit's ID than a date, and only those versions count.
func (f Filter) allowedShape(running string, tags []string) shape {
	isVersion := func(tag string) bool { return shapeOf(tag) == dotted && f.Admits(tag) }
	if shapeOf(running) == longNumber && slices.ContainsFunc(tags, isVersion) {
		return dotted
	}
	return shapeOf(running)
}

// rank is a tag's place under a filter that is not by time.
type rank struct {
	version *semver.Version
	numbers []string
}

func (f Filter) rank(tag string) rank {
	if f.natural {
		return rank{numbers: numbers(tag)}
	}
	version, _ := semver.NewVersion(tag) // it is nil for a tag that has no rank
	return rank{version: version}
}

func (r rank) compare(other rank) int {
	if r.version != nil && other.version != nil {
		return r.version.Compare(other.version)
	}
	return slices.CompareFunc(r.numbers, other.numbers, func(a, b string) int {
		return cmp.Or(len(a)-len(b), cmp.Compare(a, b))
	})
}

// ranks reports whether a candidate can be compared with another tag, which may be outside the filter, by the tags alone.
func (f Filter) ranks(candidate, other string) bool {
	if f.natural {
		return f.Admits(other) && len(numbers(other)) > 0
	}
	if f.versions == nil || f.rank(other).version == nil {
		return false
	}
	return shapeOf(other) != longNumber || shapeOf(candidate) == longNumber
}

// numbers are the runs of digits in a tag, with no leading zeros.
func numbers(tag string) []string {
	runs := strings.FieldsFunc(tag, func(r rune) bool { return r < '0' || r > '9' })
	for i, run := range runs {
		runs[i] = strings.TrimLeft(run, "0")
	}
	return runs
}
