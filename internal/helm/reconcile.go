package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
)

// reconciliation is one look at a HelmRelease, and all that follows from it.
type reconciliation struct {
	worker *worker
	// These four are the worker's.
	controller *Controller
	host       *Host
	id         object.ID
	memory     *memory

	triggers triggers
	began    time.Time
	fresh    chart.Since
	wasFull  bool

	live *kube.Live
	// stored is the status as the reconcile found it.
	stored, status releaseStatus
	release        *sdk.Release
	records        sdk.Records
	inputs         inputs
	// secrets are the values to mask: those that the worker knows, and those that this reconcile comes across.
	secrets redact.Secrets
	// edited is set if the live spec is not the one from git, which is released in its place.
	edited bool
	// owns is set once the release is known not to be another HelmRelease's.
	owns bool
	// adopting is set if the release is Flux's, and is to be taken over. That takes an upgrade, to remove Flux's marks.
	adopting bool
}

// pause is a reason to do nothing yet that is no fault of the release, and is not written to its status.
type pause struct {
	error
	// told is set if nothing else would tell of it, and doomed if it waits for something that has failed.
	told, doomed bool
	// called is set if a call will come when it is over.
	called bool
}

func (p pause) Unwrap() error { return p.error }

func (r *reconciliation) ref() kube.Ref {
	return kube.HelmReleases.At(r.id.Namespace, r.id.Name)
}

// RecoverLibrary turns a panic into an error. It leaves out the cause, which may quote a value.
func RecoverLibrary(err *error) {
	if recover() != nil {
		*err = errors.New("the Helm library crashed on this release")
	}
}

func (r *reconciliation) runOnce(ctx context.Context) {
	var err error
	defer func() {
		if ctx.Err() == nil {
			r.conclude(err)
		}
	}()
	defer RecoverLibrary(&err)
	r.wasFull = r.needsFullRead(ctx)
	switch {
	case r.wasFull:
		r.memory.due, r.memory.look = time.Time{}, time.Time{}
		r.worker.locked(func() { r.worker.awaitsPass = false })
		err = r.reconcile(ctx)
	case r.triggers&checkObjects != 0 && r.forbidden() == nil:
		r.status = r.memory.hr.Status
		r.noteHealth(ctx)
		err = r.flush(ctx)
	case r.triggers&checkObjects != 0:
		r.memory.look = time.Time{}
	}
}

// needsFullRead reports whether the calls, or what they lead to, need the HelmRelease and its records to be read.
func (r *reconciliation) needsFullRead(ctx context.Context) bool {
	switch {
	case r.memory.hr == nil, r.triggers&checkAll != 0, r.triggers&checkObjects != 0 && r.worker.edited():
		return true
	case r.triggers&retry != 0 &&
		(!r.memory.due.IsZero() ||
			r.memory.hr.Spec.Reads(spec.FromURL)):
		return true
	case r.triggers&checkChart == 0, r.memory.withheld:
		return false
	case r.memory.chartDigest == "":
		return r.triggers&pollGit == 0 // a failure has its own backoff
	}
	var now chart.Chart
	var err error
	r.controller.withoutSlot(func() { now, err = r.controller.charts.Get(ctx, r.memory.chartRef, r.fresh) })
	readsFiles := now.Revision != r.memory.chartRevision &&
		r.memory.hr.Spec.Reads(spec.FromChartFile)
	return err != nil || now.Digest != r.memory.chartDigest || readsFiles
}

func (r *reconciliation) forbidden() error {
	if err := r.controller.operators.covering(r.id.Namespace); err != nil {
		return pause{error: err}
	}
	var seen summary
	r.worker.locked(func() { seen = r.worker.seen })
	if seen.ignored && !seen.deleting {
		return pause{error: errors.New("it has the annotation " + object.IgnoreAnnotation), called: true}
	}
	why := cmp.Or(r.host.Guard.Forbids(r.id),
		r.host.Guard.Forbids(object.ID{GroupKind: object.Secret, Namespace: seen.release.Namespace}))
	if why != "" {
		return pause{error: errors.New(why)}
	}
	return nil
}

