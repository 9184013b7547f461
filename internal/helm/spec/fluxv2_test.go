package spec

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

func TestAReleaseHasTheNameThatFluxGives(t *testing.T) {
	for want, given := range map[string]helmv2.HelmReleaseSpec{
		"own/web":                        {},
		"shop/shop-web":                  {TargetNamespace: "shop"},
		"shop/named":                     {TargetNamespace: "shop", ReleaseName: "named"},
		"own/" + strings.Repeat("a", 53): {ReleaseName: strings.Repeat("a", 53)},
		"own/" + strings.Repeat("a", 40) + "-a3f01b693925": {ReleaseName: strings.Repeat("a", 54)},
	} {
		hr := &helmv2.HelmRelease{Spec: given}
		hr.Namespace, hr.Name = "own", "web"
		if got := (FluxV2{HelmRelease: hr}).Release().String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAChartFromARegistryHasItsDigestInItsVersion(t *testing.T) {
	const digest = "sha256:0123456789abcdef"
	for revision, want := range map[string]string{
		"1.2.3@" + digest:   "1.2.3+0123456789ab " + digest + " <nil>",
		"1.2.3_a@" + digest: "1.2.3+0123456789ab " + digest + " <nil>",
		"latest@" + digest:  "1.2.3+0123456789ab latest@" + digest + " <nil>",
		digest:              "1.2.3+0123456789ab " + digest + " <nil>",
		"1.2.4@" + digest:   "  artifact revision 1.2.4 does not match chart version 1.2.3",
		"1.2.3@sha256:01":   "  invalid artifact revision 1.2.3@sha256:01",
	} {
		version, recorded, err := TrackedVersion("1.2.3", revision)
		if got := fmt.Sprintf("%s %s %v", version, recorded, err); got != want {
			t.Errorf("%s: got %q, want %q", revision, got, want)
		}
	}
}
