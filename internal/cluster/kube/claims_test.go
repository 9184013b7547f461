package kube

import (
	"context"
	"net/http"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

func TestOneCallersCancellationLeavesNoClaimUnhealthyForOthers(t *testing.T) {
	client := clientWith(answering(func(*http.Request) string { return `{"volumeBindingMode": "WaitForFirstConsumer"}` }))
	claim := State{Health: object.Health{Condition: object.Progressing}, pendingClass: "local"}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if got := client.Health(cancelled, claim); got != claim.Health {
		t.Errorf("the caller that gave up got %s", got)
	}
	if got := client.Health(t.Context(), claim); got.Condition != object.Healthy {
		t.Errorf("the next caller got %s", got)
	}
}
