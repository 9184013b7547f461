package engine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

var shorthand = strings.NewReplacer("argo/", "argocd.argoproj.io/", "after:", object.DependsOnAnnotation+":")

// resolved takes manifests as "KIND NAME ANNOTATIONS", all in the namespace shop.
func resolved(t *testing.T, manifests ...string) *Desired {
	t.Helper()
	var objects []*object.Object
	for _, text := range manifests {
		parts := append(strings.SplitN(text, " ", 3), "")
		version := "v1"
		if parts[0] == "Job" {
			version = "batch/v1"
		}
		manifest := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}}",
			version, parts[0], parts[1], shorthand.Replace(parts[2]))
		objects = append(objects, objectFromYAML(t, manifest))
	}
	return Resolver{DefaultNamespace: "shop"}.Resolve(t.Context(), objects)
}

// arranged gives the waves of some manifests, which are as for resolved.
func arranged(t *testing.T, manifests ...string) string {
	t.Helper()
	var waves []string
	for _, w := range resolved(t, manifests...).waves {
		text := string(w.Phase) + ":"
		for _, id := range w.members {
			text += " " + id.Name
		}
		waves = append(waves, text)
	}
	return strings.Join(waves, ", ")
}

func TestWavesOfSomeManifests(t *testing.T) {
	for name, c := range map[string]struct {
		manifests []string
		want      string
	}{
		"no annotations":  {[]string{"ConfigMap a", "Job b"}, ""},
		"all in one wave": {[]string{"ConfigMap a argo/sync-wave: '1'", "Job b argo/sync-wave: '1'", "Job never argo/hook: Skip, argo/sync-wave: '1'"}, ""},
		"phase before wave": {
			[]string{
				"Job post argo/hook: PostSync, argo/sync-wave: '-9'",
				"ConfigMap ten argo/sync-wave: '10'",
				"ConfigMap two argo/sync-wave: '2'",
				"Job pre argo/hook: PreSync, argo/sync-wave: '9'",
			},
			"PreSync: pre, Sync: two, Sync: ten, PostSync: post",
		},
		"several phases": {[]string{"Job a argo/hook: 'PostSync, PreSync,SyncFail'"}, "PreSync: a, PostSync: a, SyncFail: a"},
		"Helm's": {
			[]string{
				"Job b helm.sh/hook: 'pre-install,pre-upgrade'",
				"Job a helm.sh/hook: pre-upgrade, helm.sh/hook-weight: '-1'",
				"Job c helm.sh/hook: post-delete",
				"ConfigMap d helm.sh/hook: crd-install",
			},
			"PreSync: a, PreSync: b, Sync: d, PostDelete: c",
		},
		"Argo CD's overrule Helm's": {[]string{"Job a helm.sh/hook: pre-install, argo/hook: PostSync"}, "PostSync: a"},
		"an account for a hook":     {[]string{"ServiceAccount a argo/hook: PreSync", "ConfigMap b"}, "PreSync: a, Sync: b"},
		"the namespace comes first": {[]string{"Namespace shop", "Job a argo/hook: PreSync", "ConfigMap b"}, "PreSync: shop a, Sync: b"},
		"after what it depends on": {
			[]string{
				"ConfigMap a after: /ConfigMap/b",
				"ConfigMap b after: batch/Job/c",
				"Job c argo/hook: PostSync",
				"ConfigMap d",
			},
			"Sync: d, PostSync: a b c",
		},
		"a hook keeps its phase": {
			[]string{
				"Job a argo/hook: PreSync, after: /ConfigMap/b",
				"ConfigMap b after: /ConfigMap/c",
				"ConfigMap c",
				"ConfigMap d",
			},
			"PreSync: a b c, Sync: d",
		},
		"hooks that share a dependency": {
			[]string{
				"Job a argo/hook: PreSync, argo/sync-wave: '5', after: /ConfigMap/c",
				"Job b argo/hook: PreSync, after: /ConfigMap/c",
				"ConfigMap c",
			},
			"PreSync: b c, PreSync: a",
		},
		"a hook that depends on a later one": {
			[]string{"Job a argo/hook: PreSync, after: batch/Job/b", "Job b argo/hook: PostSync", "ConfigMap c"},
			"PreSync: a, Sync: c, PostSync: b",
		},
		"a typo goes before all": {
			[]string{
				"Job a argo/hook: PreSync, argo/sync-wave: '-5'",
				"Job typo argo/hook: BeforeSync",
				"ConfigMap word argo/sync-wave: one",
			},
			"PreSync: typo word, PreSync: a",
		},
	} {
		if got := arranged(t, c.manifests...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
