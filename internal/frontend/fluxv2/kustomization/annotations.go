package kustomization

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// invalidAnnotationReason is for a Kustomization with a bad annotation. It is not run, since the annotation may have
// been meant to hold its commits back.
const invalidAnnotationReason = "InvalidAnnotation"

// readDelivery reads the annotations that say how a Kustomization's commits are delivered.
func (k *Kustomizations) readDelivery(p *plan) *toolkit.Failure {
	keys := slices.Sorted(maps.Keys(ownAnnotations(p.Annotations)))
	if i := slices.IndexFunc(keys, object.Misspelt); i >= 0 {
		return toolkit.Stall(invalidAnnotationReason,
			fmt.Errorf("%s is not an annotation that weir knows; check its spelling", keys[i]))
	}
	var own delivery.Policy
	var windows delivery.Windows
	for _, annotation := range []struct {
		key  string
		read func(string) error
	}{
		{object.HooksAnnotation, func(value string) (err error) {
			p.overlay.Hooks, err = oneOrOther(value, "true", "false")
			return err
		}},
		{object.ApprovalAnnotation, func(value string) (err error) {
			own.Manual, err = oneOrOther(value, "manual", "auto")
			return err
		}},
		{object.AllowWindowAnnotation, func(value string) (err error) {
			windows.Allow, err = delivery.ParseWindows(value)
			return err
		}},
		{object.DenyWindowAnnotation, func(value string) (err error) {
			windows.Deny, err = delivery.ParseWindows(value)
			return err
		}},
		{object.PromoteTagAnnotation, p.readTag},
		{object.PromoteTagAfterAnnotation, p.readSoak},
	} {
		value, given := p.Annotations[annotation.key]
		if !given {
			continue
		}
		if err := annotation.read(value); err != nil {
			return toolkit.Stall(invalidAnnotationReason, fmt.Errorf("%s: %w", annotation.key, err))
		}
	}
	if len(windows.Allow)+len(windows.Deny) > 0 {
		own.Windows = []delivery.Windows{windows}
	}
	p.gates = k.policy.Delivery.With(own)
	return nil
}

// oneOrOther reports whether a value is the first of two words.
func oneOrOther(value, one, other string) (bool, error) {
	if value != one && value != other {
		return false, fmt.Errorf("it must be %q or %q, not %q", one, other, value)
	}
	return value == one, nil
}

// readTag reads the tag to promote to. It refuses a source of another namespace, since the right to read that is no
// right to push with its credentials.
func (p *plan) readTag(tag string) error {
	p.promotion = controller.TagPromotion{
		Tag: tag, After: controller.DefaultSoak, Committer: committer,
	}
	ref := p.Spec.SourceRef
	switch {
	case tag == "":
		return errors.New("it names no tag")
	case ref.Kind != toolkit.GitRepository.Kind || cmp.Or(ref.Namespace, p.Namespace) != p.Namespace:
		return errors.New("it needs a GitRepository of the Kustomization's own namespace, whose credentials push the tag")
	}
	return p.promotion.Check(git.Ref{})
}

func (p *plan) readSoak(text string) (err error) {
	p.promotion.After, err = pace.ParseDuration(text)
	switch {
	case p.promotion.Tag == "":
		return errors.New("it needs " + object.PromoteTagAnnotation)
	case err != nil || p.promotion.After <= 0:
		return fmt.Errorf("it must be a positive time such as 30m or 2h, not %q", text)
	}
	return nil
}

// sameAnnotations compares the annotations that users set for weir.
func sameAnnotations(a, b *kustomization) bool {
	return maps.Equal(ownAnnotations(a.Annotations), ownAnnotations(b.Annotations))
}

// ownAnnotations gives those with weir's prefix, less the one that weir itself writes.
func ownAnnotations(all map[string]string) map[string]string {
	own := maps.Clone(all)
	maps.DeleteFunc(own, func(key, _ string) bool {
		return !strings.HasPrefix(key, "weir.dev/") || key == engine.MovedToAnnotation
	})
	return own
}
