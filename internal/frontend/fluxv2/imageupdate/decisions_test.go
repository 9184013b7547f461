package imageupdate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/acl"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// expect takes a want that begins with "!" for a part of an error.
func expect(t *testing.T, name, got string, err error, want string) {
	t.Helper()
	part, fails := strings.CutPrefix(want, "!")
	if fails != (err != nil) || fails && !strings.Contains(err.Error(), part) || !fails && got != want {
		t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
	}
}

func TestAPolicyChoosesAsFluxDoes(t *testing.T) {
	const stamped = `filterTags: {pattern: '^prod-[a-f0-9]+-(?P<ts>[0-9]+)', extract: $ts}, `
	for _, c := range []struct{ spec, tags, want string }{
		{"policy: {semver: {range: 1.x}}", "1.9.0 1.10.0 2.0.0 latest", "1.10.0"},
		{"policy: {semver: {range: '*'}}", "1.0.0 2.1 20240101 2.0.0-rc.1", "1.0.0"},
		{"policy: {semver: {range: '>=1.0.0-0'}}", "1.0.0 2.0.0-rc.1", "2.0.0-rc.1"},
		{"policy: {semver: {range: '*'}}", "1.0.0 v1.0.0", "v1.0.0"},
		{"policy: {semver: {range: '*'}}", "2025.01.31 2025.02.03", "2025.02.03"},
		{"policy: {semver: {range: 3.x}}", "1.0.0", "!3.x: no tag is in that range"},
		{"policy: {semver: {range: newest}}", "1.0.0", "!spec.policy.semver.range"},
		{"policy: {alphabetical: {}}", "a c b", "c"},
		{"policy: {alphabetical: {order: desc}}", "b a c", "a"},
		{"policy: {numerical: {order: asc}}", "9 10 9.5", "10"},
		{"policy: {numerical: {order: desc}}", "9 10 9.5", "9"},
		{"policy: {numerical: {}}", "1.0 1", "1"},
		{"policy: {numerical: {}}", "20250101120000000001 20250101120000000002", "20250101120000000002"},
		{"policy: {numerical: {}}", "1 latest", `!"latest" is not a number`},
		{"policy: {numerical: {}}", "1 inf", `!"inf" is not a number`},
		{stamped + "policy: {alphabetical: {}}", "prod-ff-202401 prod-aa-202402 pr-1-202403", "prod-aa-202402"},
		{stamped + "policy: {numerical: {}}", "prod-ff-7 prod-aa-7", "prod-aa-7"},
		{stamped + "policy: {numerical: {}}", "latest", "!none of the repository's 1 tags matches"},
		{"filterTags: {pattern: '^(.*)-alpine$', extract: $1}, policy: {semver: {range: '*'}}", "1.1.0-alpine 1.2.0", "1.1.0-alpine"},
		{"filterTags: {pattern: '^a(?P<n>.)', extract: $m}, policy: {alphabetical: {}}", "a1 a2", "!extract gives nothing"},
		{"filterTags: {pattern: '('}, policy: {alphabetical: {}}", "a", "!spec.filterTags.pattern"},
		{"policy: {alphabetical: {}}", "", "!has no tags"},
		{"filterTags: {pattern: '.*', extract: " + strings.Repeat("$0", 200) + "}, policy: {alphabetical: {}}", "ab", "!limit of 256 bytes"},
		{"policy: {}", "a", "!needs one of"},
		{"digestReflectionPolicy: Always, policy: {alphabetical: {}}", "a", "!needs spec.interval"},
	} {
		r, failure := newRule(parse[reflectorv1.ImagePolicySpec](t, c.spec))
		if failure != nil {
			expect(t, c.spec, "", failure, c.want)
			continue
		}
		tags := slices.Sorted(strings.FieldsSeq(c.tags))
		slices.Reverse(tags)
		tag, err := r.choose(tags)
		expect(t, c.spec+" of "+c.tags, tag, err, c.want)
	}
}

