package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	kustomizeyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	kyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
)

const (
	chartsField, globalsField = "helmCharts", "helmGlobals"
	// valuesRole is the role of a chart's values files. See reference.
	valuesRole = chartsField
)

// ChartRef is a chart in a Helm repository or a registry. Its version may be a range.
type ChartRef struct{ Repository, Name, Version string }

// Charts gets the charts that kustomizations name. Kustomize itself would run the helm program.
type Charts interface {
	// Pull gives a chart of a repository. Its list of versions is no older than since.
	Pull(ctx context.Context, ref ChartRef, since time.Time) (Chart, error)
	// Load gives the chart in a directory, with the dependencies that it has in it.
	Load(ctx context.Context, snap git.Snapshot, dir string) (Chart, error)
}

// Chart is one that is ready to be rendered.
type Chart interface {
	// Digest is equal for equal content.
	Digest() string
	// DefaultValues is the text of its values.yaml.
	DefaultValues(ctx context.Context) []byte
	// Template does what helm template does with some files of values. It reads no other field that is about values.
	// A failure is kept until the inputs change, unless it is a TransientError or a worker.LimitError.
	Template(ctx context.Context, entry types.HelmChart, values [][]byte) ([]object.Fields, error)
}

// TransientError is a failure to render a chart that may not recur with the same chart and values.
type TransientError string

func (e TransientError) Error() string { return string(e) }

// inflater renders the helmCharts of one build.
type inflater struct {
	files  *buildFS
	charts Charts
	since  time.Time
}

func (in *inflater) bind(ctx context.Context) func(*document.Document, string, string) error {
	return func(doc *document.Document, dir, label string) error { return in.inflate(ctx, doc, dir, label) }
}

// inflate replaces the helmCharts of a kustomization with resources, which are mounts of what each renders.
func (in *inflater) inflate(ctx context.Context, doc *document.Document, dir, label string) error {
	f, entries := in.files, document.Items(doc.Root, chartsField)
	if len(entries) == 0 {
		return nil
	}
	home := cmp.Or(document.Scalar(doc.Root, globalsField, "chartHome"), types.HelmDefaultHome)
	resources := slices.Clone(document.Items(doc.Root, "resources"))
	for i, entry := range entries {
		origin := object.Origin{File: label, Line: doc.Line(entry)}
		output, err := in.render(ctx, entry, dir, home)
		if err != nil {
			problem := readProblem(label, err)
			problem.Origin = origin
			problem.Message = fmt.Sprintf("%s[%d]: %s", chartsField, i, f.inputs.secrets.Redact(err.Error()))
			f.inputs.problems = append(f.inputs.problems, problem)
			return err
		}
		if len(output) == 0 {
			continue
		}
		root := fmt.Sprint(remoteMount, len(f.mounts), "/chart.yaml")
		f.mounts = append(f.mounts, mount{root: root, label: origin.String(), data: output, origin: origin})
		f.inputs.roles[root] = "resources"
		resources = append(resources, &yaml.Node{Kind: yaml.ScalarNode, Value: relative(dir, root)})
	}
	setList(doc.Root, "resources", resources)
	setList(doc.Root, chartsField, nil)
	return nil
}

// setList gives a mapping a key of its own, which overrules one that it merges in.
func setList(root *yaml.Node, key string, items []*yaml.Node) {
	for i := 0; i < len(root.Content); i += 2 {
		if root.Content[i].Value == key {
			root.Content = slices.Delete(root.Content, i, i+2)
			break
		}
	}
	root.Content = append(root.Content,
		&yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.SequenceNode, Content: items})
}

func (in *inflater) render(ctx context.Context, node *yaml.Node, dir, home string) ([]byte, error) {
	if in.charts == nil {
		return nil, errors.New("charts are not rendered here")
	}
	entry, err := decodeChartEntry(node)
	if err != nil {
		return nil, err
	}
	entry.Namespace = cmp.Or(entry.Namespace, in.files.namespaces[dir])
	chart, err := in.find(ctx, entry, dir, home)
	if err != nil {
		return nil, err
	}
	values, err := in.values(ctx, chart, entry, dir)
	if err != nil {
		return nil, err
	}
	objects, err := chart.Template(ctx, entry, values)
	if err != nil {
		_, transient := errors.AsType[TransientError](err)
		_, in.files.overLimit = errors.AsType[worker.LimitError](err)
		in.files.retry = in.files.retry || transient || ctx.Err() != nil
		return nil, err
	}
	texts := make([][]byte, len(objects))
	for i, fields := range objects {
		// With this mark, Kustomize leaves the namespace to the chart.
		fields.Set("true", "metadata", "annotations", konfig.HelmGeneratedAnnotation)
		texts[i], err = kyaml.Marshal(fields)
		if err != nil {
			return nil, err
		}
	}
	return joinDocuments(texts), nil
}

