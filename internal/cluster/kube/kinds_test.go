package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// slowDiscovery answers each request after a second, with a group that serves ConfigMaps.
type slowDiscovery struct{}

func (slowDiscovery) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Second):
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
	const list = `{"resources": [{"name": "configmaps", "kind": "ConfigMap", "verbs": ["delete"]}]}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(list))}, nil
}

func TestOneCallersCancellationFailsNoOtherLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientWith(slowDiscovery{})
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := client.Resource(impatient, object.ConfigMap, "v1"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the caller that gave up got %v", err)
		}
		if resource, err := client.Resource(t.Context(), object.ConfigMap, "v1"); resource.Plural != "configmaps" {
			t.Errorf("the next caller got %v", err)
		}
	})
}
