package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	childworker "github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/render"
)

// inflater renders the helmCharts of kustomizations. It implements render.Charts.
type inflater struct {
	store func() (*chart.Store, error)
	pull  func(context.Context, chart.Ref, time.Time) (chart.Chart, error)
}

// NewInflater returns the renderer of helmCharts. It pulls charts with no login, and keeps them in the directory of the
// git mirrors, so that they are removed with those.
func NewInflater(mirrors *git.Cache) render.Charts {
	const requestsPerSecond, unusedFor = 50, 7 * 24 * time.Hour
	var mu sync.Mutex
	var store *chart.Store
	in := inflater{store: func() (*chart.Store, error) {
		mu.Lock()
		defer mu.Unlock()
		dir, err := mirrors.Dir()
		if store == nil && err == nil {
			access := registry.Config{RPS: requestsPerSecond, Timeout: mirrors.Timeout(), UserAgent: "weir", NoCloud: true}
			store = chart.NewStore(chart.Config{Git: git.Options{Dir: dir}, Registry: access})
		}
		if err == nil {
			store.Sweep(time.Now().Add(-unusedFor))
		}
		return store, err
	}}
	in.pull = func(ctx context.Context, ref chart.Ref, since time.Time) (chart.Chart, error) {
		store, err := in.store()
		if err != nil {
			return chart.Chart{}, err
		}
		return store.Get(ctx, ref, chart.Since{Versions: since})
	}
	return in
}

// CachedInflater is NewInflater for a single command, which takes its charts from a cache.
func CachedInflater(cache *chart.Cache) render.Charts {
	return inflater{
		store: func() (*chart.Store, error) { return cache.Store(), nil },
		pull: func(ctx context.Context, ref chart.Ref, _ time.Time) (chart.Chart, error) {
			found, err := cache.Pull(ctx, ref)
			return found, OutOfReach(err, false)
		},
	}
}

func (in inflater) Pull(ctx context.Context, ref render.ChartRef, since time.Time) (render.Chart, error) {
	found, err := in.pull(ctx, chart.Ref{Repository: ref.Repository, Name: ref.Name, Version: ref.Version}, since)
	if errors.As(err, new(*object.HintedError)) && object.SeverityOf(err) == object.Error {
		// Its own hint names fields of a HelmRelease.
		err = &object.HintedError{
			Err: err, Hint: "Check the chart's name and version. One that needs a login belongs in a HelmRelease.",
		}
	}
	return inflatable{found}, err
}

func (in inflater) Load(ctx context.Context, snap git.Snapshot, dir string) (render.Chart, error) {
	store, err := in.store()
	if err != nil {
		return nil, err
	}
	found, err := store.Vendored(ctx, snap, dir)
	return inflatable{found}, err
}

// inflatable implements render.Chart.
type inflatable struct{ chart chart.Chart }

func (c inflatable) Digest() string { return c.chart.Digest }

func (c inflatable) DefaultValues(ctx context.Context) []byte {
	text, _ := c.chart.File(ctx, "values.yaml") // A chart need have none.
	return text
}

func (c inflatable) Template(
	ctx context.Context, entry types.HelmChart, files [][]byte,
) (_ []object.Fields, err error) {
	defer RecoverLibrary(&err)
	values := sdk.Values{}
	for i, text := range files {
		more, err := valuesFile{name: fmt.Sprint("values file ", i+1), text: text}.parse()
		if err != nil {
			return nil, err
		}
		values = loader.MergeMaps(values, more)
	}
	// These are the defaults of helm template.
	name := sdk.Name{Namespace: cmp.Or(entry.Namespace, "default"), Name: cmp.Or(entry.ReleaseName, "release-name")}
	server := sdk.Server{Version: entry.KubeVersion, APIs: entry.ApiVersions}
	made, err := sdk.Template(ctx, c.chart, name, values, sdk.Options{}, server)
	if err != nil {
		return nil, templateError(err)
	}

	members := made.Members
	if entry.IncludeCRDs {
		members = slices.Concat(made.CRDs, members)
	}
	if !entry.SkipHooks {
		members = slices.Concat(members, made.Hooks)
	}
	if !entry.SkipHooks && !entry.SkipTests {
		members = slices.Concat(members, made.Tests)
	}
	objects := make([]object.Fields, len(members))
	for i, m := range members {
		objects[i] = m.Fields
	}
	return objects, nil
}

// templateError puts an error of sdk.Template in plain words, with the type by which a render knows when to try again.
func templateError(err error) error {
	text := sdk.Explain(err, nil)
	if _, overLimit := errors.AsType[childworker.LimitError](err); overLimit {
		return childworker.LimitError(text)
	}
	if _, transient := errors.AsType[sdk.WorkerError](err); transient {
		return render.TransientError(text)
	}
	return errors.New(text)
}
