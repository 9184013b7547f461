package kube

import "strconv"

// Version is a resourceVersion as a number. Those of one resource grow with each change.
type Version uint64

// ParseVersion gives zero for one that is no number, as an aggregated API may have.
func ParseVersion(text string) Version {
	number, _ := strconv.ParseUint(text, 10, 64)
	return Version(number)
}

// Newest is the version of the last change that the watch has brought. Any watch of the same objects comes to reach it.
func (w *Watch) Newest() (version Version) {
	w.update(func() { version = w.newest })
	return version
}

// Reached reports whether the sink has been given all changes up to a version.
func (w *Watch) Reached(version Version) (reached bool) {
	w.update(func() { reached = w.reached >= version })
	return reached
}

func (w *Watch) noteChange(live *Live) {
	w.update(func() { w.newest = max(w.newest, ParseVersion(live.ResourceVersion)) })
}
