package review

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/object"
)

func TestAppsThatWouldWaitForEverAreFound(t *testing.T) {
	waiting, notWaiting := &App{Name: "root", Waits: true}, &App{Name: "root"}
	for name, c := range map[string]struct {
		apps []*App
		want []string
	}{
		"a chain": {apps: []*App{{Name: "a", DependsOn: []string{"b"}}, {Name: "b"}}},
		"a cycle": {
			[]*App{{Name: "a", DependsOn: []string{"b"}}, {Name: "b", DependsOn: []string{"a"}}},
			[]string{"error: is in a dependency cycle: a → b → a", "error: is in a dependency cycle: b → a → b"},
		},
		"a parent that waits for its child": {
			[]*App{waiting, {Name: "a", Parent: waiting, DependsOn: []string{"root"}}},
			[]string{"error: is in a dependency cycle: a → root → a"},
		},
		"a parent that does not wait": {apps: []*App{notWaiting, {Name: "a", Parent: notWaiting, DependsOn: []string{"root"}}}},
		"an unknown app": {
			[]*App{{Name: "a", DependsOn: []string{"b"}}},
			[]string{"warning: depends on b, which is not among what has been rendered"},
		},
	} {
		var got []string
		for _, p := range (&Tree{Apps: c.apps}).checkDependencies() {
			got = append(got, string(p.Severity)+": "+p.Message)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnObjectIsNotCalledDeletedWhileItsFileIsUnknown(t *testing.T) {
	root := &App{Name: "root"}
	child := &App{Name: "child", Parent: root, Definition: &object.Object{}}
	child.Definition.Unit = "child.yaml"
	failing := func(units ...string) map[string]*App {
		now := &App{Name: "root"}
		now.Result.Failed = units
		return map[string]*App{"root": now}
	}
	for name, c := range map[string]struct {
		was  *App
		head map[string]*App
		want bool
	}{
		"all renders":                     {root, failing(), false},
		"its file fails":                  {root, failing("a.yaml"), true},
		"another file fails":              {root, failing("b.yaml"), false},
		"its app has been removed":        {child, failing(), false},
		"the definition of its app fails": {child, failing("child.yaml"), true},
	} {
		if got := (comparison{head: c.head}).mayRemain(c.was, "a.yaml"); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
