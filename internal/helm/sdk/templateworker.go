package sdk

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/process/worker"
)

// A chart's output is parsed outside the worker. These limits are more than a release's record can hold,
// which is 1 MiB when compressed.
const (
	maxRendered       = 32 << 20
	maxRenderedValues = 500_000
)

// templateJob checks a chart's values against its schema, and renders its templates. Either can run without end.
var templateJob = worker.NewJob("helm", runTemplates)

func init() {
	// Values cross in gob, since JSON would not keep integers from floats, which templates print differently.
	for _, value := range []any{map[string]any{}, []any{}, map[string]string{}, common.Values{}, json.Number("")} {
		gob.Register(value)
	}
	templateJob.Preemptible = true // Every commit waits for Kustomize, and only one release for this.
	templateJob.ServeIfChosen()
}

type templateInput struct {
	Chart        chartTree
	Values       Values
	Release      common.ReleaseOptions
	Capabilities *common.Capabilities
	Rendering    Rendering
}

// chartTree is as much of a chart as rendering needs.
type chartTree struct {
	Metadata         *v2.Metadata
	Templates, Files []*common.File
	Values           Values
	Schema           []byte
	Dependencies     []chartTree
}

func treeOf(c *v2.Chart) chartTree {
	t := chartTree{Metadata: c.Metadata, Templates: c.Templates, Files: c.Files, Values: c.Values, Schema: c.Schema}
	for _, dependency := range c.Dependencies() {
		t.Dependencies = append(t.Dependencies, treeOf(dependency))
	}
	return t
}

func (t chartTree) chart() *v2.Chart {
	restoreEmptyLists(t.Values)
	c := &v2.Chart{Metadata: t.Metadata, Templates: t.Templates, Files: t.Files, Values: t.Values, Schema: t.Schema}
	for _, dependency := range t.Dependencies {
		c.AddDependency(dependency.chart())
	}
	return c
}

// restoreEmptyLists undoes gob's reading of an empty list as nil, which toYaml would print as null.
func restoreEmptyLists(value any) any {
	switch value := value.(type) {
	case common.Values:
		restoreEmptyLists(map[string]any(value))
	case map[string]any:
		for key, member := range value {
			value[key] = restoreEmptyLists(member)
		}
	case []any:
		if value == nil {
			return []any{}
		}
		for i, item := range value {
			value[i] = restoreEmptyLists(item)
		}
	}
	return value
}

// lookupQuery is a template's call of lookup. The parent makes the request.
type lookupQuery struct{ APIVersion, Kind, Namespace, Name string }

type lookupAnswer struct {
	Found Values
	Error string
}

// runTemplates runs in the worker.
func runTemplates(in templateInput, ask func(lookupQuery) lookupAnswer) (map[string]string, error) {
	setUp()
	lookup := func(apiVersion, kind, namespace, name string) (Values, error) {
		answer := ask(lookupQuery{apiVersion, kind, namespace, name})
		if answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
		restoreEmptyLists(answer.Found)
		return answer.Found, nil
	}
	chart := in.Chart.chart()
	dropOpenSchemas(chart)
	restoreEmptyLists(in.Values)
	values, err := util.ToRenderValuesWithSchemaValidation(
		chart, in.Values, in.Release, in.Capabilities, in.Rendering.SkipSchema)
	if err != nil {
		return nil, err
	}
	functions := integerFunctions()
	functions["lookup"] = lookup
	e := engine.Engine{CustomTemplateFuncs: functions, EnableDNS: in.Rendering.AllowDNS}
	rendered, err := e.RenderWithContext(context.Background(), chart, values)
	if err == nil {
		err = checkRendered(rendered)
	}
	if err != nil || in.Rendering.After == nil {
		return rendered, err
	}
	rendered, err = in.Rendering.After.run(rendered, path.Join(chart.Name(), extraStub))
	if err != nil {
		return nil, err
	}
	return rendered, checkRendered(rendered)
}

// checkRendered applies the limits to what the parent is about to parse.
func checkRendered(rendered map[string]string) error {
	var meter document.Budget
	size := 0
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		size += len(rendered[name])
		if size > maxRendered {
			return fmt.Errorf("%s: with its output, the chart renders more than the limit of %d MiB", name, maxRendered>>20)
		}
		bad := meter.Check([]byte(rendered[name]))
		if bad != nil {
			return fmt.Errorf("%s: line %d of its output: %w", name, bad.Line, bad)
		}
		if meter.Values > maxRenderedValues {
			return fmt.Errorf("%s: with its output, the chart renders more keys and values than the limit of %d",
				name, maxRenderedValues)
		}
	}
	return nil
}
