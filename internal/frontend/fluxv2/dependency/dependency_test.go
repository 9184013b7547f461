package dependency

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

func idNamed(namespace, name string) object.ID {
	return object.ID{GroupKind: toolkit.Kustomization, Namespace: namespace, Name: name}
}

func TestDependenciesAreFollowedAcrossNamespacesAndAroundCycles(t *testing.T) {
	web, db, crds := idNamed("shop", "web"), idNamed("shop", "db"), idNamed("ops", "crds")
	entries := map[object.ID][]meta.DependencyReference{
		web:  {{Name: "db"}},
		db:   {{Namespace: "ops", Name: "crds"}},
		crds: {{Namespace: "shop", Name: "db"}, {Name: "web"}},
	}
	entriesOf := func(id object.ID) []meta.DependencyReference { return entries[id] }
	for _, c := range []struct {
		from, to object.ID
		want     bool
	}{{web, web, true}, {web, crds, true}, {crds, db, true}, {crds, web, false}} {
		if got := DependsOn(c.from, c.to, entriesOf); got != c.want {
			t.Errorf("%s to %s: got %t", c.from, c.to, got)
		}
	}
}