func (r *reconciliation) reconcile(ctx context.Context) (err error) {
	if err := r.forbidden(); err != nil {
		return err
	}
	live, err := r.host.Client.Get(ctx, r.ref())
	if apierrors.IsNotFound(err) || err == nil && (string(live.UID) != r.worker.uid || !r.controller.runs(live)) {
		return nil // the watch will end the worker
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	r.memory.hr, err = parseLive(live)
	defer func() { r.memory.hr.Spec.Values = nil }()
	r.secrets = append(r.secrets, r.specSecrets(live)...)
	r.stored = r.memory.hr.Status
	r.live, r.status, r.release = live, r.memory.hr.Status, r.open(ctx, r.memory.hr.Spec.Name)
	if live.DeletionTimestamp != nil {
		err = r.finalizeFromGit(ctx)
	} else if err == nil {
		err = r.convergeFromGit(ctx)
	}
	return r.report(ctx, err)
}

// specSecrets are the HelmRelease's own values that were encrypted in git, or filled from secret variables.
func (r *reconciliation) specSecrets(live *kube.Live) redact.Secrets {
	secrets := show.ValuesAt(live.Fields(), r.host.SecretPaths(r.id))
	if item := r.host.Wanted(r.id).Item; item != nil && len(item.SecretPaths) > 0 {
		secrets = append(secrets, show.ValuesAt(item.Fields(""), item.SecretPaths)...)
	}
	return secrets
}

func (r *reconciliation) open(ctx context.Context, name sdk.Name) *sdk.Release {
	release := r.controller.cluster.Release(name)
	release.Labels = map[string]string{sourceMark: r.host.Owner.Label()}
	release.Annotations = map[string]string{antecedentAnnotation: r.id.String()}
	release.WithoutSlot, release.Since, release.Overtaken = r.controller.withoutSlot, r.began, r.deleting
	release.Wanted = func(id object.ID) bool {
		return r.host.Wanted(id).Item != nil || name != r.release.Name && r.release.CanTake(ctx, id)
	}
	release.Awaited = func(id object.ID, live *kube.Live) bool {
		hold, err := r.holdOf(ctx, id, live)
		return hold.Reason != "" || err != nil
	}
	release.Going = fromRelease(func(id object.ID) bool { return r.controller.summaryOf(id).deleting })
	release.Waiting = func(what string) {
		r.waiting(ctx, strings.TrimSpace(slices.Concat(r.secrets, release.Secrets).From(what)))
	}
	return release
}

// report writes the outcome to the status. What Helm's actions came to is there already.
func (r *reconciliation) report(ctx context.Context, err error) error {
	if _, paused := errors.AsType[pause](err); paused || ctx.Err() != nil || errors.Is(err, errFinalized) {
		return err
	}
	if err != nil {
		r.memory.failures, r.memory.attempt = r.memory.failures+1, (attempt{})
		if r.memory.removal.err == nil || r.memory.due.IsZero() {
			r.memory.due = pace.Earliest(r.memory.due, time.Now().Add(pace.Backoff(r.memory.failures)))
		}
		p := failed
		if _, ok := errors.AsType[fetchError](err); ok {
			p = fetchFailed
		}
		r.status.fail(p, r.release.Name, r.explain(err))
	} else {
		r.memory.failures = 0
	}
	r.status.ObservedGeneration = r.live.Generation
	if r.owns {
		r.status.ReleaseName, r.status.ReleaseStatus = r.release.Name.Name, string(r.records.Back(0).Status)
	}
	return r.flush(ctx)
}

// explain is the only way by which an error's text leaves a reconcile.
func (r *reconciliation) explain(err error, moreSecrets ...string) string {
	return Explain(err, slices.Concat(r.secrets, moreSecrets, r.release.Secrets, r.specSecrets(r.live)))
}

// Explain gives the text of a release's error with its hint, less the secrets.
func Explain(err error, secrets redact.Secrets) string {
	if _, plain := errors.AsType[unquotingError](err); plain {
		secrets = nil
	}
	return strings.TrimSpace(sdk.Explain(err, secrets) + "\n" + hintFor(err))
}

func hintFor(err error) string {
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		return hinted.Hint
	}
	text := err.Error()
	if strings.Contains(text, "duplicate entries for key") || strings.Contains(text, "field not declared in schema") {
		return "Fix the chart or its values. To apply it as it is, set disableOpenAPIValidation: true."
	}
	return kube.Hint(err)
}

