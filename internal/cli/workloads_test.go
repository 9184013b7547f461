package cli

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/status"
)

func TestTheAppColumnStaysAlignedAfterAWorkloadWithTwoContainers(t *testing.T) {
	ui := testUI(t)
	web, proxy := status.Container{Name: "web", Image: "web:1"}, status.Container{Name: "proxy", Image: "proxy:2"}
	ui.out.workloads([]status.Workload{
		{ID: "a", App: "x/one", State: "applied", Automated: true, Containers: []status.Container{web, proxy}},
		{ID: "b", App: "x/two", State: "applied", Containers: []status.Container{web}},
	})
	const want = `WORKLOAD  CONTAINER  IMAGE    FILTER  STATE    POLICY     APP
a         web        web:1            applied  automated  x/one
          proxy      proxy:2
b         web        web:1            applied             x/two
`
	if diff := cmp.Diff(want, written(t, ui.out)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
