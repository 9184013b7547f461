package controller

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

func TestAWaitEndsWithASyncThatFailedThoughTheAppsOwnChecksGoOn(t *testing.T) {
	checking := status.Resource{Name: "a/web", Waiting: true}
	last := &appSync{app: &App{removed: t.Context()}, report: status.NewSync()}
	last.done.Store(true)
	s := &fleetSync{request: SyncRequest{Wait: true}, syncs: map[string]*appSync{checking.Name: last}}
	if !s.waitsFor(checking) {
		t.Error("it does not wait for the checks after a sync that went well")
	}

	last.report = status.Failure(app.Problem(errors.New("its container crashes")))
	if s.waitsFor(checking) {
		t.Error("it waits for the checks after a sync that failed")
	}

	last.app.InputsChanged()
	if !s.waitsFor(checking) {
		t.Error("it does not wait for an app whose inputs have changed since it failed")
	}
}

func TestTheAncestorsOfAnAppEndAtOneThatAppliesItself(t *testing.T) {
	all := []status.Resource{
		{Name: "root", Parent: "root"},
		{Name: "team", Parent: "root"},
		{Name: "web", Parent: "team"},
		{Name: "db", Parent: "team"},
	}
	if got := slices.Sorted(maps.Keys(ancestors(all, "web"))); !slices.Equal(got, []string{"root", "team"}) {
		t.Errorf("they are %v", got)
	}
}
