package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// Policy says what a HelmRelease may read with weir's rights.
type Policy struct {
	CrossNamespace, URLs, OutsideChart bool
	// DefaultRef is that of a chart in git that gives none.
	DefaultRef string
}

// inputs are all that a release is made from.
type inputs struct {
	chart chart.Chart
	composition
	// sources are the objects that were looked for.
	sources []kube.Ref
}

// digest is stored as a label of each revision. Its first character is the version of its format.
func (in inputs) digest() string {
	values, _ := json.Marshal(in.values) // they were read from JSON or YAML
	return fmt.Sprintf("1-%.16x", sha256.Sum256(append([]byte(in.chart.Digest+"\n"), values...)))
}

// ErrNoCommit is what chart.Config.Home gives until the source has a commit. The next one brings another reconcile.
var ErrNoCommit = errors.New("its chart is in this source's repo, of which no commit has been synced yet")

// fetchError is a failure to get the chart, and not its values.
type fetchError struct{ error }

func (e fetchError) Unwrap() error { return e.error }

// gatherer gets the inputs of one HelmRelease.
type gatherer struct {
	Policy
	inputs
	hr  *helmRelease
	ref chart.Ref
	// hidden reports whether an object was encrypted in git, or filled from secret variables.
	hidden func(object.ID) bool
	charts *chart.Store
	allows func(object.ID) bool
	// find reads an object for one of its keys, or with "" for all. It gives nil if the object does not exist.
	find func(ctx context.Context, ref kube.Ref, key string) (object.Fields, error)
}

// gather gets the chart and composes the values. Even if it fails, the sources and secrets that it has read are set.
func (g *gatherer) gather(ctx context.Context, since chart.Since) (err error) {
	g.ref, err = g.chartRef(ctx)
	if err == nil {
		g.chart, err = g.charts.Get(ctx, g.ref, since)
	}
	if err != nil {
		return fetchError{err}
	}
	return g.compose(ctx)
}

func (g *gatherer) chartRef(ctx context.Context) (chart.Ref, error) {
	c := g.hr.Spec.Chart
	if c.Invalid != nil {
		return chart.Ref{}, c.Invalid
	}
	ref := chart.Ref{Repository: c.Repository, Name: c.Name, Version: c.Version}
	if c.InGit() {
		ref = chart.Ref{Git: c.Git, GitRef: cmp.Or(c.GitRef, g.DefaultRef), Path: c.Path, SkipDependencies: c.SkipDependencies}
	}
	var err error
	ref.Login, err = g.login(ctx, c.Login)
	return ref, err
}

func (g *gatherer) login(ctx context.Context, secret *spec.Reference) (login chart.Login, err error) {
	if secret == nil {
		return login, nil
	}
	id, data, err := g.read(ctx, kube.Secrets, *secret)
	login = chart.Login{
		Username:     string(bytes.TrimSpace(data["username"])),
		Password:     string(bytes.TrimRight(data["password"], "\r\n")),
		DockerConfig: string(data[".dockerconfigjson"]),
	}
	g.secrets = append(g.secrets, login.Password)
	if err == nil && login.Password+login.DockerConfig == "" {
		err = fmt.Errorf("%s has no password", id)
	}
	if err != nil {
		return login, fmt.Errorf("%s: %w", secret.Field, err)
	}
	return login, nil
}

// missingError says that a source surely does not exist. It is the only error that "optional" excuses.
type missingError struct{ error }

func (g *gatherer) read(
	ctx context.Context, resource kube.Resource, from spec.Reference,
) (object.ID, map[string][]byte, error) {
	ref := resource.At(cmp.Or(from.Namespace, g.hr.id.Namespace), from.Name)
	switch {
	case ref.Name == "" || !kube.IsSegment(ref.Name) || !kube.IsSegment(ref.Namespace):
		return ref.ID(), nil, fmt.Errorf("%s is not a valid name", ref.ID())
	case ref.Namespace != g.hr.id.Namespace && !g.CrossNamespace:
		return ref.ID(), nil, &object.HintedError{
			Err:  fmt.Errorf("%s is in another namespace", ref.ID()),
			Hint: "Move it beside the HelmRelease, or run weir with --helm-allow-cross-namespace.",
		}
	case !g.allows(ref.ID()):
		return ref.ID(), nil, fmt.Errorf("%s is outside the namespaces of --k8s-allow-namespace", ref.ID())
	}
	g.sources = append(g.sources, ref)
	fields, err := g.find(ctx, ref, from.Key)
	if err != nil {
		return ref.ID(), nil, fmt.Errorf("cannot read %s: %w", ref.ID(), err)
	}
	if fields == nil {
		return ref.ID(), nil, missingError{fmt.Errorf("%s does not exist", ref.ID())}
	}
	return ref.ID(), object.DataOf(ref.ID().GroupKind, fields), nil
}
