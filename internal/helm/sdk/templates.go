package sdk

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// Helm's actions take no other engine for templates, but they do take functions. So for as long as an action needs to
// reach its engine, each template is a stub that calls one. The first call has a worker render the real templates,
// and each call gives its own template's part of the result.
const (
	stubFunction = "renderedByWorker"
	stub         = "{{ " + stubFunction + " .Template.Name .Release }}"
	// extraStub makes sure of one call, for a chart that has no template. Its output has the objects whose template a
	// patch has hidden.
	extraStub = "templates/.post-render"
)

// delegation is the rendering of one action's templates in a worker.
type delegation struct {
	// run has the worker render the chart, as the action has prepared it by then.
	run func(common.ReleaseOptions) (map[string]string, error)
	// restore puts the real templates back, so that they are what the release's record holds.
	restore func()

	started  bool
	rendered map[string]string
	// err is the failure of the rendering, without what the engine would say about the stub.
	err error
}

// delegateTemplates must be given the chart and the values that the action is. The action changes both in place,
// as it drops disabled dependencies and merges the values that are reused.
func (r *Release) delegateTemplates(
	ctx context.Context, cfg *action.Configuration, chart *v2.Chart, values Values, how Rendering, timeout time.Duration,
) *delegation {
	d := &delegation{restore: stubTemplates(chart)}
	d.run = func(release common.ReleaseOptions) (map[string]string, error) {
		in := templateInput{
			Chart: treeOf(chart), Values: values, Release: release, Capabilities: cfg.Capabilities, Rendering: how,
		}
		return r.renderTemplates(ctx, cfg.RESTClientGetter, in, timeout)
	}
	cfg.CustomTemplateFuncs = template.FuncMap{stubFunction: d.output}
	return d
}

// stubTemplates changes each file in place, since the copies of a dependency that has aliases share their files.
func stubTemplates(chart *v2.Chart) (restore func()) {
	texts := map[*common.File][]byte{}
	var visit func(*v2.Chart)
	visit = func(c *v2.Chart) {
		for _, file := range c.Templates {
			texts[file] = file.Data
			file.Data = []byte(stub)
		}
		for _, dependency := range c.Dependencies() {
			visit(dependency)
		}
	}
	visit(chart)
	own := chart.Templates
	chart.Templates = append(chart.Templates, &common.File{Name: extraStub, Data: []byte(stub)})
	return func() {
		chart.Templates = own
		for file, text := range texts {
			file.Data = text
		}
	}
}

// output is the function that the stubs call. The release is the templates' .Release.
func (d *delegation) output(name string, release map[string]any) (string, error) {
	if !d.started {
		d.started = true
		d.restore()
		d.rendered, d.err = d.run(common.ReleaseOptions{
			Name:      release["Name"].(string),
			Namespace: release["Namespace"].(string),
			Revision:  release["Revision"].(int),
			IsInstall: release["IsInstall"].(bool),
			IsUpgrade: release["IsUpgrade"].(bool),
		})
	}
	return d.rendered[name], d.err
}

// quickRender is how long a rendering may keep other releases waiting.
const quickRender = 5 * time.Second

var errNotQuick = errors.New("the rendering is not a quick one")

// slowRenders lets one rendering at a time take longer than that, so that charts which loop hold up no others.
var slowRenders = make(chan struct{}, 1)

// renderTemplates runs the worker until it is done, its time is up, or a newer change makes it pointless.
func (r *Release) renderTemplates(
	ctx context.Context, cluster action.RESTClientGetter, in templateInput, timeout time.Duration,
) (map[string]string, error) {
	config, err := cluster.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	lookup := engine.NewLookupFunction(config)
	answer := func(q lookupQuery) lookupAnswer {
		found, err := lookup(q.APIVersion, q.Kind, q.Namespace, q.Name)
		if err != nil {
			return lookupAnswer{Error: err.Error()}
		}
		return lookupAnswer{Found: found}
	}

	var rendered map[string]string
	run := func(ctx context.Context) (err error) {
		// The worker's own clock would leave out the lookups, of which a loop can make any number.
		ctx, stop := context.WithTimeoutCause(ctx, timeout, worker.OutOfTime(timeout))
		defer stop()
		rendered, err = templateJob.Run(ctx, timeout, in, answer)
		return err
	}

	release := renderSlots().Acquire(ctx)
	quick, stop := context.WithTimeoutCause(ctx, quickRender, errNotQuick)
	defer stop()
	err = r.supervise(quick, run)
	release()
	if errors.Is(err, errNotQuick) {
		r.WithoutSlot(func() { err = r.renderSlowly(ctx, run) })
	}
	if _, overLimit := errors.AsType[worker.LimitError](err); overLimit {
		return nil, fmt.Errorf("the templates of chart %s cannot be rendered: %w", in.Chart.Metadata.Name, err)
	}
	return rendered, err
}

// renderSlots bound the workers of all clusters' actions together, since more than there are cores only cost memory.
// Most charts render well within the time that one is held.
var renderSlots = sync.OnceValue(func() pace.TimedSlots { return pace.NewTimedSlots(worker.Parallelism(), time.Second/2) })

// renderSlowly starts a rendering again, once no other slow one runs.
func (r *Release) renderSlowly(ctx context.Context, run func(context.Context) error) error {
	r.Waiting("its templates take long to render, which one chart at a time may do")
	return r.supervise(ctx, func(ctx context.Context) error {
		select {
		case slowRenders <- struct{}{}:
			defer func() { <-slowRenders }()
			return run(ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// supervise runs work on another goroutine. Every second, it ends work that is overtaken, or else calls Meanwhile.
func (r *Release) supervise(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	finished := make(chan error, 1)
	go func() { finished <- work(ctx) }()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case err := <-finished:
			return err
		case <-ticker.C:
			if r.Superseded(true) {
				cancel(ErrOvertaken)
				<-finished // It may have ended for another cause by now.
				return ErrOvertaken
			}
			r.Meanwhile()
		}
	}
}
