package render

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/gittest"
	"github.com/weir-gitops/weir/test/testbed"
)

type files = testbed.Files

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  key: value\n"
}

// fixture renders commit after commit of a real repo.
type fixture struct {
	*gittest.Repo
	t        *testing.T
	renderer *Renderer
	vars     Vars
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newSerialFixture(t)
}

// newSerialFixture does not make the test parallel.
func newSerialFixture(t *testing.T) *fixture {
	repo := gittest.New(t)
	return &fixture{Repo: repo, t: t, renderer: NewCache(repo.Cache, Options{}).NewRenderer()}
}

func (f *fixture) render(changes files, paths ...string) Result {
	f.t.Helper()
	if len(paths) == 0 {
		paths = []string{"."}
	}
	return f.renderer.Render(f.t.Context(), Input{Snapshot: git.NewDraft(f.Snapshot(f.t, changes)), Paths: paths, Vars: f.vars})
}

func (f *fixture) link(name, target string) {
	check(f.t, os.MkdirAll(filepath.Dir(filepath.Join(f.Work, name)), 0o700))
	check(f.t, os.Symlink(target, filepath.Join(f.Work, name)))
}

// problems are those of the render and of its objects.
func problems(result Result) string {
	all := result.Problems
	for _, o := range result.Objects {
		all = append(all, o.Notes...)
	}
	var b strings.Builder
	for _, p := range all {
		fmt.Fprintf(&b, "%s %s %s\n", p.Severity, p, p.Hint)
	}
	return b.String()
}

// yields checks a render that has no problem. Objects are given as "name@file:line".
func yields(t *testing.T, result Result, want ...string) {
	t.Helper()
	if text := problems(result); text != "" {
		t.Errorf("problems:\n%s", text)
	}
	has(t, result, want...)
}

func has(t *testing.T, result Result, want ...string) {
	t.Helper()
	var got []string
	for _, o := range result.Objects {
		got = append(got, o.ID.Name+"@"+o.Origin.String())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
}

func reports(t *testing.T, result Result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := problems(result); !strings.Contains(text, part) {
			t.Errorf("%q is not among the problems:\n%s", part, text)
		}
	}
}

func value(t *testing.T, result Result, keys ...string) any {
	t.Helper()
	if len(result.Objects) == 0 {
		t.Fatalf("no objects:\n%s", problems(result))
	}
	return result.Objects[0].Fields("").Get(keys...)
}

func TestCommitRendersOnlyTheUnitsThatItTouches(t *testing.T) {
	f := newFixture(t)
	overlay := func(prefix string) string { return "namePrefix: " + prefix + "\nresources: [../../base]" }
	for _, step := range []struct {
		changes files
		built   int
	}{
		{files{
			"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a"),
			"apps/plain.yaml":             configMap("plain"),
			"apps/one/kustomization.yaml": overlay("one-"), "apps/two/kustomization.yaml": overlay("two-"),
		}, 3},
		{files{"README.md": "words"}, 0},
		{files{"apps/plain.yaml": configMap("renamed")}, 1},
		{files{"apps/one/kustomization.yaml": overlay("uno-")}, 1},
		{files{"base/a.yaml": configMap("b")}, 2},
	} {
		result := f.render(step.changes, "apps/plain.yaml", "apps/one", "apps/two")
		if result.Built != step.built || len(result.Objects) != 3 {
			t.Fatalf("after %v: built %d units, want %d; %d objects\n%s",
				step.changes, result.Built, step.built, len(result.Objects), problems(result))
		}
	}
	yields(t, f.render(nil, "apps/one", "apps/two"), "uno-b@base/a.yaml:1", "two-b@base/a.yaml:1")
}

func TestSymlinksStayInsideTheRepo(t *testing.T) {
	f := newFixture(t)
	outside := t.TempDir()
	check(t, files{"a.yaml": configMap("outside")}.Write(outside))
	f.link("good/file.yaml", "../common/a.yaml")
	f.link("good/dir", "../more")
	f.link("bad/absolute.yaml", filepath.Join(outside, "a.yaml"))
	f.link("bad/relative.yaml", "../../a.yaml")
	f.link("bad/loop.yaml", "loop.yaml")
	f.link("bad/dangling.yaml", "nothing.yaml")
	committed := f.render(files{"common/a.yaml": configMap("a"), "more/b.yaml": configMap("b")}, "good", "bad")

	dir, err := git.OpenWorkdir([]string{filepath.Join(f.Work, "good"), filepath.Join(f.Work, "bad")})
	check(t, err)
	for _, result := range []Result{committed, f.renderer.Render(t.Context(), Input{Snapshot: dir, Paths: dir.Paths})} {
		reports(t, result, "absolute.yaml: is a symlink that leaves the repo",
			"relative.yaml: is a symlink that leaves the repo",
			"loop.yaml: is a symlink that loops", "dangling.yaml")
		if len(result.Objects) != 2 || result.Objects[0].ID.Name != "b" || result.Objects[1].ID.Name != "a" {
			t.Errorf("got %d objects, want b and a", len(result.Objects))
		}
	}
}

func TestMissingPathIsAnErrorAndNotAnEmptySet(t *testing.T) {
	result := newFixture(t).render(files{"a.yaml": configMap("a")}, "clusters/prod")
	reports(t, result, "error clusters/prod: no such file or directory")
	if !result.Unknown("clusters/prod/a.yaml") || result.Unknown("clusters/production/a.yaml") {
		t.Errorf("the failed units are %v", result.Failed)
	}
}

func TestWeirignoreHasGitignoreSyntax(t *testing.T) {
	f := newFixture(t)
	all := files{
		".weirignore":      "# a comment\r\n*.draft.yaml\r\n!keep.draft.yaml\r\n/top.yaml\r\ntests/\r\n",
		"apps/.weirignore": "local.yaml",
	}
	for _, name := range []string{
		"top.yaml", "local.yaml", "apps/top.yaml", "apps/local.yaml",
		"apps/a.draft.yaml", "apps/keep.draft.yaml", "apps/tests/a.yaml",
	} {
		all[name] = configMap("a")
	}
	yields(t, f.render(all), "a@apps/keep.draft.yaml:1", "a@apps/top.yaml:1", "a@local.yaml:1")
	yields(t, f.render(nil, "apps"), "a@apps/keep.draft.yaml:1", "a@apps/top.yaml:1")
}

func TestBrokenFileYieldsNoneOfItsObjectsAndStopsNoOther(t *testing.T) {
	result := newFixture(t).render(files{"a.yaml": configMap("first") + "---\nkind: [broken", "b.yaml": configMap("b")})
	has(t, result, "b@b.yaml:1")
	if object.Errors(result.Problems) != 1 || !result.Unknown("a.yaml") {
		t.Errorf("failed: %v\n%s", result.Failed, problems(result))
	}
}

func TestUnitThatIsStillThereSaysWhyItIsNotRead(t *testing.T) {
	result := newFixture(t).render(files{".weirignore": "drafts", "drafts/a.yaml": configMap("a"), "shop/b.yaml": configMap("b")})
	for unit, want := range map[string]string{
		"drafts/a.yaml": "drafts is still there, but is now skipped: listed in .weirignore",
		"shop":          "the kustomization in shop is gone, but its files are still there",
		"shop/b.yaml":   "",
		"gone":          "",
	} {
		if got := result.WhyUnread(unit); got != want {
			t.Errorf("%s: got %q, want %q", unit, got, want)
		}
	}
}
