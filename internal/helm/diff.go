package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Preview is a dry run of a source, to which the changes of its releases are to be added.
type Preview struct {
	Config
	Client *kube.Client
	// Source is the policy of the source.
	Source engine.Config
	Result *engine.Result
	// Secrets are the values of secret variables.
	Secrets redact.Secrets
	// SecretPaths are those of an object as it was last applied.
	SecretPaths func(object.ID) []object.Path
}

// preview is the diff of one HelmRelease. One goroutine works on it, and only reads shared.
type preview struct {
	shared  *Preview
	cluster *sdk.Cluster
	charts  *chart.Store
	id      object.ID
	// item is nil for one that would be pruned.
	item *engine.Item

	release  *sdk.Release
	secrets  redact.Secrets
	changes  []status.Change
	problems []object.Problem
}

// Diff compares what each chart would render with what it last rendered.
func (p *Preview) Diff(ctx context.Context) (changes []status.Change, problems []object.Problem) {
	cluster, charts := sdk.ReadOnly(p.Client, p.Source.Allows), chart.NewStore(p.Charts)
	defer charts.Close()
	var all []*preview
	for _, id := range p.Result.ChangedOfKind(object.HelmRelease) {
		all = append(all, &preview{
			shared: p, cluster: cluster, charts: charts,
			id: id, item: p.Result.Desired.Get(id), secrets: slices.Clone(p.Secrets),
		})
	}
	var group errgroup.Group
	group.SetLimit(p.Workers)
	for _, one := range all {
		group.Go(func() error {
			one.note(one.run(ctx))
			return nil
		})
	}
	_ = group.Wait() // each keeps its own problems
	for _, one := range all {
		changes, problems = append(changes, one.changes...), append(problems, one.problems...)
	}
	return changes, problems
}

func (p *preview) note(err error) {
	if err == nil {
		return
	}
	if p.release != nil {
		p.secrets = append(p.secrets, p.release.Secrets...)
	}
	problem := object.Problem{
		Severity: object.Error, ID: p.id.String(), Message: sdk.Explain(err, p.secrets), Hint: hintFor(err),
	}
	if _, ok := errors.AsType[fetchError](err); ok && problem.Hint == "" {
		problem.Hint = "To leave charts out of the diff, use --helm=false."
	}
	if p.item != nil {
		problem.Origin = p.item.Origin
	}
	p.problems = append(p.problems, problem)
}

func (p *preview) run(ctx context.Context) (err error) {
	defer RecoverLibrary(&err)
	live, err := p.cluster.Release(sdk.Name{}).Find(ctx, kube.HelmReleases.At(p.id.Namespace, p.id.Name))
	if err != nil {
		return err
	}
	var old, hr *helmRelease
	if live != nil {
		old, _ = parseLive(live) // the names are enough
	}
	if p.item != nil {
		hr, err = parse(p.id, p.item.JSON)
		p.secrets = append(p.secrets, show.ValuesAt(p.item.Fields(""), p.item.SecretPaths)...)
		if err == nil {
			err = hr.check()
		}
	}
	if err == nil && old != nil && (hr == nil || old.recorded() != hr.Spec.Name) {
		err = p.uninstall(ctx, old, live)
	}
	if err != nil || hr == nil {
		return err
	}
	return p.upgrade(ctx, hr, old, live)
}

// uninstall shows what would go once any hold is lifted.
func (p *preview) uninstall(ctx context.Context, old *helmRelease, live *kube.Live) error {
	p.release = p.cluster.Release(old.recorded())
	given, _ := old.answer() // An invalid value counts as unset, so that a typo never confirms an uninstall.
	f, err := decideUninstall(ctx, p.release, p.id, cmp.Or(given, Confirmed), p.naming(p.release.Name))
	if err != nil {
		return err
	}
	before, err := p.stored(ctx, f.last, old, live)
	p.compare(before, nil)
	return err
}

// naming finds the HelmReleases in git that stand for a release.
func (p *preview) naming(release sdk.Name) (ids []object.ID) {
	for _, item := range p.shared.Result.Desired.Items {
		if item.ID.GroupKind != object.HelmRelease {
			continue
		}
		if hr, _ := parse(item.ID, item.JSON); hr.Spec.Name == release { // the names are enough
			ids = append(ids, item.ID)
		}
	}
	return ids
}

func (p *preview) upgrade(ctx context.Context, hr, old *helmRelease, live *kube.Live) error {
	p.release = p.cluster.Release(hr.Spec.Name)
	g := p.gatherer(hr)
	err := g.gather(ctx, chart.Since{})
	p.secrets = append(p.secrets, g.secrets...)
	if err != nil {
		return err
	}
	records, err := p.release.Records(ctx)
	if err != nil {
		return err
	}
	options := hr.Spec.Deploy
	if last := records.Back(0); last.Deployed() {
		if current, err := madeFrom(ctx, p.release, last, g.inputs, options.ReuseValues); current || err != nil {
			return err
		}
	}
	before, err := p.stored(ctx, records.Good(), old, live, g.public...)
	if err != nil {
		return err
	}
	options.DryRun, options.Replacing = true, old != nil && old.recorded() != hr.Spec.Name
	admission := p.admission(hr, records)
	options.Admit = admission.admit
	manifest, err := p.release.Deploy(ctx, g.chart, g.values, records, options)
	if err != nil {
		return err
	}
	after, err := p.release.Locate(ctx, manifest)
	if err == nil && !hr.Spec.SkipCRDs {
		err = p.compareCRDs(ctx, g.inputs, admission.crdOptions(hr.upgradesCRDs()))
	}
	p.compare(before, after)
	return err
}

