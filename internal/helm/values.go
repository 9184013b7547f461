package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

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
	return g.mergeAll(g.hr.Spec.ValuesFrom, g.hr.Spec.Values, g.opener(ctx))
}

// merge reads one source alone.
func (g *gatherer) merge(ctx context.Context, source spec.ValuesSource) error {
	return g.mergeAll([]spec.ValuesSource{source}, nil, g.opener(ctx))
}

func (g *gatherer) opener(ctx context.Context) func(spec.ValuesSource) (valuesFile, error) {
	return func(source spec.ValuesSource) (valuesFile, error) { return g.open(ctx, source) }
}

// composition is a release's values.
type composition struct {
	values sdk.Values
	// secrets are the values that came from Secrets, and public those that came from elsewhere.
	secrets, public redact.Secrets
}

// valuesFile is the text of one source.
type valuesFile struct {
	name   string
	text   []byte
	secret bool
	// firstOnly passes over all documents but the first, as Flux v2 does.
	firstOnly bool
}

func (c *composition) mergeAll(
	sources []spec.ValuesSource, own sdk.Values, open func(spec.ValuesSource) (valuesFile, error),
) error {
	c.values = sdk.Values{}
	c.public = append(c.public, leaves(own)...)
	own = sdk.Clone(own)
	for _, source := range sources {
		file, err := open(source)
		if _, missing := errors.AsType[missingError](err); missing && source.Optional {
			continue
		}
		if err == nil && source.TargetPath != "" {
			// From here on the two share their nested mappings, which decides which of them wins. Flux's digest depends
			// on that.
			c.values = loader.MergeMaps(c.values, own)
			err = c.set(source, file)
		} else if err == nil {
			err = c.add(file)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", source.Field, err)
		}
	}
	c.values = loader.MergeMaps(c.values, own)
	return nil
}

func (c *composition) add(file valuesFile) error {
	values, err := file.parse()
	c.values = loader.MergeMaps(c.values, values)
	c.note(file, values)
	return err
}

func (c *composition) note(file valuesFile, values sdk.Values) {
	if file.secret {
		c.secrets = append(c.secrets, leaves(values)...)
	} else {
		c.public = append(c.public, leaves(values)...)
	}
}

var asLiteral = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// set puts a file's whole text at a path. Quotes around it make it a string.
func (c *composition) set(source spec.ValuesSource, file valuesFile) error {
	text, parse := string(file.text), strvals.ParseInto
	isWithin := func(quote string) bool { return strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) }
	switch {
	case source.Literal:
		text, parse = asLiteral.Replace(text), strvals.ParseIntoString
	case isWithin(`'`), isWithin(`"`):
		text, parse = strings.Trim(text, `'"`), strvals.ParseIntoString
	}
	alone := sdk.Values{}
	err := cmp.Or(parse(source.TargetPath+"="+text, alone), parse(source.TargetPath+"="+text, c.values))
	c.note(file, alone)
	if err == nil {
		return nil
	}
	if file.secret {
		err = errors.New("it is not written as helm's --set takes it") // The parser quotes it.
	}
	return &object.HintedError{
		Err:  secretFreeError{fmt.Errorf("%s cannot be set at %s: %w", file.name, source.TargetPath, err)},
		Hint: "If it is text that has a comma or a bracket, add literal: true.",
	}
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
	if err != nil {
		return valuesFile{}, err
	}
	file, err := fileAt(id, data, from.Key)
	file.secret = file.secret || g.hidden(id)
	return file, err
}

// fileAt gives one key of a ConfigMap or a Secret.
func fileAt(id object.ID, data map[string][]byte, key string) (valuesFile, error) {
	text, found := data[key]
	if !found {
		return valuesFile{}, missingError{fmt.Errorf("%s has no key %s", id, key)}
	}
	return valuesFile{name: fmt.Sprintf("%s, key %s", id, key), text: text, secret: id.GroupKind == object.Secret}, nil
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
	var meter document.Budget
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
	text, _ := document.Decode(f.text) // meter.All has reported any fault.
	var values sdk.Values
	var err error
	if f.firstOnly {
		values, err = common.ReadValues(text)
	} else {
		values, err = loader.LoadValues(bytes.NewReader(text))
	}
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
		Err: secretFreeError{fmt.Errorf("%s: %s", where, bad.Message)}, Hint: bad.HintOutsideManifests(),
	}
}

// secretFreeError is known to quote no secret. It is not masked, since a short secret might mask its line number.
type secretFreeError struct{ error }

// leaves are the strings and numbers among values, as a template would print them.
func leaves(values sdk.Values) (all redact.Secrets) {
	object.Fields(values).EditLeaves(func(_ object.Path, value any) any {
		switch value := value.(type) {
		case string:
			all = append(all, value)
		case int64:
			all = append(all, fmt.Sprint(value))
		case float64:
			all = append(all, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
		}
		return value
	})
	return all
}
