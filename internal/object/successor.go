package object

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/version"
)

// Successor returns the version that has replaced own, a beta version of one of Flux's kinds. It returns "" if own is
// still served, or nothing has replaced it. Flux's own migration also changes only the apiVersion.
// An item of served may be a version or a whole apiVersion.
func (gk GroupKind) Successor(own string, served []string) string {
	major, _, isBeta := strings.Cut(own, "beta")
	if !isBeta || !strings.HasSuffix(gk.Group, ".toolkit.fluxcd.io") {
		return ""
	}
	newest := own
	for _, apiVersion := range served {
		other := path.Base(apiVersion)
		if other == own {
			return ""
		}
		if strings.HasPrefix(other, major) && version.CompareKubeAwareVersionStrings(other, newest) > 0 {
			newest = other
		}
	}
	if newest == own {
		return ""
	}
	return newest
}