func decodeChartEntry(node *yaml.Node) (entry types.HelmChart, err error) {
	var expanded any // It has what the aliases stand for.
	var text []byte
	err = node.Decode(&expanded)
	if err == nil {
		text, err = yaml.Marshal(expanded)
	}
	if err == nil {
		err = kyaml.UnmarshalStrict(text, &entry)
	}
	switch {
	case err != nil:
		return entry, err
	case entry.Name == "":
		return entry, errors.New("it has no name")
	case entry.NameTemplate != "":
		return entry, errors.New("weir does not implement nameTemplate; give releaseName")
	}
	return entry, nil
}

// find takes the copy in the repo if there is one, as Kustomize does.
func (in *inflater) find(ctx context.Context, entry types.HelmChart, dir, home string) (Chart, error) {
	f := in.files
	if path.IsAbs(home) {
		return nil, fmt.Errorf("chartHome %w", git.ErrOutside)
	}
	if entry.Version != "" && entry.Repo != "" {
		home = path.Join(home, entry.Name+"-"+entry.Version)
	}
	name := path.Join(dir, home, entry.Name)
	m, actual, found, err := f.resolve(name)
	switch {
	case err == nil && found.Type == git.Dir:
		return in.load(ctx, m, actual)
	case entry.Repo == "":
		return nil, fmt.Errorf("it has no repo, and there is no chart in %s", f.label(name))
	case f.noRemoteBases():
		return nil, errors.New("its chart is not in the source, and --no-remote-bases is set")
	}

	ref := ChartRef{Repository: entry.Repo, Name: entry.Name, Version: cmp.Or(entry.Version, "*")}
	if entry.Version == "" && entry.Devel {
		ref.Version = ">0.0.0-0"
	}
	chart, err := in.charts.Pull(ctx, ref, in.since)
	if err != nil {
		f.retry = true
		return nil, err
	}
	if f.reads.charts == nil {
		f.reads.charts = map[ChartRef]string{}
	}
	f.reads.charts[ref] = chart.Digest()
	return chart, nil
}

// load reads a chart from a mount. Any failure may be git's or the disk's, so it is tried again.
func (in *inflater) load(ctx context.Context, m mount, dir string) (Chart, error) {
	snap := m.snap
	if m.root == repoMount {
		snap = listed{snap, in.files.reads}
	}
	chart, err := in.charts.Load(ctx, snap, dir)
	in.files.retry = in.files.retry || err != nil
	return chart, err
}

// values gives the files that Kustomize would give to helm, in their order.
func (in *inflater) values(ctx context.Context, chart Chart, entry types.HelmChart, dir string) (files [][]byte, err error) {
	first := chart.DefaultValues(ctx)
	if entry.ValuesFile != "" {
		first, err = in.files.readFile(path.Join(dir, entry.ValuesFile))
	}
	if err == nil && len(entry.ValuesInline) > 0 {
		first, err = withInlineValues(first, entry)
	}
	if err != nil {
		return nil, err
	}
	files = append(files, first)
	for _, name := range entry.AdditionalValuesFiles {
		data, err := in.files.readFile(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files = append(files, data)
	}
	return files, nil
}

// withInlineValues merges as the entry's valuesMerge says, by Kustomize's rules and not by Helm's.
func withInlineValues(file []byte, entry types.HelmChart) ([]byte, error) {
	mode := cmp.Or(entry.ValuesMerge, "override")
	if !slices.Contains([]string{"merge", "override", "replace"}, mode) {
		return nil, errors.New("valuesMerge must be merge, override or replace")
	}
	doc, bad := document.First(file)
	if bad == nil {
		bad = doc.CheckLimits()
	}
	if bad != nil {
		return nil, fmt.Errorf("its values, line %d: %w", bad.Line, bad)
	}
	if mode == "replace" || doc.Root == nil {
		return kyaml.Marshal(entry.ValuesInline)
	}
	winner, err := kustomizeyaml.FromMap(entry.ValuesInline)
	if err != nil {
		return nil, err
	}
	loser := kustomizeyaml.NewRNode(doc.Root)
	if err := loser.DeAnchor(); err != nil {
		return nil, err
	}
	if mode == "merge" {
		winner, loser = loser, winner
	}
	merged, err := merge2.Merge(winner, loser, kustomizeyaml.MergeOptions{})
	if err != nil {
		return nil, errors.New("valuesInline cannot be merged with its values: they differ in shape") // The cause quotes them.
	}
	text, err := merged.String()
	return []byte(text), err
}
