package helm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// compose merges the values in their order: the later wins.
func (g *gatherer) compose(ctx context.Context) error {
	g.values = sdk.Values{}
	for _, source := range g.hr.Spec.ValuesFrom {
		if err := g.merge(ctx, source); err != nil {
			return fmt.Errorf("%s: %w", source.Field, err)
		}
	}
	g.values, g.public = loader.MergeMaps(g.values, g.hr.Spec.Values), append(g.public, leaves(g.hr.Spec.Values)...)
	return nil
}

// valuesFile is the text of one source.
type valuesFile struct {
	name   string
	text   []byte
	secret bool
}

func (g *gatherer) merge(ctx context.Context, source spec.ValuesSource) error {
	file, err := g.open(ctx, source)
	if _, missing := errors.AsType[missingError](err); missing && source.Optional {
		return nil
	} else if err != nil {
		return err
	}
	values, err := file.parse()
	g.values = loader.MergeMaps(g.values, values)
	if file.secret {
		g.secrets = append(g.secrets, leaves(values)...)
	} else {
		g.public = append(g.public, leaves(values)...)
	}
	return err
}

func (g *gatherer) open(ctx context.Context, source spec.ValuesSource) (valuesFile, error) {
	switch source.Kind {
	case spec.FromConfigMap:
		return g.key(ctx, kube.ConfigMaps, source.Reference)
	case spec.FromSecret:
		return g.key(ctx, kube.Secrets, source.Reference)
	case spec.FromURL:
		return g.url(ctx, source.Name)
	case spec.FromChartFile:
		return g.chartFile(ctx, source.Name)
	}
	return valuesFile{}, source.Invalid
}

func (g *gatherer) key(ctx context.Context, resource kube.Resource, from spec.Reference) (valuesFile, error) {
	id, data, err := g.read(ctx, resource, from)
	text, found := data[from.Key]
	if err == nil && !found {
		err = missingError{fmt.Errorf("%s has no key %s", id, from.Key)}
	}
	name := fmt.Sprintf("%s, key %s", id, from.Key)
	return valuesFile{name: name, text: text, secret: resource == kube.Secrets || g.hidden(id)}, err
}

func (g *gatherer) url(ctx context.Context, address string) (valuesFile, error) {
	if !g.URLs {
		return valuesFile{}, &object.HintedError{
			Err:  errors.New("values from a URL are not allowed"),
			Hint: "Put them in git, or run weir with --helm-allow-values-url.",
		}
	}
	text, err := g.charts.URL(ctx, address)
	refusal, ok := errors.AsType[*chart.StatusError](err)
	if ok && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusGone) {
		err = missingError{err}
	}
	return valuesFile{name: "the answer", text: text}, err
}

func (g *gatherer) chartFile(ctx context.Context, name string) (valuesFile, error) {
	name = path.Join(".", name)
	if git.Escapes(name) && !g.OutsideChart {
		return valuesFile{}, &object.HintedError{
			Err:  errors.New(name + " is outside the chart"),
			Hint: "Move it into the chart, or run weir with --helm-allow-outside-chart.",
		}
	}
	text, err := g.chart.File(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = missingError{errors.New("the chart has no file " + name)}
	} else if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return valuesFile{name: name, text: text}, err
}

// parse takes the values from Helm's own parser, and the faults from weir's: Helm's has no lines, and drops what
// follows some mistakes.
func (f valuesFile) parse() (sdk.Values, error) {
	var meter document.Meter
	for doc, bad := range meter.All(f.text) {
		if bad == nil {
			bad = doc.CheckLimits()
		}
		if bad == nil && meter.Values > chart.MaxValues {
			bad = &document.Fault{Message: chart.ErrTooManyValues.Error(), OverLimit: true}
		}
		if bad != nil {
			return nil, f.fault(*bad)
		}
	}
	text, _ := document.Decode(f.text) // All would have had its fault
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, f.fault(document.Fault{Message: "it is not a mapping of values that JSON can hold"})
	}
	return values, nil
}

func (f valuesFile) fault(bad document.Fault) error {
	where := f.name
	if bad.Line > 0 {
		where = fmt.Sprintf("%s, line %d", f.name, bad.Line)
	}
	if f.secret && !bad.OverLimit {
		bad.Message = "it cannot be read as YAML values" // a parser's words may quote it
	}
	return &object.HintedError{
		Err: unquotingError{fmt.Errorf("%s: %s", where, bad.Message)}, Hint: bad.HintOutsideManifests(),
	}
}

// unquotingError is known to hold no secret, so a short one must not mask its line number.
type unquotingError struct{ error }

// leaves are the strings and numbers among values, as a template would print them.
func leaves(values sdk.Values) (all redact.Secrets) {
	object.Fields(values).EditLeaves(func(_ object.Path, value any) any {
		switch value := value.(type) {
		case string:
			all = append(all, value)
		case float64:
			all = append(all, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
		}
		return value
	})
	return all
}

// secretValues are those of a HelmRelease's own fields that were encrypted in git, or filled from secret variables.
func secretValues(fields object.Fields, paths []object.Path) (all redact.Secrets) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if slices.ContainsFunc(paths, func(p object.Path) bool { return slices.Equal(p, path) }) {
			all = append(all, fmt.Sprint(value))
		}
		return value
	})
	return all
}
