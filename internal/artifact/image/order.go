package image

import "github.com/Masterminds/semver/v3"

// Order compares two tags without asking a registry: by the first filter that ranks both, or else as versions.
// The order is positive if the first tag is the newer. known is false if the tags alone cannot tell.
func Order(tag, other string, filters ...Filter) (order int, known bool) {
	for _, f := range filters {
		if f.ranks(tag, other) && f.ranks(other, tag) {
			return f.rank(tag).compare(f.rank(other)), true
		}
	}
	a, errA := semver.NewVersion(tag)
	b, errB := semver.NewVersion(other)
	if errA != nil || errB != nil || shapeOf(tag) != dotted || shapeOf(other) != dotted {
		return 0, false
	}
	// Tags of one release differ only in a suffix, which may well be a commit's ID and so has no order.
	sameRelease := a.Major() == b.Major() && a.Minor() == b.Minor() && a.Patch() == b.Patch()
	if sameRelease {
		return 0, false
	}
	return a.Compare(b), true
}
