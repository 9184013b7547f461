// Package layout checks the shape of the source tree.
package layout

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

const (
	root   = "../../internal/"
	prefix = "github.com/weir-gitops/weir/internal/"
)

// layers go from the bottom up. A package imports only from the layers below its own.
var layers = []string{
	"object redact pace memlimit artifact/image server/web",
	"status process process/worker document show schema images/workload cluster/health",
	"delivery artifact/git artifact/registry artifact/cosign cluster/kube images/edit render/sops server/notify server/webhook",
	"artifact render artifact/chart cluster/ssa cluster/safety cluster/inspect engine/ledger server/access replica",
	"engine images/rewrite",
	"helm/sdk",
	"helm/spec",
	"helm",
	"controller/app",
	"images/update install review",
	"controller",
	"server/api",
	"frontend/fluxv1 frontend/fluxv2/toolkit frontend/fluxv2/expression",
	"frontend/fluxv1/fluxyaml frontend/fluxv1/deploykey frontend/fluxv1/signals frontend/fluxv2/source frontend/fluxv2/dependency",
	"frontend/fluxv1/fluxapi frontend/fluxv2/kustomization frontend/fluxv2/imageupdate frontend/fluxv2/notification",
	"frontend/fluxv2/helmrelease",
	"frontend/fluxv1/fluxd frontend/fluxv2 frontend/fluxv2/tree",
	"cli",
}

func TestImportsGoOnlyDown(t *testing.T) {
	level := map[string]int{}
	for i, layer := range layers {
		for name := range strings.FieldsSeq(layer) {
			level[name] = i + 1
		}
	}
	for name, imports := range packages(t) {
		if level[name] == 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, other := range imports {
			if level[other] >= level[name] {
				t.Errorf("%s must not import %s", name, other)
			}
		}
	}
}

// Every client of the API needs the reports, and nothing else of the daemon.
func TestStatusImportsOnlyObject(t *testing.T) {
	imports, exists := packages(t)["status"]
	if !exists {
		t.Fatal("there is no package status")
	}
	for _, other := range imports {
		if other != "object" {
			t.Errorf("status must not import %s", other)
		}
	}
}

// packages gives each package below internal, with those of weir's packages that it imports.
func packages(t *testing.T) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		sources, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		if len(sources) == 0 {
			return nil
		}
		found, err := build.ImportDir(dir, 0)
		name := strings.TrimPrefix(filepath.ToSlash(dir), root)
		all[name] = nil
		for _, path := range found.Imports {
			other, ours := strings.CutPrefix(path, prefix)
			if ours {
				all[name] = append(all[name], other)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}
