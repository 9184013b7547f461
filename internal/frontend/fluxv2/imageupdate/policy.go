package imageupdate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/acl"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

func (i *Images) policyKind() kind[reflectorv1.ImagePolicySpec, reflectorv1.ImagePolicyStatus] {
	type (
		spec   = reflectorv1.ImagePolicySpec
		status = reflectorv1.ImagePolicyStatus
	)
	return kind[spec, status]{
		GroupKind: toolkit.ImagePolicy, controller: toolkit.ImageReflectorController, perNamespace: 8,
		schedule: func(s spec) (time.Duration, bool) {
			return (&reflectorv1.ImagePolicy{Spec: s}).GetInterval(), s.Suspend
		},
		common: func(s *status) commonStatus {
			return commonStatus{&s.Conditions, &s.ObservedGeneration, &s.LastHandledReconcileAt}
		},
		revision: func(s status) string {
			if s.LatestRef == nil {
				return ""
			}
			return s.LatestRef.Tag
		},
		newReconciler: func(object.ID) reconciler[spec, status] { return chooser{i} },
		changed:       i.wakeAutomations,
	}
}

func repositoryOf(p *policy) object.ID {
	ref := p.Spec.ImageRepositoryRef
	return object.ID{GroupKind: toolkit.ImageRepository, Namespace: cmp.Or(ref.Namespace, p.Namespace), Name: ref.Name}
}

// chooser is the reconciler of an ImagePolicy. Whatever fails, the policy keeps its last choice.
type chooser struct{ images *Images }

func (chooser) close() {}

func (c chooser) inputs(p *policy) string {
	r, found := c.images.repositories.objects.Get(repositoryOf(p))
	if !found {
		return ""
	}
	last := c.images.lastScan(r.ID())
	return fmt.Sprintln(versionOf(&r.Head), r.Labels, last.tried, last.subject, last.digest)
}

func (c chooser) reconcile(ctx context.Context, p *policy, status *reflectorv1.ImagePolicyStatus) outcome {
	rule, failure := newRule(p.Spec)
	if failure != nil {
		return outcome{failure: failure}
	}
	r, failure := c.repository(ctx, p)
	if failure != nil {
		return outcome{failure: failure}
	}
	last := c.images.lastScan(r.ID())
	if last.subject != subjectOf(r) {
		return c.unscanned(r, last)
	}

	tag, err := rule.choose(last.tags)
	if err != nil {
		return outcome{failure: toolkit.Fail(metav1.StatusFailure, err)}
	}
	latest := reflectorv1.ImageRef{Name: r.Spec.Image, Tag: tag}
	latest.Digest, err = c.digest(ctx, p, r, latest, status.LatestRef)
	if err != nil {
		err = fmt.Errorf("cannot get the digest of %s: %w", &latest, err)
		return outcome{failure: toolkit.Fail(metav1.StatusFailure, err)}
	}
	if status.LatestRef == nil || *status.LatestRef != latest {
		status.ObservedPreviousRef, status.LatestRef = status.LatestRef, &latest
	}
	return outcome{message: resolvedMessage(latest, status.ObservedPreviousRef)}
}

// repository finds the policy's ImageRepository, and checks that the policy may use it.
func (c chooser) repository(ctx context.Context, p *policy) (*repository, *toolkit.Failure) {
	id := repositoryOf(p)
	if failure := crossNamespace(c.images.policies.settings, &p.Head, id); failure != nil {
		return nil, failure
	}
	r, found := c.images.repositories.objects.Get(id)
	if !found {
		return nil, toolkit.Fail(reflectorv1.DependencyNotReadyReason, fmt.Errorf("%s not found", toolkit.Name(id)))
	}
	if id.Namespace == p.Namespace {
		return r, nil
	}

	namespace, err := c.images.env.Client.Get(ctx, kube.Namespaces.At("", p.Namespace))
	if err != nil {
		return nil, toolkit.Fail(metav1.StatusFailure,
			fmt.Errorf("cannot read the labels of namespace %s: %w", p.Namespace, err))
	}
	if !admits(r.Spec.AccessFrom, namespace.Labels) {
		return nil, toolkit.Fail(toolkit.AccessDeniedReason, fmt.Errorf(
			"can't access '%s', whose spec.accessFrom does not select namespace %s", toolkit.Name(id), p.Namespace))
	}
	return r, nil
}

// crossNamespace refuses a reference that --no-cross-namespace-refs forbids.
func crossNamespace(settings toolkit.Settings, from *toolkit.Head, to object.ID) *toolkit.Failure {
	_, failure := settings.SourceOf(from, to.Kind, to.Namespace, to.Name)
	return failure
}

func admits(from *acl.AccessFrom, namespace labels.Set) bool {
	return from != nil && slices.ContainsFunc(from.NamespaceSelectors, func(selector acl.NamespaceSelector) bool {
		return labels.SelectorFromValidatedSet(selector.MatchLabels).Matches(namespace)
	})
}

// unscanned waits for a scan that is on its way, as after a restart, and otherwise says why there is none.
func (c chooser) unscanned(r *repository, last scan) outcome {
	var why string
	switch {
	case r.Spec.Suspend:
		why = "is suspended, and its tags are not known"
	case !c.images.repositories.settings.Selects(&r.Head):
		why = "is not scanned by this daemon, because of --watch-label-selector"
	case last.tried == versionOf(&r.Head) || refusal(&r.Head) != nil:
		why = "has not been scanned: its status says why"
	default:
		return outcome{waiting: true}
	}
	err := fmt.Errorf("%s %s", toolkit.Name(r.ID()), why)
	return outcome{failure: toolkit.Fail(reflectorv1.DependencyNotReadyReason, err)}
}

// digest asks the registry only if spec.digestReflectionPolicy needs that.
func (c chooser) digest(
	ctx context.Context, p *policy, r *repository, latest reflectorv1.ImageRef, old *reflectorv1.ImageRef,
) (digest string, err error) {
	isKnown := old != nil && old.Name == latest.Name && old.Tag == latest.Tag && old.Digest != ""
	switch reflection := cmp.Or(p.Spec.DigestReflectionPolicy, reflectorv1.ReflectNever); {
	case reflection == reflectorv1.ReflectNever:
		return "", nil
	case reflection == reflectorv1.ReflectIfNotPresent && isKnown:
		return old.Digest, nil
	}
	err = c.images.withRegistry(ctx, r, func(ctx context.Context, client *registry.Client, keys registry.Keyring) error {
		digest, err = client.Digest(ctx, image.Ref{Name: latest.Name, Tag: latest.Tag}, keys)
		return err
	})
	return digest, err
}

// resolvedMessage has Flux's words, which the filters of Alerts match.
func resolvedMessage(latest reflectorv1.ImageRef, previous *reflectorv1.ImageRef) string {
	message := fmt.Sprintf("Latest image tag for %s resolved to %s", latest.Name, latest.Tag)
	if latest.Digest != "" {
		message += " with digest " + latest.Digest
	}
	if previous != nil && *previous != latest {
		message += " (previously " + previous.String() + ")"
	}
	return message
}
