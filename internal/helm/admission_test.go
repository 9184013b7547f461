package helm

import (
	"errors"
	"testing"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

func TestWhetherAReleaseHasGivenAnObjectUp(t *testing.T) {
	id := object.ID{GroupKind: object.Deployment, Namespace: "shop", Name: "web"}
	with, without := map[object.ID]bool{id: true}, map[object.ID]bool{}
	waiting := view{err: pause{error: errors.New("it waits")}}
	doomed := view{err: pause{error: errors.New("it waits"), doomed: true}}
	for name, c := range map[string]struct {
		worker *worker
		want   engine.ChartClaim
	}{
		"idle":                             {&worker{}, engine.ChartKeeps},
		"only checking for drift":          {&worker{next: checkObjects, serving: checkObjects}, engine.ChartKeeps},
		"queued":                           {&worker{next: checkChart}, engine.ChartUndecided},
		"reconciling, and not rendered":    {&worker{serving: checkAll}, engine.ChartUndecided},
		"rendered without it":              {&worker{serving: checkAll, rendered: without}, engine.ChartDropped},
		"rendered with it":                 {&worker{serving: checkAll, rendered: with}, engine.ChartKeeps},
		"rendered with it, and queued":     {&worker{next: checkAll, rendered: with}, engine.ChartUndecided},
		"waiting for the source":           {&worker{view: waiting}, engine.ChartUndecided},
		"waiting for something that fails": {&worker{view: doomed}, engine.ChartKeeps},
		"paused by its annotation":         {&worker{view: waiting, seen: summary{ignored: true}}, engine.ChartKeeps},
	} {
		if got := c.worker.claimOn(id); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
