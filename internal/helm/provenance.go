package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// A chart is applied with weir's rights, so only a spec that came from git is released. The marks on a HelmRelease prove
// nothing, since whoever may edit it can write any of them, managedFields included. The proof is in git, in the ledger,
// or in the records of the release whose chart has the HelmRelease.

var errNotFromGit = &object.HintedError{
	Err: errors.New("this HelmRelease is not from git, and its chart would be applied with weir's rights"),
	Hint: "Commit it to the repo. If everyone who may write HelmReleases may have weir's rights, " +
		"run weir with --helm-allow-outside-git.",
}

var errGitUnread = errors.New("no commit has been synced yet")

// editIgnored goes in the status of a HelmRelease that is released as git has it, and not as the cluster does.
const editIgnored = "Its spec has an edit that is not from git, which is not released."

// provenance says where a live HelmRelease came from. The zero value is one that is not from git.
type provenance struct {
	// fromGit is set if this very object came from git, whatever has happened to either since.
	fromGit bool
	// manifest is what to release. It is nil if that is not known.
	manifest *helmRelease
	// wait says why there is no manifest for now.
	wait error
}

// gitState is as much of engine.Wanted as a provenance depends on. A pass that changes it calls for a reconcile.
type gitState struct {
	digest                 string
	known, listed, applied bool
}

func gitStateOf(w engine.Wanted) gitState {
	state := gitState{known: w.Known, listed: w.Listed, applied: w.Applied()}
	if w.Item != nil {
		state.digest = w.Item.Digest
	}
	return state
}

// convergeFromGit releases the spec that git has, in place of the live one.
func (r *reconciliation) convergeFromGit(ctx context.Context) error {
	p, err := r.provenance(ctx)
	if err != nil {
		return err
	}
	r.memory.fromGit, r.memory.noSpec = p.fromGit, p.manifest == nil
	switch {
	case p.wait != nil && p.fromGit:
		err := r.maintain(ctx)
		return cmp.Or(err, p.wait)
	case p.wait != nil:
		return p.wait
	case p.manifest == nil:
		r.worker.untrack()
		r.controller.sources.follow(ctx, r.worker, nil)
		return errNotFromGit
	case p.manifest.Spec.Name != r.release.Name:
		return &object.HintedError{
			Err:  errors.New("it has been edited, and names another release than git does"),
			Hint: "Undo the edit of releaseName or targetNamespace.",
		}
	}
	r.edited = !sameSpec(r.memory.hr.Spec, p.manifest.Spec)
	r.memory.hr.Spec = p.manifest.Spec
	r.memory.hr.takeAnnotations(p.manifest, object.UpgradeCRDsAnnotation, object.AdoptAnnotation)
	return r.converge(ctx)
}

// finalizeFromGit lets a HelmRelease that is not from git go, and leaves its release installed.
func (r *reconciliation) finalizeFromGit(ctx context.Context) error {
	// A release that has been uninstalled no longer has the proof, so that of an earlier reconcile counts.
	if r.memory.fromGit || !slices.Contains(r.live.Finalizers, finalizer) {
		return r.finalize(ctx)
	}
	p, err := r.provenance(ctx)
	switch {
	case err != nil:
		return err
	case p.fromGit:
		return r.finalize(ctx)
	case errors.Is(p.wait, errGitUnread):
		return p.wait
	}
	r.publish(News{
		Release: r.memory.hr.recorded(),
		Note:    "the release is not uninstalled, since its HelmRelease is not from git",
	})
	return cmp.Or(r.mark(ctx, withoutFinalizer(r.live), nil), errFinalized)
}

// maintain repairs the objects of the deployed revision and follows their health, which takes no spec.
func (r *reconciliation) maintain(ctx context.Context) error {
	if CheckName(r.release.Name) != nil || !r.host.Allows(object.ID{Namespace: r.release.Namespace}) {
		return nil // There can be no such release.
	}
	unlock, err := r.controller.lock(ctx, r.release.Name)
	if err != nil {
		return err
	}
	defer unlock()
	err = r.reread(ctx)
	if err != nil || r.records.Back(0).Labels[ownerLabel] != markOf(r.id) {
		return err
	}
	errInspect := r.inspect(ctx)
	errStatus := r.flush(ctx)
	return cmp.Or(errInspect, errStatus)
}

func (r *reconciliation) provenance(ctx context.Context) (provenance, error) {
	// The state is read under the lock, so that a pass which ends now is not missed.
	r.worker.locked(func() { r.worker.git = gitStateOf(r.host.Wanted(r.id)) })
	if r.controller.config.OutsideGit {
		return provenance{fromGit: true, manifest: r.memory.hr}, nil
	}
	// Real charts nest once or twice. The limit ends a cycle of forged marks.
	const maxNesting = 5
	p, err := r.controller.provenanceOf(ctx, r.live, maxNesting)
	if p.wait != nil && r.host.Wanted(r.id).Item != nil {
		p.wait = r.awaitPass(r.id, p.wait)
	}
	return p, err
}

