// Package layout checks the shape of the source tree.
package layout

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// layers go from the bottom up. A package imports only from the layers below its own, and from its own directory.
var layers = []string{
	"object redact pace image memlimit web",
	"status process document show workload health",
	"git kube edit registry sops notify webhook",
	"render ledger chart access ssa safety",
	"reconcile rewrite",
	"helm",
	"source",
	"release install",
	"daemon",
	"api",
	"fluxv1",
	"cli",
}

func TestImportsGoOnlyDown(t *testing.T) {
	const root, prefix = "../../internal/", "github.com/weir-gitops/weir/internal/"
	level := map[string]int{}
	for i, layer := range layers {
		for name := range strings.FieldsSeq(layer) {
			level[name] = i + 1
		}
	}
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if sources, _ := filepath.Glob(filepath.Join(dir, "*.go")); err != nil || !entry.IsDir() || len(sources) == 0 {
			return err
		}
		name := top(strings.TrimPrefix(filepath.ToSlash(dir), root))
		if level[name] == 0 {
			t.Errorf("%s is in no layer", name)
		}
		found, err := build.ImportDir(dir, 0)
		for _, path := range found.Imports {
			rest, ours := strings.CutPrefix(path, prefix)
			if other := top(rest); ours && other != name && (level[other] >= level[name] || name == "status" && other != "object") {
				t.Errorf("%s must not import %s", dir, rest)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func top(path string) string {
	name, _, _ := strings.Cut(path, "/")
	return name
}
