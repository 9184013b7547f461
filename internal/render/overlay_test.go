package render

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/redact"
)

func (f *fixture) overlay(changes files, o Overlay) Result {
	f.t.Helper()
	in := Input{Snapshot: git.NewDraft(f.Snapshot(f.t, changes)), Paths: []string{"app"}, Vars: f.vars, Overlay: &o}
	return f.renderer.Render(f.t.Context(), in)
}

func TestAGeneratedKustomizationHasWhatFluxsWouldAndNoToolsFiles(t *testing.T) {
	f := newFixture(t)
	yields(t, f.overlay(files{
		"app/a.yaml": configMap("a"), "app/deep/b.yml": configMap("b"), "app/c.json": "{}",
		"app/.sops.yaml":               "creation_rules: []",
		"app/whole/kustomization.yaml": "resources: [d.yaml]", "app/whole/d.yaml": configMap("d"),
		"app/whole/e.yaml": configMap("e"),
	}, Overlay{NamePrefix: "x-"}), "x-a@app/a.yaml:1", "x-b@app/deep/b.yml:1", "x-d@app/whole/d.yaml:1")

	added := f.overlay(files{"app/deep/f.yaml": configMap("f")}, Overlay{})
	yields(t, added, "a@app/a.yaml:1", "b@app/deep/b.yml:1", "f@app/deep/f.yaml:1", "d@app/whole/d.yaml:1")
	if again := f.overlay(files{"other/g.yaml": configMap("g")}, Overlay{}); again.Built != 0 {
		t.Error("a commit to another directory has it built again")
	}
}

func TestSubstitutionIsFluxs(t *testing.T) {
	for text, want := range map[string]string{
		"${v}": "Value", "${v^^} ${v,,}": "VALUE value", "${v:1:2} ${#v}": "al 5", "${v/l/L} ${v%ue}": "VaLue Val",
		"${unset:=a} ${empty:-b} ${unset=${v}}": "a b Value", "$v $${v} $$": "$v ${v} $",
	} {
		in := &builtObject{JSON: []byte(`{"key":"` + text + `"}`)}
		check(t, postBuild{Vars: map[string]Var{"v": {Value: "Value"}, "empty": {}}}.substitute(in))
		if diff := cmp.Diff(`{"key":"`+want+`"}`, string(in.JSON)); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

func TestAVariableThatIsNotSetFailsAtItsLineUnlessBlanksAreAskedFor(t *testing.T) {
	f := newFixture(t)
	uses := files{"app/a.yaml": configMap("a") + "  other: a${unset}\n"}
	reports(t, f.overlay(uses, Overlay{Substitute: true}), "app/a.yaml:7: ConfigMap a: variable unset is not set")
	for want, o := range map[string]Overlay{"a": {Substitute: true, BlankIfUnset: true}, "a${unset}": {}} {
		if got := value(t, f.overlay(nil, o), "data", "other"); got != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAFailedSubstitutionShowsNoSecret(t *testing.T) {
	f := newFixture(t)
	f.vars.Values = map[string]Var{"password": {Value: "hunter2: [", Secret: true}}
	result := f.overlay(files{"app/a.yaml": configMap("a") + "  other: ${password^^}\n"}, Overlay{Substitute: true})
	reports(t, result, "app/a.yaml:1", "is no longer valid YAML")
	if text := strings.ToLower(problems(result)); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func TestAnUnsetVariableInADecryptedValueIsNotNamed(t *testing.T) {
	f := newFixture(t)
	decrypt := func(context.Context, string, []byte) ([]byte, redact.Secrets, error) {
		const plain = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "x${hunter2}y"}}`
		return []byte(plain), redact.Secrets{"x${hunter2}y"}, nil
	}
	sealed := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: 'ENC[AES256_GCM,data:x]'}\nsops: {mac: x}\n"
	result := f.overlay(files{"app/s.yaml": sealed}, Overlay{Substitute: true, Decrypt: decrypt})
	reports(t, result, "app/s.yaml:1", "names no variable")
	if text := fmt.Sprintf("%+v %q", result.Problems, result.Problems[0].Hint); strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func TestAnOverlaysImagesAreMergedByName(t *testing.T) {
	got := mergeImages(
		[]types.Image{{Name: "a", NewName: "b", Digest: "old"}, {Name: "c", NewTag: "1"}},
		[]types.Image{{Name: "a", NewTag: "2"}, {Name: "c", NewName: "d"}, {Name: "e", NewTag: "3"}})
	want := []types.Image{
		{Name: "a", NewName: "b", NewTag: "2"}, {Name: "c", NewName: "d", NewTag: "1"}, {Name: "e", NewTag: "3"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAKeyThatAnEmptyVariableLeavesWithNoValueStays(t *testing.T) {
	f := newFixture(t)
	f.vars.Values = map[string]Var{"empty": {}}
	result := f.overlay(files{"app/a.yaml": configMap("a") + "  other: ${empty}\n"}, Overlay{Substitute: true})
	if got := value(t, result, "data", "other"); got != "" {
		t.Errorf("got %v", got)
	}
}
