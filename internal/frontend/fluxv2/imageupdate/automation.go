package imageupdate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// refspecFailedReason tells the next run, of this process or another, that the last commit has yet to reach the refspec.
const refspecFailedReason = "RefspecPushFailed"

// suspensionPoll is how often a commit that is held asks whether it still is.
const suspensionPoll = 3 * time.Second

func (i *Images) automationKind() kind[automationv1.ImageUpdateAutomationSpec, automationv1.ImageUpdateAutomationStatus] {
	type (
		spec   = automationv1.ImageUpdateAutomationSpec
		status = automationv1.ImageUpdateAutomationStatus
	)
	return kind[spec, status]{
		GroupKind: toolkit.ImageUpdateAutomation, controller: toolkit.ImageAutomationController, perNamespace: 4,
		schedule: func(s spec) (time.Duration, bool) { return s.Interval.Duration, s.Suspend },
		common: func(s *status) commonStatus {
			return commonStatus{&s.Conditions, &s.ObservedGeneration, &s.LastHandledReconcileAt}
		},
		revision:      func(s status) string { return s.ObservedSourceRevision },
		newReconciler: func(object.ID) reconciler[spec, status] { return &updater{images: i} },
	}
}

func gitRepositoryOf(a *automation) object.ID {
	ref := a.Spec.SourceRef
	return object.ID{GroupKind: toolkit.GitRepository, Namespace: cmp.Or(ref.Namespace, a.Namespace), Name: ref.Name}
}

// updater is the reconciler of an ImageUpdateAutomation.
type updater struct {
	images *Images
	// upstream stays open between runs, or its mirror could be removed.
	upstream *source.Upstream
	known    knownCommit
	// failedFetches counts the runs, since the start, that have failed before any fetch succeeded.
	failedFetches, pushes int
	hasFetched            bool
	// isHeld is set while a commit waits for weir resume, and owesRefspec while one has yet to reach the refspec.
	isHeld, owesRefspec bool
}

func (u *updater) close() {
	if u.upstream != nil {
		u.upstream.Close()
	}
}

func (u *updater) inputs(a *automation) string {
	s, _ := u.setters(a) // The run reports a bad selector.
	return fmt.Sprintln(u.images.sources.Version(gitRepositoryOf(a)), s.latest, s.names)
}

func (u *updater) setters(a *automation) (setters, error) {
	s := setters{
		namespace: a.Namespace, latest: automationv1.ObservedPolicies{},
		names: map[string]bool{}, automated: map[string]bool{},
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(a.Spec.PolicySelector, &metav1.LabelSelector{}))
	if err != nil {
		return s, toolkit.Stall(automationv1.InvalidPolicySelectorReason, fmt.Errorf("spec.policySelector: %w", err))
	}
	for id, p := range u.images.policies.objects.All() {
		if id.Namespace != a.Namespace {
			continue
		}
		s.names[id.Name] = true
		if p.Status.LatestRef != nil && selector.Matches(labels.Set(p.Labels)) {
			s.latest[id.Name] = automationv1.ImageRef(*p.Status.LatestRef)
		}
	}
	for id := range u.images.automations.objects.All() {
		s.automated[id.Namespace] = true
	}
	return s, nil
}

func (u *updater) reconcile(ctx context.Context, a *automation, status *automationv1.ImageUpdateAutomationStatus) outcome {
	result := outcome{stamp: func(now metav1.Time) { status.LastAutomationRunTime = &now }}
	ready := apimeta.FindStatusCondition(status.Conditions, meta.ReadyCondition)
	u.owesRefspec = ready != nil && ready.Reason == refspecFailedReason
	result.failure = u.run(ctx, a, status, &result)
	u.isHeld = result.failure != nil && result.failure.Reason == meta.SuspendedReason
	if u.isHeld {
		result.retryAfter = suspensionPoll
	}
	if result.failure != nil && u.owesRefspec {
		result.failure.Reason = refspecFailedReason
	}
	return result
}

func (u *updater) run(
	ctx context.Context, a *automation, status *automationv1.ImageUpdateAutomationStatus, result *outcome,
) *toolkit.Failure {
	j, err := u.prepare(ctx, a)
	// While a commit is held, the git host is not asked again and again.
	if err == nil && u.isHeld {
		err = j.checkSuspension()
	}
	if err != nil {
		return toolkit.Fail(automationv1.SourceManagerFailedReason, err)
	}

	err = j.run(u.upstream.Timed(ctx, u.failedFetches))
	u.noteRun(ctx, j, err)
	if j.pushed.ID != "" {
		status.LastPushCommit, status.LastPushTime = j.pushed.ID, new(metav1.Now().Rfc3339Copy())
		result.news = j.summary()
	}
	if err != nil {
		return toolkit.Fail(automationv1.GitOperationFailedReason, err)
	}
	status.ObservedSourceRevision = source.GitRevision(j.observed())
	status.ObservedPolicies = j.setters.latest
	result.message, result.warns = j.update.readyMessage(), len(j.update.skipped) > 0
	return nil
}

