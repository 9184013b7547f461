package object

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/version"
)

// Successor gives the version that has taken the place of a beta of one of Flux's own kinds, or "" if that is still served
// or has none. To change only the apiVersion is Flux's own migration. The versions that are served may have their group.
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
