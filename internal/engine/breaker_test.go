package engine

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

// An app with waves applies several times in one pass.
func TestAPassThatHasGivenUpAppliesNoLaterWave(t *testing.T) {
	var requests atomic.Int32
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	})
	x := runOver(t, "ConfigMap a")
	x.client, x.writer.Client = client, client
	x.breaker.cancel = func(error) {}
	for x.breaker.tripped() == nil {
		x.breaker.note(&kube.UnreachableError{})
	}

	item := x.desired.Items[0]
	err := x.applyAll(t.Context(), x.admit([]*step{{Item: item, known: &unlisted, why: changed}}))
	if action := x.outcomeOf(item.ID).action; err != nil || action != untried || requests.Load() > 0 {
		t.Errorf("got %q and error %v after %d requests", action, err, requests.Load())
	}
}
