package render

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/redact"
)

func TestOverlayWithComponentAndGenerator(t *testing.T) {
	result := newFixture(t).render(files{
		"base/kustomization.yaml":  "resources: [a.yaml]",
		"base/a.yaml":              "\ufeff" + strings.ReplaceAll(configMap("a")+"--- # next\n"+configMap("b"), "\n", "\r\n"),
		"extra/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]",
		"extra/c.yaml":             configMap("c"),
		"spare/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [d.yaml]",
		"spare/d.yaml":             configMap("d"),
		"prod/kustomization.yml": "namePrefix: p-\nresources: [../base]\ncomponents: [../extra]\n" +
			"configMapGenerator: [{name: g, envs: [g.env], options: {disableNameSuffixHash: true}}]",
		"prod/g.env": "A=1", "prod/unlisted.yaml": configMap("unlisted"),
	})
	yields(t, result, "p-a@base/a.yaml:1", "p-b@base/a.yaml:8", "p-g@prod/kustomization.yml", "p-c@extra/c.yaml:1")
	if annotations := value(t, result, "metadata", "annotations"); annotations != nil {
		t.Errorf("the build left annotations: %v", annotations)
	}
}

func TestOverlaysOfOneBaseDrawAWarning(t *testing.T) {
	f := newFixture(t)
	reports(t, f.render(files{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a"),
		"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]",
		"prod/kustomization.yaml": "namespace: prod\nresources: [../base]",
	}), "warning base: is the base of 2 overlays", "one level too high")
	yields(t, f.render(nil, "dev", "prod"), "a@base/a.yaml:1", "a@base/a.yaml:1")
}

func TestBrokenKustomizationSaysWhereAndKeepsSecrets(t *testing.T) {
	f := newFixture(t)
	outside := t.TempDir()
	check(t, files{"a.yaml": configMap("outside")}.Write(outside))
	f.render(files{"k/good.yaml": configMap("good"), "k/bad.yaml": configMap("bad") + "  key: again"})
	for text, want := range map[string]string{
		"resources:\n- good.yaml\n- missing.yaml":                     "missing.yaml",
		"resources: [bad.yaml]":                                       `k/bad.yaml:7: key "key" is given twice`,
		"namespace: a\nresourcs: []":                                  `k/kustomization.yaml:2: a kustomization has no field "resourcs"`,
		"resources: [.]":                                              "cycle",
		"resources: [" + filepath.Join(outside, "a.yaml") + "]":       "a.yaml",
		"resources: [../../../../../../../.." + outside + "/a.yaml]":  "a.yaml",
		"helmChartInflationGenerator: [{chartName: x}]":               "would run the helm program",
		"secretGenerator: [{name: s, literals: [hunter2]}]":           "kustomize:",
		"resources: [good.yaml]\npatches: [{patch: '- op: remove'}]":  "kustomize:",
		"resources: [good.yaml]\nreplacements: [null]\nimages: [{}]x": "k/kustomization.yaml:3",
	} {
		result := f.render(files{"k/kustomization.yaml": text})
		reports(t, result, "error k/", want)
		has(t, result)
		if strings.Contains(problems(result), "hunter2") || !result.Unknown("k") {
			t.Errorf("%q:\n%s", text, problems(result))
		}
	}
}

func TestASchemaOfOneBuildIsNotUsedInTheNext(t *testing.T) {
	const (
		widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, parts: [{name: %s}]}"
		schema = `{"definitions": {"Widget": {
			"properties": {"parts": {"type": "array", "items": {"type": "object"},
				"x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}},
			"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}]}}}`
		patched = "resources: [w.yaml]\npatches: [{path: patch.yaml}]\n"
	)
	// This test is not parallel, so that one worker makes both builds.
	f := newSerialFixture(t)
	f.render(files{"w.yaml": fmt.Sprintf(widget, "a"), "patch.yaml": fmt.Sprintf(widget, "b"), "schema.json": schema})
	for _, c := range []struct {
		kustomization string
		parts         int
	}{{patched + "openapi: {path: schema.json}", 2}, {patched, 1}} {
		result := f.render(files{"kustomization.yaml": c.kustomization})
		yields(t, result, "w@w.yaml:1")
		if parts := result.Objects[0].Fields("").Maps("parts"); len(parts) != c.parts {
			t.Errorf("%s\ngave the parts %v", c.kustomization, parts)
		}
	}
}

