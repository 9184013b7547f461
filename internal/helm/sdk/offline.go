package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"text/template"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// Server is what templates are told of a cluster that is not there.
type Server struct {
	// Version is empty for Helm's default.
	Version string
	// APIs are those that it serves: with Exact all of them, and else those besides Helm's defaults.
	APIs  []string
	Exact bool
}

// Templated is a chart as its first install would render it. Its members have only the namespaces that they give.
type Templated struct {
	CRDs, Members, Hooks, Tests []Member
	// Lookups are the kinds that its templates have asked the cluster for. They found nothing.
	Lookups []string
	// Unvalidated is set if a schema of its values was left out, since it refers to another file or to a URL.
	Unvalidated bool
}

// WorkerError is a failure of Template that the chart and its values do not explain, as when its worker is killed.
type WorkerError struct{ error }

func (e WorkerError) Unwrap() error { return e.error }

// WarmUp starts a worker for a command that is about to render a chart.
func WarmUp() { templateJob.Warm(1) }

// Template renders a chart with no cluster. It reads no file and makes no request.
func Template(ctx context.Context, c chart.Chart, name Name, values Values, o Options, server Server) (Templated, error) {
	setUp()
	loaded, err := c.Load()
	if err != nil {
		return Templated{}, err
	}
	t := Templated{Unvalidated: dropOpenSchemas(loaded)}
	values = Clone(values)
	cfg := action.NewConfiguration()
	install := action.NewInstall(cfg)
	install.ReleaseName, install.Namespace, install.DryRunStrategy = name.Name, name.Namespace, action.DryRunClient
	install.APIVersions, install.SkipSchemaValidation = server.APIs, true // The worker validates.
	if server.Version != "" {
		install.KubeVersion, err = common.ParseKubeVersion(server.Version)
	}
	if err != nil {
		return t, fmt.Errorf("kubeVersion: %w", err)
	}

	templates := &delegation{restore: stubTemplates(loaded)}
	templates.run = func(release common.ReleaseOptions) (map[string]string, error) {
		in := templateInput{Chart: treeOf(loaded), Values: values, Release: release, Rendering: o.Rendering}
		in.Capabilities = cfg.Capabilities.Copy()
		if server.Exact {
			in.Capabilities.APIVersions = server.APIs
		}
		timeout := o.renderTime()
		ctx, stop := context.WithTimeoutCause(ctx, timeout, worker.OutOfTime(timeout))
		defer stop()
		rendered, err := templateJob.Run(ctx, timeout, in, t.lookUp)
		_, badChart := errors.AsType[worker.JobError](err)
		_, overLimit := errors.AsType[worker.LimitError](err)
		if err != nil && !badChart && !overLimit {
			err = WorkerError{err}
		}
		return rendered, err
	}
	cfg.CustomTemplateFuncs = template.FuncMap{stubFunction: templates.output}
	made, err := install.Run(loaded, values)
	if err != nil {
		return t, cmp.Or(templates.err, err)
	}
	err = t.read(made.(*release.Release), loaded)
	return t, err
}

func (t *Templated) lookUp(q lookupQuery) lookupAnswer {
	if !slices.Contains(t.Lookups, q.Kind) {
		t.Lookups = append(t.Lookups, q.Kind)
	}
	return lookupAnswer{}
}

// read takes the objects of a release, whose chart has only the dependencies that the values enable.
func (t *Templated) read(made *release.Release, loaded *v2.Chart) (err error) {
	t.Members, err = parse(made.Manifest)
	add := func(to *[]Member, file, text string) {
		members, errParse := parse("# Source: " + file + "\n" + text)
		for _, m := range members {
			m.Template = file
			*to = append(*to, m)
		}
		err = cmp.Or(err, errParse)
	}
	for _, crd := range loaded.CRDObjects() {
		add(&t.CRDs, crd.Filename, string(crd.File.Data))
	}
	for _, hook := range made.Hooks {
		if slices.Contains(hook.Events, release.HookTest) {
			add(&t.Tests, hook.Path, hook.Manifest)
		} else {
			add(&t.Hooks, hook.Path, hook.Manifest)
		}
	}
	return err
}