func TestWhereAnAutomationPushes(t *testing.T) {
	for _, c := range []struct{ spec, followed, want string }{
		{"", "branch: main", "branch main to main"},
		{"checkout: {ref: {branch: dev}}", "branch: main", "branch dev to dev"},
		{"push: {branch: auto}", "", "branch master to auto separately"},
		{"push: {branch: auto}", "tag: v1", "tag v1 to auto separately"},
		{"", "tag: v1", "!no branch to push to"},
		{"push: {branch: 'a:b'}", "branch: main", "!cannot be the name"},
		{"push: {options: {b: '', a: x}}", "branch: main", "branch main to main a=x b="},
		{"push: {refspec: 'refs/heads/main:refs/for/main%topic=x'}", "branch: main", "branch main to main refs/for/main%topic=x false false"},
		{"push: {refspec: '+HEAD:refs/heads/b'}", "branch: main", "branch main to main refs/heads/b true false"},
		{"push: {branch: a, refspec: 'main:refs/heads/b'}", "branch: main", "branch main to a separately refs/heads/b false true"},
		{"push: {refspec: 'refs/heads/main:refs/heads/main'}", "branch: main", "branch main to main"},
		{"push: {refspec: ':refs/heads/main'}", "branch: main", "!does not implement"},
		{"push: {refspec: 'refs/heads/*:refs/heads/*'}", "branch: main", "!does not implement"},
		{"push: {refspec: 'refs/heads/other:refs/heads/main'}", "branch: main", "!does not implement"},
		{"push: {refspec: main}", "branch: main", "!must be like"},
	} {
		spec, followed := parse[automationv1.GitSpec](t, c.spec), parse[sourcev1.GitRepositoryRef](t, c.followed)
		got, err := newTarget(&spec, &followed)
		words := []string{got.checkout.String(), "to", got.branch}
		if got.isSeparate() {
			words = append(words, "separately")
		}
		if r := got.refspec; r != nil {
			words = append(words, r.to, fmt.Sprint(r.force, r.fromCheckout))
		}
		expect(t, c.spec, strings.Join(append(words, got.options...), " "), err, c.want)
	}
}

func TestAccessFrom(t *testing.T) {
	for spec, want := range map[string]bool{
		"namespaceSelectors: []":                                                false,
		"namespaceSelectors: [{}]":                                              true,
		"namespaceSelectors: [{matchLabels: {team: b}}]":                        false,
		"namespaceSelectors: [{matchLabels: {team: a, env: prod}}]":             false,
		"namespaceSelectors: [{matchLabels: {a: b}}, {matchLabels: {team: a}}]": true,
	} {
		if admits(new(parse[acl.AccessFrom](t, spec)), map[string]string{"team": "a"}) != want {
			t.Errorf("%s: want %t", spec, want)
		}
	}
}

func TestAnImageIsANameAlone(t *testing.T) {
	for text, valid := range map[string]bool{
		"nginx": true, "localhost:5000/a/b": true, "ghcr.io/a/b": true,
		"": false, "nginx:1": false, "https://ghcr.io/a": false, "user:hunter2@ghcr.io/a": false,
	} {
		failure := checkImage(text)
		if (failure == nil) != valid || failure != nil && strings.Contains(failure.Error(), "hunter2") {
			t.Errorf("%q: %v", text, failure)
		}
	}
}

func TestMessageTemplates(t *testing.T) {
	var web, kustomization ObjectIdentifier
	web.Kind, web.Name, kustomization.Kind = "Deployment", "web", "Kustomization"
	changes := []fileChange{
		{"b.yaml", web, Change{"web:1", "web:2", "ns:web"}},
		{"a.yaml", kustomization, Change{"1", "2", "ns:web:tag"}},
		{"a.yaml", web, Change{"web:1", "web:2", "ns:web"}},
	}
	for text, want := range map[string]string{
		"":                         defaultMessage,
		"{{ if false }}x{{ end }}": defaultMessage,
		"{{ .AutomationObject }} {{ .AutomationObject.Name }} {{ .Values.env | upper }}":           "ns/auto auto PROD",
		"{{ range .Changed.Changes }}{{ .Setter }} {{ .OldValue }}>{{ .NewValue }};{{ end }}":      "ns:web web:1>web:2;ns:web:tag 1>2;",
		"{{ range $f, $_ := .Changed.FileChanges }}{{ $f }};{{ end }}":                             "a.yaml;b.yaml;",
		"{{ range $o, $c := .Changed.Objects }}{{ $o.Kind }}/{{ $o.Name }}:{{ len $c }};{{ end }}": "Deployment/web:2;Kustomization/:1;",
		"{{ .Updated.Images }}":            "!Flux has removed that field",
		"{{ .Changed.ImageResult }}":       "!Flux has removed that field",
		`{{ env "HOME" }}`:                 `!function "env" not defined`,
		`{{ expandenv "$HOME" }}`:          `!function "expandenv" not defined`,
		`{{ getHostByName "localhost" }}`:  `!function "getHostByName" not defined`,
		"{{ range 99999999 }}abc{{ end }}": "!longer than the limit of 256 KiB",
		"a\n{{ if }}":                      "!message:2",
	} {
		a := &automation{Spec: automationv1.ImageUpdateAutomationSpec{GitSpec: &automationv1.GitSpec{}}}
		a.Namespace, a.Name = "ns", "auto"
		a.Spec.GitSpec.Commit = automationv1.CommitSpec{
			MessageTemplate: text, MessageTemplateValues: map[string]string{"env": "prod"},
		}
		got, err := commitMessage(t.Context(), a, changes)
		expect(t, text, got, err, want)
		if err != nil && !toolkit.Fail("", err).Stalls {
			t.Errorf("%s would be tried again at once", text)
		}
	}
}
