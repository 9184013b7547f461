package image

import "github.com/Masterminds/semver/v3"

// Order compares two tags with no registry: by the first filter that ranks both, or else as versions.
// It is positive if the first tag is the newer. Known is false if the tags do not tell.
func Order(tag, other string, filters ...Filter) (order int, known bool) {
	for _, f := range filters {
		if f.ranks(tag, other) && f.ranks(other, tag) {
			return f.rank(tag).compare(f.rank(other)), true
		}
	}
	a, errA := semver.NewVersion(tag)
	b, errB := semver.NewVersion(other)
	if errA != nil || errB != nil || breadth(tag) != dotted || breadth(other) != dotted {
		return 0, false
	}
	// What follows one version may well be a commit's ID, which has no order.
	sameRelease := a.Major() == b.Major() && a.Minor() == b.Minor() && a.Patch() == b.Patch()
	if sameRelease {
		return 0, false
	}
	return a.Compare(b), true
}
