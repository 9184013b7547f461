package git

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
)

// Ref says which commit to follow. At most one name is set; with none, it is the remote's HEAD.
type Ref struct {
	Branch, Tag, Commit, Semver string
	// Name is a branch or a tag, whichever the remote has.
	Name string
	// WholeVersions keeps Semver to the tags that have all three numbers.
	WholeVersions bool
}

var (
	commitID = regexp.MustCompile(`^[0-9a-fA-F]{7,64}$`)
	// badRefName matches what git check-ref-format refuses. Some of it would change a refspec's meaning.
	badRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|[/.]$|\.lock$`)
)

// IsCommitID reports whether text could be a commit's ID, in full or cut short.
func IsCommitID(text string) bool { return commitID.MatchString(text) }

// Named is the commit, branch or tag that a name stands for.
func Named(name string) Ref {
	if IsCommitID(name) {
		return Ref{Commit: name}
	}
	return Ref{Name: name}
}

// Check returns an error for a ref that could never be fetched.
func (r Ref) Check() error {
	for _, name := range []string{r.Branch, r.Tag, r.Name} {
		if badRefName.MatchString(name) {
			return fmt.Errorf("%q cannot be the name of a branch or tag", name)
		}
	}
	if r.Commit != "" && !IsCommitID(r.Commit) {
		return fmt.Errorf("%q is not a commit ID: give at least 7 hex digits", r.Commit)
	}
	if r.Semver != "" {
		if _, err := semver.NewConstraint(r.Semver); err != nil {
			return fmt.Errorf("%q is not a version range such as 1.x or \">=1.2 <2\"", r.Semver)
		}
	}
	return nil
}

func (r Ref) String() string {
	switch {
	case r.Branch != "":
		return "branch " + r.Branch
	case r.Tag != "":
		return "tag " + r.Tag
	case r.Commit != "":
		return "commit " + r.Commit
	case r.Semver != "":
		return "highest tag in " + r.Semver
	case r.Name != "":
		return r.Name
	}
	return "default branch"
}

// highestListed is HighestTag for a listing of refs, as git ls-remote or for-each-ref prints it.
func (r Ref) highestListed(listing string) (string, error) {
	var tags []string
	for line := range strings.Lines(listing) {
		_, tag, _ := strings.Cut(strings.TrimSpace(line), "refs/tags/")
		tags = append(tags, tag)
	}
	return r.HighestTag(tags)
}

// HighestTag returns the highest of the tags that are in the range of Semver.
func (r Ref) HighestTag(tags []string) (string, error) {
	constraint, err := semver.NewConstraint(r.Semver)
	if err != nil {
		return "", err
	}
	// A tag with no dot is a date or a build number, and would outrank every release.
	dots := 1
	if r.WholeVersions {
		dots = 2
	}
	var best *semver.Version
	for _, tag := range tags {
		version, err := semver.NewVersion(tag)
		if err != nil || strings.Count(tag, ".") < dots || !constraint.Check(version) {
			continue
		}
		if best == nil || !version.LessThan(best) {
			best = version
		}
	}
	if best == nil {
		return "", errors.New("no tag is in that range")
	}
	return best.Original(), nil
}

// Commit is a fetched revision.
type Commit struct {
	ID string
	// Ref is the branch or tag that led to it.
	Ref     string
	Subject string
	Author  string
	Time    time.Time
}