func TestFileOnAWebServerIsReadAgainAtEachPoll(t *testing.T) {
	names := make(chan string, 2)
	names <- "first"
	names <- "second"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, configMap(<-names))
	}))
	defer server.Close()
	f := newFixture(t)
	address := server.URL + "/install.yaml"
	yields(t, f.render(files{"kustomization.yaml": "resources: ['" + address + "']"}), "first@"+address+":1")
	yields(t, f.render(nil), "first@"+address+":1")
	f.renderer.cache.Expire()
	f.renderer.Expire()
	yields(t, f.render(nil), "second@"+address+":1")
}

func TestRemoteBaseIsReadInEachOfItsForms(t *testing.T) {
	for text, want := range map[string]remoteBase{
		"github.com/org/repo/deploy/prod?ref=v1":           {"https://github.com/org/repo", "deploy/prod", "v1"},
		"https://example.com/a/b/c.git//deploy?version=v2": {"https://example.com/a/b/c.git", "deploy", "v2"},
		"GitHub.com/org/repo/deploy":                       {"https://github.com/org/repo", "deploy", ""},
		"git@example.com:org/repo.git/deploy":              {"git@example.com:org/repo.git", "deploy", ""},
		"git::ssh://git@example.com:22/org/repo?ref=main":  {"ssh://git@example.com:22/org/repo", "", "main"},
		"https://example.com/org/project/_git/repo/deploy": {"https://example.com/org/project/_git/repo", "deploy", ""},
	} {
		if got, ok := parseRemoteBase(text); !ok || !isRemote(text) || got != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestOverlayFollowsALinkThatIsPointedAtAnotherBase(t *testing.T) {
	f := newFixture(t)
	f.link("current", "v1")
	yields(t, f.render(files{
		"v1/kustomization.yaml": "resources: [a.yaml]", "v1/a.yaml": configMap("one"),
		"v2/kustomization.yaml": "resources: [a.yaml]", "v2/a.yaml": configMap("two"),
		"prod/kustomization.yaml": "resources: [../current]",
	}, "prod"), "one@v1/a.yaml:1")
	check(t, os.Remove(filepath.Join(f.Work, "current")))
	f.link("current", "v2")
	yields(t, f.render(nil, "prod"), "two@v2/a.yaml:1")
}

func TestDecryptedValueInALinkedBaseIsMarkedSecret(t *testing.T) {
	f := newFixture(t)
	f.renderer.options.Decrypt = func(_ context.Context, _ string, data []byte) ([]byte, redact.Secrets, error) {
		if strings.Contains(string(data), "key: value") {
			return data, redact.Secrets{"value"}, nil
		}
		return data, nil, nil
	}
	f.link("prod/current", "../bases/v1")
	result := f.render(files{
		"bases/v1/kustomization.yaml": "resources: [a.yaml, ../b.yaml]",
		"bases/v1/a.yaml":             configMap("a"), "bases/b.yaml": configMap("b"),
		// Kustomize names this file for the base's b.yaml too.
		"prod/kustomization.yaml": "resources: [current, b.yaml]",
		"prod/b.yaml":             strings.Replace(configMap("plain"), "key: value", "key: other", 1),
	}, "prod")
	if len(result.Objects) != 3 {
		t.Fatal(problems(result))
	}
	for _, o := range result.Objects {
		if (fmt.Sprint(o.SecretPaths) == "[data.key]") == (o.ID.Name == "plain") {
			t.Errorf("the secret fields of %s are %v", o.ID.Name, o.SecretPaths)
		}
	}
}
