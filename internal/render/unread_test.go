package render

import (
	"context"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

// printer claims every path if the repo has a directory named "print". Each file in that is one generator's output.
type printer struct{}

func (printer) Claim(snap git.Snapshot, name string) (string, bool) {
	_, err := snap.List("print")
	return name, err == nil
}

func (printer) Generate(_ context.Context, snap git.Snapshot, _ *git.Checkout, _ string) ([]Output, []object.Problem) {
	var outputs []Output
	entries, _ := snap.List("print")
	for _, entry := range entries {
		data, _ := snap.Read("print/" + entry.Name)
		outputs = append(outputs, Output{Origin: object.Origin{File: entry.Name}, ID: entry.Name, Data: data})
	}
	return outputs, nil
}

func TestObjectIsHeldOnlyIfItsFileStaysAndIsNewlyUnread(t *testing.T) {
	const deleted = testbed.Deleted
	plain := files{"app/a.yaml": configMap("a"), "app/b.yaml": configMap("b")}
	listed := files{
		"app/a.yaml": configMap("a"), "app/b.yaml": configMap("b"), "app/kustomization.yaml": "resources: [a.yaml, b.yaml]",
	}
	nested := files{
		"app/a.yaml": configMap("a"), "app/sub/b.yaml": configMap("b"), "app/sub/kustomization.yaml": "resources: [b.yaml]",
	}
	onlyA := files{"app/kustomization.yaml": "resources: [a.yaml]"}
	for name, c := range map[string]struct {
		before, change files
		// link is where app/link points, if there is one.
		link    string
		options Options
		// want is why b, which is no longer rendered, is held. It is empty if b is to be pruned.
		want string
	}{
		"new kustomization": {
			before: plain, change: onlyA, want: "app/b.yaml is still there, but the kustomization in app does not list it",
		},
		"new kustomization above a directory": {
			before: files{
				"app/a.yaml":     configMap("a"),
				"app/x/y/b.json": `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`,
			},
			change: onlyA, want: "app/x/y/b.json is still there",
		},
		"new kustomization above another": {before: nested, change: onlyA, want: "app/sub is still there"},
		"new kustomization beside a link": {
			before: files{"app/a.yaml": configMap("a"), "shared/b.yaml": configMap("b")}, link: "../shared",
			change: onlyA, want: "shared/b.yaml is still there",
		},
		"new kustomization that takes it as data": {
			before: plain, change: files{"app/kustomization.yaml": "configMapGenerator: [{name: c, files: [b.yaml]}]"},
			want: "app/b.yaml is still there",
		},
		"new chart": {before: plain, change: files{"app/Chart.yaml": "name: app"}, want: "now skipped: a Helm chart"},
		"new chart beside a link": {
			before: files{"shared/b.yaml": configMap("b")}, link: "../shared", change: files{"app/Chart.yaml": "name: app"},
			want: "shared/b.yaml is still there",
		},
		"ignored link": {
			before: files{"shared/b.yaml": configMap("b")}, link: "../shared", change: files{".weirignore": "link"},
			want: "shared/b.yaml is still there",
		},
		"new generators": {
			before: plain, change: files{"print/1": configMap("a")}, options: Options{Generator: printer{}},
			want: "app/b.yaml is still there, but generators now make the manifests of app",
		},
		"other extensions": {
			before: files{"app/b.YAML": configMap("b")}, change: files{"app/a.yaml": configMap("a")},
			options: Options{Plain: &Plain{Extensions: []string{".yaml"}, ChartFiles: []string{"Chart.yaml"}}},
			want:    "app/b.YAML is still there, but only .yaml files are now read",
		},
		"links not entered": {
			before: files{"shared/b.yaml": configMap("b")}, link: "../shared", change: files{"app/a.yaml": configMap("a")},
			options: Options{Plain: &Plain{Extensions: []string{".yaml"}, ChartFiles: []string{"Chart.yaml"}}},
			want:    "shared/b.yaml is still there",
		},
		"misnamed kustomization": {
			before: files{"app/kustomization.yaml": "namePrefix: b\nconfigMapGenerator: [{name: b}]"},
			change: files{
				"app/kustomization.yaml": deleted, "app/kustomisation.yaml": "namePrefix: b\nconfigMapGenerator: [{name: b}]",
			},
			want: "the kustomization in app is gone",
		},

		"entry removed from a kustomization": {before: listed, change: onlyA},
		"file deleted as a kustomization comes": {
			before: plain, change: files{"app/kustomization.yaml": "resources: [a.yaml]", "app/b.yaml": deleted},
		},
		"object removed from a file that a new kustomization lists": {
			before: plain, change: files{"app/kustomization.yaml": "resources: [a.yaml, b.yaml]", "app/b.yaml": configMap("c")},
		},
		"entry removed from a kustomization that a new one lists": {
			before: nested,
			change: files{"app/kustomization.yaml": "resources: [a.yaml, sub]", "app/sub/kustomization.yaml": "resources: []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.link != "" {
				f.link("app/link", c.link)
			}
			b := named(t, f.render(c.before, "app"), "b")
			f.renderer.options = c.options
			after := f.render(c.change, "app")
			if len(after.Failed) > 0 {
				t.Fatal(problems(after))
			}
			explains(t, after.WhyUnread(b.Unit), c.want)
		})
	}
}

// named finds the first object whose name begins so.
func named(t *testing.T, result Result, prefix string) *object.Object {
	t.Helper()
	for _, o := range result.Objects {
		if strings.HasPrefix(o.ID.Name, prefix) {
			return o
		}
	}
	t.Fatalf("no object is named %s:\n%s", prefix, problems(result))
	return nil
}

func explains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || (got == "") != (want == "") {
		t.Errorf("got %q, want %q", got, want)
	}
}