// flush writes the status if it has changed.
func (r *reconciliation) flush(ctx context.Context) error {
	before := r.memory.hr.Status
	if !r.status.stamp(before) {
		if r.live != nil {
			r.show(r.live)
		}
		return nil
	}
	written, err := r.controller.writer().MergeStatus(ctx, r.ref(), object.Fields{"status": r.status},
		types.UID(r.worker.uid))
	if apierrors.IsNotFound(err) && !kube.PathNotServed(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("its status cannot be written: %s", kube.Explain(err, nil, false))
	}
	r.memory.hr.Status = r.status
	r.show(written.Live)
	if r.live != nil && written.Generation == r.live.Generation {
		r.live = written.Live
	}
	if was, is := before.get(isReleased), r.status.get(isReleased); is.Status == no && is.Message != was.Message {
		r.publish(News{Failure: health.ReleaseCause(is.Message)})
	}
	return nil
}

// begin tells of a phase before it runs. A status that cannot be written does not stop it, and is tried again at the end.
func (r *reconciliation) begin(ctx context.Context, p phase) {
	r.status.enter(p, r.release.Name, "")
	r.status.ReleaseName = r.release.Name.Name
	r.doing(strings.ToLower(strings.Replace(string(p), "Back", " back", 1)))
	_ = r.flush(ctx)
}

// waiting tells what the phase that runs is waiting for.
func (r *reconciliation) waiting(ctx context.Context, what string) {
	r.worker.locked(func() {
		step, _, _ := strings.Cut(r.worker.view.step, ": ")
		r.worker.view.step = step + ": " + what
	})
	if r.status.Phase.running() {
		r.status.enter(r.status.Phase, r.release.Name, what)
		_ = r.flush(ctx) // the end of the reconcile reports a failure
	}
}

func (r *reconciliation) deleting(bool) (deleting bool) {
	r.worker.locked(func() { deleting = r.worker.seen.deleting })
	return deleting
}

func (r *reconciliation) doing(step string) { r.worker.locked(func() { r.worker.view.step = step }) }

// conclude keeps what stopped the reconcile from reaching the status.
func (r *reconciliation) conclude(err error) {
	wait, paused := errors.AsType[pause](err)
	switch {
	case errors.Is(err, errFinalized):
		err = nil
	case paused && wait.called:
	case paused:
		r.memory.due, r.memory.look = time.Now().Add(2*time.Second), time.Time{}
	case err != nil:
		r.memory.failures++
		r.memory.due, r.memory.look = time.Now().Add(pace.Backoff(r.memory.failures)), time.Time{}
	case !r.wasFull && (!r.memory.due.IsZero() || r.paused()):
		return // the last full reconcile has the word
	}
	var old error
	r.worker.locked(func() { old, r.worker.view.trouble = r.worker.view.trouble, err })
	switch {
	case err == nil || old != nil && old.Error() == err.Error():
	case !paused:
		r.publish(News{Failure: err.Error()})
	case wait.told:
		r.publish(News{Note: "waiting: " + err.Error()})
	}
}

func (r *reconciliation) paused() (paused bool) {
	r.worker.locked(func() { _, paused = errors.AsType[pause](r.worker.view.trouble) })
	return paused
}
