package render

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const selfPatch = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: &d {x: *d}\n"

func TestAKustomizationThatWouldHurtFailsAlone(t *testing.T) {
	f := newFixture(t)
	f.render(files{"k/a.yaml": configMap("a"), "good/kustomization.yaml": "resources: [b.yaml]", "good/b.yaml": configMap("b")})
	bomb := "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]"
	inTransformer := fmt.Sprintf("{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, patch: %q}", selfPatch)
	for _, c := range []struct{ field, want string }{
		{fmt.Sprintf("patches: [{patch: %q}]", selfPatch), "k/kustomization.yaml:2: the YAML that is given here as text: an alias refers"},
		{fmt.Sprintf("patchesStrategicMerge: [%q]", bomb), "k/kustomization.yaml:2: the YAML that is given here as text: its aliases"},
		// No check looks this deep, so it is the worker that ends.
		{fmt.Sprintf("transformers: [%q]", inTransformer), "k/kustomization.yaml: kustomize: it recurses without end"},
	} {
		result := f.render(files{"k/kustomization.yaml": "resources: [a.yaml]\n" + c.field})
		reports(t, result, c.want)
		has(t, result, "b@good/b.yaml:1")
	}
	if built := f.render(nil).Built; built != 0 {
		t.Errorf("a poll built %d units again", built)
	}
	f.renderer.Regenerate()
	if built := f.render(nil).Built; built != 1 {
		t.Errorf("a sync that was asked for built %d units again", built)
	}
}

func TestABuildThatWaitsForAServerDelaysNoOther(t *testing.T) {
	f, other := newFixture(t), newSerialFixture(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-answer
		_, _ = fmt.Fprint(w, configMap("served"))
	}))
	defer server.Close()
	waiting := make(chan Result)
	go func() { waiting <- f.render(files{"kustomization.yaml": "resources: ['" + server.URL + "/a.yaml']"}) }()
	<-asked
	yields(t, other.render(files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a")}), "a@a.yaml:1")
	close(answer)
	yields(t, <-waiting, "served@"+server.URL+"/a.yaml:1")
}

func TestLargeDataIsSkippedUnparsedAndALargeManifestIsRefused(t *testing.T) {
	// It has more values than may be parsed, so to parse it would be an error.
	numbers := "[" + strings.Repeat("0,", 2_000_000) + "0]"
	result := newFixture(t).render(files{
		"data.json": numbers,
		"data.yaml": "numbers: " + numbers,
		"huge.yaml": configMap("huge") + "numbers: " + numbers,
	})
	want := "error huge.yaml:1: has more keys and values in one document than the limit of 1000000 Split it.\n"
	if problems(result) != want || len(result.Skipped) != 2 {
		t.Errorf("skipped %v, with:\n%s", result.Skipped, problems(result))
	}
}
