package update

import (
	"fmt"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

func TestRunningIsWhatThePodsHaveStarted(t *testing.T) {
	const pod = `{"spec": {"containers": [{"name": "main", "image": %q}]},
		"status": {"containerStatuses": [{"name": "main", "state": {%q: {"reason": "any"}}}]}}`
	for name, c := range map[string]struct {
		wanted string
		pods   map[string]string
		want   string
	}{
		"cannot be pulled":   {"web:2", map[string]string{"web:1": "running", "web:2": "waiting"}, "web:1 true"},
		"has never run":      {"web:2", map[string]string{"web:2": "waiting"}, " true"},
		"half rolled out":    {"web:2", map[string]string{"web:1": "running", "web:2": "running"}, "web:1 false"},
		"through a mirror":   {"web:2", map[string]string{"mirror.example/web:2@sha256:1": "running"}, " false"},
		"made from a secret": {redact.Mask, map[string]string{"web:hunter2": "running"}, " false"},
	} {
		running := runningImages{}
		for image, state := range c.pods {
			fields, err := object.Decode(fmt.Appendf(nil, pod, image, state))
			if err != nil {
				t.Fatal(err)
			}
			running.add(fields)
		}
		container := status.Container{Name: "main", Image: c.wanted}
		running.describe(&container)
		if got := fmt.Sprint(container.Running, " ", container.NotRunning); got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