// checkSuspension refuses a commit while weir suspend covers the cluster, or the automation's namespace.
func (u *updater) checkSuspension(ctx context.Context, a *automation) error {
	controls, err := ledger.Controls(u.images.env.Client, u.images.daemon).Read(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell whether weir is suspended: %w", err)
	}
	if _, suspended := controls.Suspends(a.ID(), time.Now()); suspended {
		return toolkit.Fail(meta.SuspendedReason,
			errors.New("an update waits for the end of weir suspend: weir status says why"))
	}
	return nil
}

func (u *updater) noteRun(ctx context.Context, j *job, err error) {
	u.owesRefspec = j.owesRefspec
	u.hasFetched = u.hasFetched || j.head.ID != ""
	if u.hasFetched {
		u.failedFetches = 0
	} else {
		u.failedFetches++
	}
	if err != nil {
		u.known.key = "" // The mirror may have been made afresh, and lack a merge that was never pushed.
	}
	if j.hasPushed {
		u.pushes++
		u.upstream.Pushed(ctx, u.pushes)
	}
}

// prepare checks the spec, and finds all that it refers to.
func (u *updater) prepare(ctx context.Context, a *automation) (j *job, err error) {
	id := gitRepositoryOf(a)
	failure := cmp.Or(checkAutomation(a.Spec), crossNamespace(u.images.automations.settings, &a.Head, id))
	if failure != nil {
		return nil, failure
	}
	upstream, err := u.images.sources.OpenUpstream(id)
	if err != nil {
		return nil, err
	}
	u.close()
	u.upstream = upstream

	j = &job{automation: a, upstream: upstream, known: &u.known}
	j.checkSuspension = func() error { return u.checkSuspension(ctx, a) }
	j.target, err = newTarget(a.Spec.GitSpec, upstream.Ref)
	if errors.As(err, new(*toolkit.Failure)) {
		return nil, err
	}
	if err != nil {
		return nil, toolkit.Stall(automationv1.InvalidSourceConfigReason, err)
	}
	j.owesRefspec = u.owesRefspec && j.target.refspec != nil
	j.mayMerge, err = u.mayMoveCommits(ctx, a, j.target)
	if err != nil {
		return nil, err
	}
	j.author, err = authorOf(ctx, u.images.env.References, a)
	if err != nil {
		return nil, err
	}
	j.setters, err = u.setters(a)
	return j, err
}

func checkAutomation(spec automationv1.ImageUpdateAutomationSpec) *toolkit.Failure {
	switch {
	case spec.SourceRef.Kind != toolkit.GitRepository.Kind:
		return toolkit.Stall(automationv1.InvalidSourceConfigReason, errors.New("spec.sourceRef.kind must be GitRepository"))
	case spec.GitSpec == nil:
		return toolkit.Stall(automationv1.InvalidSourceConfigReason, errors.New("spec.git is missing"))
	case spec.Update == nil || spec.Update.Strategy != automationv1.UpdateStrategySetters:
		return toolkit.Stall(automationv1.InvalidUpdateStrategyReason, errors.New("spec.update.strategy must be Setters"))
	}
	return nil
}

// mayMoveCommits reports whether an automation may bring the commits of one ref to another, by a merge or a refspec.
// With the login of another namespace, a tenant could otherwise put any pull request on the branch that is deployed.
func (u *updater) mayMoveCommits(ctx context.Context, a *automation, t target) (bool, error) {
	if gitRepositoryOf(a).Namespace == a.Namespace || !t.isSeparate() && t.refspec == nil {
		return true, nil
	}
	isLent := u.images.sources.MayUseOwnIdentity(ctx, &a.Head, func(manifest []byte) bool {
		var inGit automationv1.ImageUpdateAutomation
		err := json.Unmarshal(manifest, &inGit)
		inGit.Spec.SourceRef.Kind = a.Spec.SourceRef.Kind // It has a default.
		return err == nil && inGit.Spec.SourceRef == a.Spec.SourceRef &&
			equality.Semantic.DeepEqual(inGit.Spec.GitSpec, a.Spec.GitSpec)
	})
	if !isLent && t.refspec != nil {
		return false, toolkit.Fail(toolkit.AccessDeniedReason, fmt.Errorf(
			"spec.git.push.refspec would move any ref with the login of another namespace, a right %s",
			u.images.env.NotLent(a.Namespace)))
	}
	return isLent, nil
}