func (p *preview) gatherer(hr *helmRelease) *gatherer {
	return &gatherer{
		Policy: p.shared.Policy, hr: hr, charts: p.charts, allows: p.shared.Source.Allows, find: p.find, hidden: p.hidden,
	}
}

// admission assumes that the source's other releases give up whatever this one wants, since each is rendered on its
// own.
func (p *preview) admission(hr *helmRelease, records sdk.Records) admission {
	source := p.shared.Source
	return admission{
		release: p.release, source: source.Owner, aliases: source.Aliases, adopt: source.Adopt || hr.adopts(),
		installed: records.Good().Revision > 0,
		left:      func(id object.ID) bool { return p.shared.Result.Desired.Get(id) == nil },
		dropped: func(_ context.Context, _ kube.Ref, live *kube.Live) (bool, error) {
			return live.Labels[sourceMark] == source.Owner.Label(), nil
		},
	}
}

// find returns a ConfigMap or a Secret as git has it, or else as the cluster does.
func (p *preview) find(ctx context.Context, ref kube.Ref, key string) (object.Fields, error) {
	item := p.shared.Result.Desired.Get(ref.ID())
	if item == nil {
		return p.findLive(ctx, ref, key)
	}
	return item.Fields(ref.Namespace), nil
}

func (p *preview) findLive(ctx context.Context, ref kube.Ref, _ string) (object.Fields, error) {
	live, err := p.release.Find(ctx, ref)
	return fieldsOf(live), err
}

func (p *preview) hidden(id object.ID) bool {
	item := p.shared.Result.Desired.Get(id)
	return item != nil && len(item.SecretPaths) > 0 || len(p.shared.SecretPaths(id)) > 0
}

// stored gives the objects of a revision. Any of its values that is not known to be public may have come from a Secret.
func (p *preview) stored(
	ctx context.Context, record sdk.Record, old *helmRelease, live *kube.Live, public ...string,
) ([]sdk.Member, error) {
	if record.Revision == 0 {
		return nil, nil
	}
	stored, err := p.release.Read(ctx, record)
	if err != nil {
		return nil, err
	}
	if old != nil {
		p.secrets = append(p.secrets, show.ValuesAt(live.Fields(), p.shared.SecretPaths(p.id))...)
		public = append(public, p.publicValues(ctx, old)...)
	}
	p.secrets = append(p.secrets,
		slices.DeleteFunc(leaves(stored.Config), func(value string) bool { return slices.Contains(public, value) })...)
	return p.release.Locate(ctx, stored.Manifest)
}

// publicValues are those that a live HelmRelease has in itself and in ConfigMaps.
func (p *preview) publicValues(ctx context.Context, old *helmRelease) []string {
	g := p.gatherer(old)
	g.find = p.findLive
	for _, source := range old.Spec.ValuesFrom {
		if source.Kind == spec.FromConfigMap {
			_ = g.merge(ctx, source) // what cannot be read stays masked
		}
	}
	return append(g.public, leaves(old.Spec.Values)...)
}

func (p *preview) compareCRDs(ctx context.Context, in inputs, options sdk.CRDOptions) error {
	crds, err := p.release.CRDs(ctx, in.chart, in.values)
	for _, crd := range crds {
		live, lacking, err := p.release.Lacks(ctx, crd, options)
		switch {
		case err != nil:
			return err
		case lacking && live == nil:
			p.add(nil, &crd)
		case lacking:
			writer := kube.Writer{Client: p.shared.Client, Manager: sdk.Manager, DryRun: true}
			trial, err := writer.Apply(ctx, crd.Ref, crd.Fields, "")
			if err != nil {
				return err
			}
			p.add(&sdk.Member{Ref: crd.Ref, Fields: engine.Content(live)},
				&sdk.Member{Ref: crd.Ref, Fields: engine.Content(trial.Live), Template: crd.Template})
		}
	}
	return err
}

func (p *preview) compare(before, after []sdk.Member) {
	old := map[object.ID]*sdk.Member{}
	for _, m := range before {
		old[m.ID()] = &m
	}
	for _, m := range after {
		p.add(old[m.ID()], &m)
		delete(old, m.ID())
	}
	for _, m := range before {
		if old[m.ID()] != nil && !m.Stays() && p.shared.Result.Desired.Get(m.ID()) == nil {
			p.add(&m, nil)
		}
	}
}

func (p *preview) add(before, after *sdk.Member) {
	m := cmp.Or(after, before)
	change := status.Change{
		ID:     m.ID().String(),
		Action: status.Configured,
		Detail: "from " + m.Template + " of " + p.id.String(),
	}
	side := func(label string, m *sdk.Member, ifAbsent status.Action) show.Side {
		if m == nil {
			change.Action = ifAbsent
			return show.Side{}
		}
		return show.Side{Label: label + change.ID, Fields: m.Fields}
	}
	old, next := side("release/", before, status.Created), side("chart/", after, status.Deleted)
	change.Diff = show.Diff(old, next, show.Hidden{Values: p.secrets})
	if change.Diff == "" {
		return
	}
	if p.item != nil {
		change.Origin = p.item.Origin
	}
	p.changes = append(p.changes, change)
}
