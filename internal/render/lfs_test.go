package render

import (
	"strings"
	"testing"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\n" +
	"oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"

func TestLFSPointerIsAnErrorThatNamesItsFile(t *testing.T) {
	f := newFixture(t)
	f.render(files{"k/a.yaml": configMap("a"), "k/big": lfsPointer, "big.yaml": lfsPointer, "big.json": lfsPointer})
	for _, name := range []string{"big.yaml", "big.json"} {
		result := f.render(nil, name)
		reports(t, result, "error "+name+": is a Git LFS pointer")
		if !result.Unknown(name) {
			t.Errorf("%s has not failed", name)
		}
	}
	for _, kustomization := range []string{
		"resources: [big]", "configMapGenerator: [{name: c, files: [key=big]}]", "secretGenerator: [{name: s, envs: [big]}]",
		"resources: [a.yaml]\npatches: [{path: big}]", "resources: [a.yaml]\npatchesStrategicMerge: [big]",
	} {
		result := f.render(files{"k/kustomization.yaml": kustomization}, "k")
		reports(t, result, "error k/big: is a Git LFS pointer")
		has(t, result)
		if result.Retry {
			t.Errorf("%q would be tried again with no change", kustomization)
		}
	}
}

func TestTextThatOnlyQuotesAnLFSPointerIsDeployed(t *testing.T) {
	first, _, _ := strings.Cut(lfsPointer, "\n")
	result := newFixture(t).render(files{
		"kustomization.yaml": "configMapGenerator: [{name: c, files: [one, two], options: {disableNameSuffixHash: true}}]",
		"one":                "A pointer looks like this:\n" + lfsPointer, "two": first + "\nis how a pointer begins\n",
	})
	yields(t, result, "c@kustomization.yaml")
}
