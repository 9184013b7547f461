package review

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/render"
)

// release is the part of an app that has a chart.
type release struct {
	draft   *helm.Draft
	outline chart.Outline
	digest  string
	// unknown are the app's problems from before it was rendered.
	unknown []object.Problem
	// renderedAs is the key of the app's result, or empty while it has none.
	renderedAs string
	// shared has the Item.shared of each object.
	shared map[*object.Object]string
}

// sharing gives the Item.shared of an object. It may be called on nil, for an app that is no release.
func (r *release) sharing(o *object.Object) string {
	if r == nil {
		return ""
	}
	return r.shared[o]
}

// SetDraft makes an app a release, which is rendered once that is known to be needed. The error is that of the draft.
func (s *Session) SetDraft(ctx context.Context, a *App, draft *helm.Draft, err error) {
	s.warm.Do(sdk.WarmUp)
	a.Secrets, a.DefaultNamespace = draft.Secrets, draft.Name.Namespace
	a.Inherit()
	var outline chart.Outline
	if err == nil {
		outline, err = s.Charts.Outline(ctx, draft.Chart)
	}
	if err != nil {
		a.Fail(err)
		if _, unbuilt := errors.AsType[*chart.BuildError](err); unbuilt {
			a.Result.Unseen = rand.Text() // No object of the diff would show a change to its templates.
		}
		return
	}
	values, _ := json.Marshal(draft.Values) // They were read from JSON or YAML.
	outline.MakesApps = outline.MakesApps || chart.MentionsApps(values)
	for _, what := range draft.Unknown {
		a.Omit(what)
	}
	if object.HasNotShown(a.Definition.Notes) || len(draft.Unknown) == 0 && object.HasPlaceholder(string(values)) {
		a.Omit("what its chart makes of the values that are not known")
	}
	a.release = &release{draft: draft, outline: outline, digest: draft.Digest(), unknown: slices.Clip(a.Result.Problems)}
}

// RenderAppMakers renders the releases that may define more apps, and reports whether there was any to render.
func (s *Session) RenderAppMakers(ctx context.Context, t *Tree) bool {
	return s.renderAll(ctx, t, func(a *App) bool { return a.release.outline.MakesApps && a.release.renderedAs == "" })
}

// renderReleases renders those that may differ between the sides, and those whose CRDs their templates ask about.
// Any other would give the same objects on both.
func (r *Review) renderReleases(ctx context.Context) {
	// A chart whose CRDs depend on their own absence would never settle.
	const mostRounds = 5
	for range mostRounds {
		r.wantChanged()
		r.wantDefiners(r.askedGroups())
		rendered := false
		for _, definers := range []bool{true, false} {
			for _, t := range r.sides() {
				wanted := func(a *App) bool { return r.wanted[a.Name] && definers == (len(a.release.outline.Defines) > 0) }
				rendered = r.session.renderAll(ctx, t, wanted) || rendered
			}
		}
		if !rendered {
			return
		}
	}
}

// wantChanged compares what each release is made from.
func (r *Review) wantChanged() {
	keys := [2]map[string]string{{}, {}}
	for i, t := range r.sides() {
		served := r.session.served(t)
		for _, a := range t.releases() {
			keys[i][a.Name] = a.Cluster + a.release.key(served)
			r.wanted[a.Name] = r.wanted[a.Name] || a.release.renderedAs != ""
		}
	}
	for name := range r.wanted {
		r.wanted[name] = r.wanted[name] || keys[0][name] != keys[1][name]
	}
}

func (r *Review) askedGroups() (groups []string) {
	for _, t := range r.sides() {
		for _, a := range t.releases() {
			if r.wanted[a.Name] {
				groups = append(groups, a.release.outline.Asks...)
			}
		}
	}
	return slices.DeleteFunc(groups, func(group string) bool { return object.GroupKind{Group: group}.BuiltIn() })
}

// wantDefiners wants the releases that may have the CRDs of some API groups.
func (r *Review) wantDefiners(groups []string) {
	defines := func(group string) bool {
		return len(groups) > 0 && group == chart.AnyGroup || slices.Contains(groups, group)
	}
	for _, t := range r.sides() {
		for _, a := range t.releases() {
			r.wanted[a.Name] = r.wanted[a.Name] || slices.ContainsFunc(a.release.outline.Defines, defines)
		}
	}
}

func (t *Tree) releases() []*App {
	return slices.DeleteFunc(slices.Clone(t.Apps), func(a *App) bool { return a.release == nil })
}

// served lists the APIs that a cluster with this tree has besides the built-in ones: those that it defines, and those
// that its files use, since they could not be applied otherwise.
func (s *Session) served(t *Tree) []string {
	served := slices.Clone(s.APIs)
	add := func(kind object.GroupKind, version string) {
		served = append(served, kind.APIVersion(version), kind.APIVersion(version)+"/"+kind.Kind)
	}
	for _, crd := range slices.Concat(t.Assumed(), t.definitions()) {
		for _, version := range s.servedVersions(crd) {
			add(crd.Defines.GroupKind, version)
		}
	}
	for _, a := range t.Apps {
		for _, o := range a.Result.Objects {
			if a.release == nil && !o.ID.BuiltIn() {
				add(o.ID.GroupKind, o.Version)
			}
		}
	}
	slices.Sort(served)
	return slices.Compact(served)
}

