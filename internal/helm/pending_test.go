package helm

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

func TestADeletionWaitsForAReleaseThatMayReplaceTheObject(t *testing.T) {
	before, left, after := time.Unix(1, 0), time.Unix(2, 0), time.Unix(3, 0)
	values := []object.ID{{GroupKind: object.ConfigMap, Namespace: "shop", Name: "values"}}
	var web safety.Mentions
	web.Scan([]byte("kind: Deployment\nmetadata: {name: web}"))
	for name, c := range map[string]struct {
		progress           progress
		due                triggers
		release            string
		newSpec, unapplied bool
		want               bool
	}{
		"released":                      {progress: progress{released: true, sources: values}},
		"not tried yet":                 {want: true},
		"new spec":                      {progress: progress{released: true}, newSpec: true, want: true},
		"values not applied":            {progress: progress{released: true, sources: values}, unapplied: true, want: true},
		"values applied and not read":   {progress: progress{released: true, sources: values}, due: checkAll, want: true},
		"failed since the object left":  {progress: progress{failedAt: after}, want: true},
		"failing before":                {progress: progress{failedAt: before}},
		"failing, with no chart so far": {progress: progress{failedAt: before}, due: checkChart, want: true},
		"failing, and its chart has it": {progress: progress{failedAt: before, mentions: web}, want: true},
		"failing, and of the same name": {progress: progress{failedAt: before}, release: "web", want: true},
	} {
		query := engine.ReleaseQuery{
			Unapplied:    func(object.ID) bool { return c.unapplied },
			AppliedSince: func(object.ID, time.Time) bool { return true },
		}
		if c.newSpec {
			query.Generation++
		}
		pending := c.progress.pending(query, c.due, sdk.Name{Namespace: "shop", Name: c.release})
		id := object.ID{GroupKind: object.Deployment, Namespace: "shop", Name: "web"}
		if got := pending.Why != "" && (pending.MayTake == nil || pending.MayTake(id, left)); got != c.want {
			t.Errorf("%s: got %t, with %q", name, got, pending.Why)
		}
	}
}

func TestAnOutlineKnowsObjectsByKindNameAndNamespace(t *testing.T) {
	const manifest = `{"spec": {"releaseName": "app", "chart": {"git": "x", "path": "./app/"},
		"values": {"fullnameOverride": "api"}}}`
	outline := OutlineOf(object.ID{GroupKind: object.HelmRelease, Namespace: "shop", Name: "x"}, []byte(manifest))
	outline.Mentions.Scan([]byte("kind: Deployment\nmetadata:\n  name: web\n{{ broken"))
	if outline.Path != "app" {
		t.Errorf("path: got %q", outline.Path)
	}
	for id, want := range map[object.ID]bool{
		{GroupKind: object.Deployment, Namespace: "shop", Name: "web"}:        true,
		{GroupKind: object.Deployment, Namespace: "shop", Name: "api"}:        true,
		{GroupKind: object.Deployment, Namespace: "shop", Name: "app-worker"}: true,
		{GroupKind: object.Deployment, Namespace: "shop", Name: "apple"}:      false,
		{GroupKind: object.Deployment, Namespace: "staging", Name: "web"}:     false,
		{GroupKind: object.ConfigMap, Namespace: "shop", Name: "app"}:         false,
	} {
		if outline.MayHave(id) != want {
			t.Errorf("%s: want %t", id, want)
		}
	}
}
