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

	"github.com/weir-gitops/weir/internal/chart"
	"github.com/weir-gitops/weir/internal/health"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
)

// turn is one look at a HelmRelease, and all that follows from it.
type turn struct {
	*follower
	calls    calls
	began    time.Time
	fresh    chart.Since
	wasWhole bool

	live *kube.Live
	// stored is the status as the turn found it.
	stored, status releaseStatus
	release        *sdk.Release
	records        sdk.Records
	inputs         inputs
	// secrets are the values to mask: those that the follower knows, and those that this turn comes across.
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

func (t *turn) ref() kube.Ref { return kube.HelmReleases.At(t.id.Namespace, t.id.Name) }

func (t *turn) take(ctx context.Context) {
	var err error
	defer func() {
		if recover() != nil { // its cause may quote a value
			err = errors.New("the Helm library crashed on this release")
		}
		if ctx.Err() == nil {
			t.conclude(err)
		}
	}()
	t.wasWhole = t.whole(ctx)
	if t.wasWhole {
		t.due, t.look = time.Time{}, time.Time{}
		t.with(func() { t.awaitsPass = false })
		err = t.reconcile(ctx)
	} else if t.calls&checkObjects != 0 && t.forbidden() == nil {
		t.status = t.hr.Status
		t.noteHealth(ctx)
		err = t.flush(ctx)
	} else if t.calls&checkObjects != 0 {
		t.look = time.Time{}
	}
}

// whole reports whether the calls, or what they lead to, need the HelmRelease and its records to be read.
func (t *turn) whole(ctx context.Context) bool {
	switch {
	case t.hr == nil, t.calls&checkAll != 0, t.calls&checkObjects != 0 && t.roster.edited(t.members.store):
		return true
	case t.calls&retry != 0 && (!t.due.IsZero() || slices.ContainsFunc(t.hr.Spec.ValuesFrom, func(s valuesSource) bool { return s.External != nil })):
		return true
	case t.calls&checkChart == 0, t.withheld:
		return false
	case t.chartDigest == "":
		return t.calls&pollGit == 0 // a failure has its own backoff
	}
	var now chart.Chart
	var err error
	t.idle(func() { now, err = t.charts.Get(ctx, t.chartRef, t.fresh) })
	readsFiles := now.Revision != t.chartRevision && slices.ContainsFunc(t.hr.Spec.ValuesFrom, func(s valuesSource) bool { return s.ChartFile != nil })
	return err != nil || now.Digest != t.chartDigest || readsFiles
}

func (t *turn) forbidden() error {
	if err := t.operators.covering(t.id.Namespace); err != nil {
		return pause{error: err}
	}
	var seen summary
	t.with(func() { seen = t.seen })
	if seen.ignored && !seen.deleting {
		return pause{error: errors.New("it has the annotation " + object.IgnoreAnnotation), called: true}
	}
	if why := cmp.Or(t.host.Guard.Forbids(t.id), t.host.Guard.Forbids(object.ID{GroupKind: object.Secret, Namespace: seen.release.Namespace})); why != "" {
		return pause{error: errors.New(why)}
	}
	return nil
}

func (t *turn) reconcile(ctx context.Context) (err error) {
	if err := t.forbidden(); err != nil {
		return err
	}
	live, err := t.host.Client.Get(ctx, t.ref())
	if apierrors.IsNotFound(err) || err == nil && (string(live.UID) != t.uid || !t.runs(live)) {
		return nil // the watch will end the follower
	} else if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	t.hr, err = parseLive(live)
	defer func() { t.hr.Spec.Values = nil }()
	t.secrets = append(t.secrets, t.specSecrets(live)...)
	t.stored = t.hr.Status
	t.live, t.status, t.release = live, t.hr.Status, t.open(ctx, t.hr.release())
	if live.DeletionTimestamp != nil {
		err = t.finalizeFromGit(ctx)
	} else if err == nil {
		err = t.convergeFromGit(ctx)
	}
	return t.report(ctx, err)
}

// specSecrets are the HelmRelease's own values that were encrypted in git, or filled from secret variables.
func (t *turn) specSecrets(live *kube.Live) redact.Secrets {
	secrets := secretValues(live.Fields(), t.host.SecretPaths(t.id))
	if item := t.host.Wanted(t.id).Item; item != nil && len(item.SecretPaths) > 0 {
		secrets = append(secrets, secretValues(item.Fields(""), item.SecretPaths)...)
	}
	return secrets
}

func (t *turn) open(ctx context.Context, name sdk.Name) *sdk.Release {
	release := t.cluster.Release(name)
	release.Labels, release.Annotations = map[string]string{sourceMark: t.host.Owner.Label()}, map[string]string{antecedentAnnotation: t.id.String()}
	release.Idle, release.Since, release.Overtaken = t.idle, t.began, t.deleting
	release.Wanted = func(id object.ID) bool {
		return t.host.Wanted(id).Item != nil || name != t.release.Name && t.movesOnRename(ctx, id)
	}
	release.Awaited = func(id object.ID, live *kube.Live) bool {
		hold, err := t.holdOf(ctx, id, live)
		return hold.Reason != "" || err != nil
	}
	release.Going = fromRelease(func(id object.ID) bool { return t.summaryOf(id).deleting })
	release.Waiting = func(what string) {
		t.waiting(ctx, strings.TrimSpace(slices.Concat(t.secrets, release.Secrets).From(what)))
	}
	return release
}

// report writes the outcome to the status. What Helm's actions came to is there already.
func (t *turn) report(ctx context.Context, err error) error {
	if _, paused := errors.AsType[pause](err); paused || ctx.Err() != nil || errors.Is(err, errFinalized) {
		return err
	}
	if err != nil {
		t.failures, t.attempt = t.failures+1, (attempt{})
		if t.removal.err == nil || t.due.IsZero() {
			t.due = pace.Earliest(t.due, time.Now().Add(pace.Backoff(t.failures)))
		}
		p := failed
		if _, ok := errors.AsType[fetchError](err); ok {
			p = fetchFailed
		}
		t.status.fail(p, t.release.Name, t.explain(err))
	} else {
		t.failures = 0
	}
	t.status.ObservedGeneration = t.live.Generation
	if t.owns {
		t.status.ReleaseName, t.status.ReleaseStatus = t.release.Name.Name, string(t.records.Back(0).Status)
	}
	return t.flush(ctx)
}

// explain is the only way by which an error's text leaves a turn.
func (t *turn) explain(err error, moreSecrets ...string) string {
	secrets := slices.Concat(t.secrets, moreSecrets, t.release.Secrets, t.specSecrets(t.live))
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
func (t *turn) flush(ctx context.Context) error {
	before := t.hr.Status
	if !t.status.stamp(before) {
		if t.live != nil {
			t.show(t.live)
		}
		return nil
	}
	written, err := t.writer().MergeStatus(ctx, t.ref(), object.Fields{"status": t.status}, types.UID(t.uid))
	if apierrors.IsNotFound(err) && !kube.PathNotServed(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("its status cannot be written: %s", kube.Explain(err, nil, false))
	}
	t.hr.Status = t.status
	t.show(written.Live)
	if t.live != nil && written.Generation == t.live.Generation {
		t.live = written.Live
	}
	if was, is := before.get(isReleased), t.status.get(isReleased); is.Status == no && is.Message != was.Message {
		t.tell(News{Failure: health.ReleaseCause(is.Message)})
	}
	return nil
}

// begin tells of a phase before it runs. A status that cannot be written does not stop it, and is tried again at the end.
func (t *turn) begin(ctx context.Context, p phase) {
	t.status.enter(p, t.release.Name, "")
	t.status.ReleaseName = t.release.Name.Name
	t.doing(strings.ToLower(strings.Replace(string(p), "Back", " back", 1)))
	_ = t.flush(ctx)
}

// waiting tells what the phase that runs is waiting for.
func (t *turn) waiting(ctx context.Context, what string) {
	t.with(func() {
		step, _, _ := strings.Cut(t.view.step, ": ")
		t.view.step = step + ": " + what
	})
	if t.status.Phase.running() {
		t.status.enter(t.status.Phase, t.release.Name, what)
		_ = t.flush(ctx) // the end of the turn reports a failure
	}
}

func (t *turn) deleting(bool) (deleting bool) {
	t.with(func() { deleting = t.seen.deleting })
	return deleting
}

func (t *turn) doing(step string) { t.with(func() { t.view.step = step }) }

// conclude keeps what stopped the turn from reaching the status.
func (t *turn) conclude(err error) {
	wait, paused := errors.AsType[pause](err)
	switch {
	case errors.Is(err, errFinalized):
		err = nil
	case paused && wait.called:
	case paused:
		t.due, t.look = time.Now().Add(2*time.Second), time.Time{}
	case err != nil:
		t.failures++
		t.due, t.look = time.Now().Add(pace.Backoff(t.failures)), time.Time{}
	case !t.wasWhole && (!t.due.IsZero() || t.paused()):
		return // the last whole turn has the word
	}
	var old error
	t.with(func() { old, t.view.trouble = t.view.trouble, err })
	switch {
	case err == nil || old != nil && old.Error() == err.Error():
	case !paused:
		t.tell(News{Failure: err.Error()})
	case wait.told:
		t.tell(News{Note: "waiting: " + err.Error()})
	}
}

func (t *turn) paused() (paused bool) {
	t.with(func() { _, paused = errors.AsType[pause](t.view.trouble) })
	return paused
}