// servedVersions reads each CRD once, since some are large.
func (s *Session) servedVersions(crd *object.Object) []string {
	if known, found := s.versions[crd.Digest]; found {
		return known
	}
	var parsed struct {
		Spec struct {
			Versions []struct {
				Name   string
				Served bool
			}
		}
	}
	_ = json.Unmarshal(crd.JSON, &parsed) // One that is malformed serves nothing.
	s.versions[crd.Digest] = nil
	for _, version := range parsed.Spec.Versions {
		if version.Served {
			s.versions[crd.Digest] = append(s.versions[crd.Digest], version.Name)
		}
	}
	return s.versions[crd.Digest]
}

// key is equal for as long as the release would render the same.
func (r *release) key(served []string) string {
	key := r.digest
	for _, api := range served {
		if group, _, _ := strings.Cut(api, "/"); slices.Contains(r.outline.Asks, group) {
			key += " " + api
		}
	}
	return key
}

// renderAll brings the wanted releases of a tree up to date, and reports whether any was not.
func (s *Session) renderAll(ctx context.Context, t *Tree, wanted func(*App) bool) (rendered bool) {
	apps := slices.DeleteFunc(t.releases(), func(a *App) bool { return !wanted(a) })
	if len(apps) == 0 {
		return false
	}
	served := s.served(t)
	server := sdk.Server{Version: fmt.Sprintf("v%s.0", s.Version), APIs: slices.Concat(s.builtIn(), served), Exact: true}
	var workers errgroup.Group
	workers.SetLimit(worker.Parallelism())
	for _, a := range apps {
		key := a.release.key(served)
		if key == a.release.renderedAs {
			continue
		}
		a.release.renderedAs, rendered = key, true
		workers.Go(func() error {
			out, err := s.templates.get(key, func() (*output, error) { return template(ctx, a.release.draft, server) })
			a.setOutput(out, err)
			return nil
		})
	}
	_ = workers.Wait() // A failure is part of its app.
	return rendered
}

// output is what a chart renders. Both sides share it, so that random values do not differ between them.
type output struct {
	objects []*object.Object
	shared  map[*object.Object]string
	unknown []string
	looksUp bool
}

func template(ctx context.Context, draft *helm.Draft, server sdk.Server) (*output, error) {
	made, err := sdk.Template(ctx, draft.Chart, draft.Name, draft.Values, draft.Options, server)
	out := &output{shared: map[*object.Object]string{}, looksUp: len(made.Lookups) > 0}
	if out.looksUp {
		out.unknown = append(out.unknown,
			"what its templates make of a lookup in the cluster, of "+strings.Join(made.Lookups, ", "))
	}
	if made.Unvalidated && !draft.Options.Rendering.SkipSchema {
		out.unknown = append(out.unknown,
			"whether its values fit the chart's schema, which refers to a file or URL outside the chart")
	}
	if draft.SkipCRDs {
		made.CRDs = nil
	}
	if draft.Options.DisableHooks {
		made.Hooks = nil
	}
	notRun := func(m sdk.Member) bool { return draft.Tests == nil || !draft.Tests.Includes(m.Name) }
	made.Tests = slices.DeleteFunc(made.Tests, notRun)

	for _, m := range made.CRDs {
		for key, value := range draft.CRDLabels {
			m.Fields.Set(value, "metadata", "labels", key)
		}
		err = cmp.Or(err, out.add(m, "crds"))
	}
	for _, m := range made.Members {
		err = cmp.Or(err, out.add(m, ""))
	}
	for _, m := range slices.Concat(made.Hooks, made.Tests) {
		err = cmp.Or(err, out.add(m, "hook "+m.Fields.Text("metadata", "annotations", "helm.sh/hook")))
	}
	return out, err
}

func (out *output) add(m sdk.Member, shared string) error {
	o, err := object.FluxV2.New(m.Fields, object.Origin{})
	if err != nil {
		return fmt.Errorf("%s: %w", m.Template, err)
	}
	// The warnings are about annotations that Helm obeys, or that have no meaning in a chart.
	o.Notes = slices.DeleteFunc(o.Notes, func(p object.Problem) bool { return p.Severity != object.Error })
	o.Unit = m.Template
	o.ID.Name = cmp.Or(o.ID.Name, m.Fields.Text("metadata", "generateName"))
	out.objects = append(out.objects, o)
	out.shared[o] = shared
	return nil
}

// setOutput makes a chart's output the app's result.
func (a *App) setOutput(out *output, err error) {
	a.Result = render.Result{Problems: a.release.unknown}
	for _, what := range out.unknown {
		a.Omit(what)
	}
	if err != nil {
		err = errors.New(sdk.Explain(err, a.Secrets))
		// No values would mend a template's syntax. Only Helm's words tell such an error from the others.
		badSyntax := strings.HasPrefix(err.Error(), "parse error at")
		if (len(a.release.unknown) > 0 || out.looksUp) && !badSyntax {
			err = object.MarkNotShown(err) // It may well render with what the cluster has.
		}
		a.Fail(err)
		a.Result.Unseen = a.release.renderedAs
		return
	}
	a.release.shared = map[*object.Object]string{}
	for _, made := range out.objects {
		o := *made
		o.Origin, o.Notes = a.Definition.Origin, slices.Clone(o.Notes)
		for i := range o.Notes {
			o.Notes[i].Origin = o.Origin
		}
		a.Result.Objects = append(a.Result.Objects, &o)
		a.release.shared[&o] = out.shared[made]
	}
}
