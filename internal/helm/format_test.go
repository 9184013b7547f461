package helm

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// If these changed, a newer weir would upgrade or disown the releases of an older one.
func TestTheMarksOnAReleaseKeepTheirFormat(t *testing.T) {
	data, err := os.ReadFile("testdata/format1/marks.json")
	if err != nil {
		t.Fatal(err)
	}
	var golden struct {
		HelmRelease json.RawMessage   `json:"helmRelease"`
		Record      map[string]string `json:"recordLabels"`
	}
	if err := json.Unmarshal(data, &golden); err != nil {
		t.Fatal(err)
	}
	id := kube.HelmReleases.At("shop", "web").ID()
	hr, err := parse(id, golden.HelmRelease)
	if want := (sdk.Name{Namespace: "shop", Name: "old-name"}); err != nil || hr.recorded() != want {
		t.Errorf("the recorded release is %v, %v", hr.recorded(), err)
	}
	host := &Host{Config: engine.Config{Owner: object.Owner{Namespace: "weir", Name: "prod"}}}
	in := inputs{chart: chart.Chart{Digest: "abc"}, composition: composition{values: hr.Spec.Values}}
	one := reconciliation{host: host, id: id, inputs: in}
	if diff := cmp.Diff(golden.Record, one.labelsFor(7)); diff != "" {
		t.Error(diff)
	}
}
