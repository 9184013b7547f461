package render

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheValuesOfARevealedFileAreMarkedSecret(t *testing.T) {
	f := newFixture(t)
	f.renderer.options.Hidden = ".secret"
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\n" +
		"spec: {containers: [{name: storefront, image: 'storefront:1'%s}]}\n"
	const password = ", env: [{name: PASSWORD, value: hunter2}]"
	result := f.render(files{
		"hidden.yaml": configMap("hidden"), "hidden.yaml.secret": "ciphertext", "plain.yaml": configMap("plain"),
		"app/kustomization.yaml": "resources: [a.yaml, b.yaml, pod.yaml]\npatches: [{path: patch.yaml}]\n" +
			"configMapGenerator: [{name: env, envs: [db.env], options: {disableNameSuffixHash: true}}]",
		"app/a.yaml": configMap("a"), "app/a.yaml.secret": "ciphertext", "app/b.yaml": configMap("b"),
		"app/pod.yaml": fmt.Sprintf(pod, "storefront", ""),
		"app/db.env":   "USER=root\nPIN=4711\n", "app/db.env.secret": "ciphertext",
		"app/patch.yaml": fmt.Sprintf(pod, "storefront", password), "app/patch.yaml.secret": "ciphertext",
	})
	got := map[string]int{}
	for _, o := range result.Objects {
		got[o.ID.Name] = len(o.SecretPaths)
	}
	want := map[string]int{"hidden": 1, "plain": 0, "a": 1, "b": 0, "storefront": 1, "env": 2}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the number of secret fields:\n%s%s", diff, problems(result))
	}
}