func (c *Controller) provenanceOf(ctx context.Context, live *kube.Live, nesting int) (provenance, error) {
	hr, _ := parseLive(live) // Its own reconcile reports what is wrong with it.
	wanted := c.host.Wanted(hr.id)
	p := provenanceInGit(wanted, live)
	if p.fromGit || wanted.Item != nil {
		return p, nil
	}
	parent, marked := antecedentOf(live)
	if !marked || nesting == 0 || !c.host.Allows(parent) {
		return p, nil
	}
	brought, err := c.provenanceInChart(ctx, hr, parent, nesting-1)
	if brought.fromGit {
		return brought, nil
	}
	return p, err
}

// provenanceInGit is that of a HelmRelease which the source applies itself.
func provenanceInGit(wanted engine.Wanted, live *kube.Live) provenance {
	hr, _ := parseLive(live)
	p := provenance{fromGit: wanted.Listed && wanted.Entry.UID == string(live.UID)}
	switch {
	case !wanted.Known:
		p.wait = pause{error: errGitUnread, noRequeue: true}
		return p
	case wanted.Item == nil && p.fromGit:
		p.wait = pause{error: errors.New("it has left git, or its file failed to render"), noRequeue: true}
		return p
	case wanted.Item == nil:
		return p
	}
	fields := wanted.Item.Fields("")
	for _, path := range wanted.Item.IgnoreFields {
		engine.PreserveField(fields, path, live.Fields())
	}
	manifest, err := parseFields(hr.id, fields)
	if err == nil && (sameSpec(hr.Spec, manifest.Spec) || p.fromGit && wanted.Applied()) {
		return provenance{fromGit: true, manifest: manifest}
	}
	p.wait = pause{error: errors.New(hr.id.String() + " is not applied as git has it")}
	return p
}

// provenanceInChart looks for a HelmRelease in the release of its parent, which must be from git itself.
func (c *Controller) provenanceInChart(
	ctx context.Context, hr *helmRelease, parent object.ID, nesting int,
) (provenance, error) {
	live, err := c.cluster.Release(sdk.Name{}).Find(ctx, kube.HelmReleases.At(parent.Namespace, parent.Name))
	if live == nil {
		return provenance{}, err
	}
	if p, err := c.provenanceOf(ctx, live, nesting); !p.fromGit {
		return provenance{}, err
	}
	parsed, _ := parseLive(live) // The names are enough.
	release := c.cluster.Release(parsed.recorded())
	if CheckName(release.Name) != nil || !c.host.Allows(object.ID{Namespace: release.Namespace}) {
		return provenance{}, nil //nolint:nilerr // There can be no such release.
	}
	records, err := release.Records(ctx)
	if err != nil {
		return provenance{}, err
	}
	if owner, err := ownerOf(ctx, release, records.Back(0)); !owner.is(parent) {
		return provenance{}, err
	}
	return provenanceInRecords(ctx, hr, release, records)
}

// provenanceInRecords allows for an upgrade that is running or has failed, and may or may not have written the HelmRelease.
func provenanceInRecords(
	ctx context.Context, hr *helmRelease, release *sdk.Release, records sdk.Records,
) (provenance, error) {
	var p provenance
	for _, record := range slices.Backward(records) {
		members, err := release.MembersOf(ctx, record)
		if err != nil {
			return provenance{}, err
		}
		at := slices.IndexFunc(members, func(m sdk.Member) bool { return m.ID() == hr.id })
		if at < 0 {
			continue
		}
		if record.Revision < records.Good().Revision {
			left := pause{error: errors.New("it has left the chart of release " + release.Name.String()), noRequeue: true}
			return provenance{fromGit: true, wait: cmp.Or(p.wait, error(left))}, nil
		}
		manifest, err := parseFields(hr.id, members[at].Fields)
		if err == nil && (sameSpec(hr.Spec, manifest.Spec) || records.Back(0).Deployed()) {
			return provenance{fromGit: true, manifest: manifest}, nil
		}
		wait := errors.New("it is not as the chart of release " + release.Name.String() + " has it")
		p = provenance{fromGit: true, wait: pause{error: wait}}
	}
	return p, nil
}

// antecedentOf gives the HelmRelease that an object's annotation names. Anyone may have written it.
func antecedentOf(live *kube.Live) (id object.ID, marked bool) {
	namespace, name, _ := strings.Cut(live.Annotations[antecedentAnnotation], ":helmrelease/")
	valid := object.CheckName(namespace) == nil && name != "" && kube.IsSegment(name)
	return kube.HelmReleases.At(namespace, name).ID(), valid
}

func parseFields(id object.ID, fields object.Fields) (*helmRelease, error) {
	data, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return parse(id, data)
}

// sameSpec overlooks nulls and empty mappings among the values, which a patch may not have stored.
func sameSpec(a, b spec.Release) bool {
	a.Values, b.Values = WithoutEmpty(a.Values), WithoutEmpty(b.Values)
	return reflect.DeepEqual(a, b)
}
