package imageupdate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

const heads = "refs/heads/"

// target is where an automation reads and pushes.
type target struct {
	checkout git.Ref
	branch   string
	// refspec is nil if there is none.
	refspec *refspec
	options []string
}

// refspec is a second place for each commit.
type refspec struct {
	text, to string
	force    bool
	// fromCheckout is set if it sends the checkout's commit, and not the push branch's.
	fromCheckout bool
}

// isSeparate reports whether commits go to another branch than the one that is checked out.
func (t target) isSeparate() bool { return t.checkout != git.Ref{Branch: t.branch} }

// takesMerges is false for Gerrit's kind of refspec, where a merge commit would be refused or become a review of its own.
func (t target) takesMerges() bool {
	return t.refspec == nil || !strings.HasPrefix(t.refspec.to, "refs/for/")
}

// newTarget takes the ref of the GitRepository, which may be nil, for a spec that has no checkout.
func newTarget(spec *automationv1.GitSpec, followed *sourcev1.GitRepositoryRef) (t target, err error) {
	ref := cmp.Or(followed, &sourcev1.GitRepositoryRef{})
	if spec.Checkout != nil {
		ref = &spec.Checkout.Reference
	}
	push := cmp.Or(spec.Push, &automationv1.PushSpec{})
	t.checkout, t.branch = source.GitRef(ref), cmp.Or(push.Branch, ref.Branch)
	if t.branch == "" {
		return t, errors.New("there is no branch to push to: " +
			"give spec.git.push.branch, or a branch in spec.git.checkout.ref")
	}
	if err := cmp.Or(t.checkout.Check(), git.Ref{Branch: t.branch}.Check()); err != nil {
		return t, fmt.Errorf("spec.git: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(push.Options)) {
		t.options = append(t.options, key+"="+push.Options[key])
	}
	if push.Refspec != "" {
		t.refspec, err = t.parseRefspec(push.Refspec)
	}
	return t, err
}

// parseRefspec gives nil for one that only repeats the push to the branch.
func (t target) parseRefspec(text string) (*refspec, error) {
	unforced, force := strings.CutPrefix(text, "+")
	from, to, _ := strings.Cut(unforced, ":")
	if from == "" || strings.Contains(text, "*") {
		return nil, toolkit.Unsupported("a spec.git.push.refspec that deletes a ref or has a *")
	}
	if !strings.HasPrefix(to, "refs/") || (git.Ref{Name: to}).Check() != nil {
		return nil, fmt.Errorf("spec.git.push.refspec must be like %s%s:refs/for/main", heads, t.branch)
	}
	isPushed := from == "HEAD" || strings.TrimPrefix(from, heads) == t.branch
	switch {
	case isPushed && to == heads+t.branch:
		return nil, nil
	case !isPushed && (t.checkout.Branch == "" || strings.TrimPrefix(from, heads) != t.checkout.Branch):
		return nil, toolkit.Unsupported("a spec.git.push.refspec from " + from +
			", which is neither the checkout branch nor the push branch")
	}
	return &refspec{text: text, to: to, force: force, fromCheckout: !isPushed}, nil
}
