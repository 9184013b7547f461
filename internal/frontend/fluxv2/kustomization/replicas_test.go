package kustomization

import (
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// afterPromotion returns a Kustomization as a new leader has it: seen while it was the old leader's, and not started yet.
func afterPromotion(labels map[string]string, manifest string) (*Kustomizations, *member, *kustomization) {
	env := &toolkit.Env{
		Settings: toolkit.Settings{Namespace: "weir"}, Following: new(atomic.Bool),
		Resources: map[object.GroupKind]kube.Resource{
			toolkit.Kustomization: {GroupKind: toolkit.Kustomization, Namespaced: true},
		},
	}
	k := New(env, Policy{}, nil, nil)
	head := metav1.ObjectMeta{Namespace: "team", Name: "app", Labels: labels}
	k.objects.Event(&kube.Live{ObjectMeta: head, JSON: []byte(manifest)}, false)
	m := k.member(idOf("team", "app"))
	o, _ := k.objects.Get(m.id)
	m.seen.Store(o)
	return k, m, o
}

func TestAReleaseWaitsForTheAppsOfItsTenantThatHaveYetToStart(t *testing.T) {
	k, _, _ := afterPromotion(nil, `{"spec": {"serviceAccountName": "deployer"}}`)
	for namespace, want := range map[string]bool{"team": true, "other": false} {
		same(t, "a release in "+namespace+" waits", k.anySettling(Neighbour{Namespace: namespace}, leaderState{}), want)
	}
}

func TestAnAppMayHaveWeirsRightsUntilANewLeaderHasTriedIt(t *testing.T) {
	parent := map[string]string{namespaceLabel: "weir", nameLabel: "gone"}
	k, m, o := afterPromotion(parent, `{}`)
	same(t, "before its ledger has been read", k.isPlatform(m, o), true)
	m.verdict.Store(&verdict{head: &o.Head, failure: k.env.NeedsAccount(&o.Head)})
	same(t, "once it has been denied", k.isPlatform(m, o), false)

	k, m, o = afterPromotion(parent, `{"spec": {"suspend": true}}`)
	same(t, "while it is suspended", k.isPlatform(m, o), false)
}
