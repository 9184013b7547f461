package render

import (
	"context"
	"errors"
	"testing"
	"time"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// failingChart is both the Charts and their only Chart.
type failingChart struct{ errLoad, errTemplate error }

func (c failingChart) Pull(context.Context, ChartRef, time.Time) (Chart, error)  { return c, c.errLoad }
func (c failingChart) Load(context.Context, git.Snapshot, string) (Chart, error) { return c, c.errLoad }
func (failingChart) Digest() string                                              { return "digest" }
func (failingChart) DefaultValues(context.Context) []byte                        { return nil }

func (c failingChart) Template(context.Context, types.HelmChart, [][]byte) ([]object.Fields, error) {
	return nil, c.errTemplate
}

func TestAChartThatHasFailedIsRenderedAgainIfThatMayHelp(t *testing.T) {
	for name, c := range map[string]struct {
		chart             failingChart
		atPoll, whenAsked int
	}{
		"a broken template": {failingChart{errTemplate: errors.New("it failed")}, 0, 0},
		"out of time":       {failingChart{errTemplate: worker.LimitError("it failed")}, 0, 1},
		"a killed worker":   {failingChart{errTemplate: TransientError("it failed")}, 1, 1},
		"an unread chart":   {failingChart{errLoad: errors.New("it failed")}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.renderer.options.Charts = c.chart
			reports(t, f.render(files{
				"kustomization.yaml": "helmCharts: [{name: shop}]", "charts/shop/Chart.yaml": "name: shop",
			}), "helmCharts[0]: it failed")
			if built := f.render(nil).Built; built != c.atPoll {
				t.Errorf("a poll built %d units, want %d", built, c.atPoll)
			}
			f.renderer.Regenerate()
			if built := f.render(nil).Built; built != c.whenAsked {
				t.Errorf("a sync that was asked for built %d units, want %d", built, c.whenAsked)
			}
		})
	}
}
