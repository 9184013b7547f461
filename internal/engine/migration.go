package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Migration is a tool that kept these objects before weir, and may be given them back.
// What it applied is found by its mark and put in the ledger, and every apply carries that mark.
type Migration struct {
	Name string
	// Label has the value that Mark gives. Set is equal for all that give the same marks.
	Label, Set string
	Mark       func(object.ID) string
	// Signature is an annotation that it writes on every apply, and nobody else does.
	Signature string
	// SkipsKind reports the kinds that it would never have pruned.
	SkipsKind func(kube.Resource) bool
}

// digestSuffix goes on the digest of each manifest, so that every object is sent again when the marks change.
func (m *Migration) digestSuffix() string {
	if m == nil {
		return ""
	}
	return "." + m.Set[:min(len(m.Set), 8)]
}

func (m *Migration) marked(id object.ID, live *kube.Live) bool {
	return m != nil && live.Labels[m.Label] == m.Mark(id)
}

func (m *Migration) wrote(entry kube.Entry) bool {
	return m != nil && kube.FieldsOf(entry).Has(fieldpath.MakePathOrDie("metadata", "annotations", m.Signature))
}

// applied reports whether any instance of the tool has applied an object with kubectl.
func (m *Migration) applied(live *kube.Live) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry kube.Entry) bool {
		return clientSide(entry) && m.wrote(entry)
	})
}

// otherInstance names another instance of the tool that has applied an object of the ledger, and so put its own
// mark there.
func (m *Migration) otherInstance(id object.ID, live *kube.Live, lastUID string) string {
	if string(live.UID) != lastUID || m.marked(id, live) || !m.applied(live) {
		return ""
	}
	return "another " + m.Name
}

// handedBack reports whether the previous tool has applied an object since this source did.
func (a *application) handedBack(live *kube.Live) bool {
	return a.run.config.Migration.applied(live) && live.Applied(a.writer.Manager) != nil
}

// searchAgain has the next pass look for what the previous tool has made meanwhile.
func (x *run) searchAgain() {
	x.mu.Lock()
	defer x.mu.Unlock()
	head := x.ledger.Head()
	head.Searched = false
	x.ledger.SetHead(head)
	x.retry = true
}

// whyNotPruned gives the reason that the tool would not have pruned an object, if there is one.
func (m *Migration) whyNotPruned(ref kube.Ref, live *kube.Live) string {
	switch {
	case m == nil:
	case m.SkipsKind(ref.Resource):
		return m.Name + " would not prune that kind"
	case len(live.OwnerReferences) > 0:
		return m.Name + " would not prune an object that has an owner"
	}
	return ""
}

// inherit searches the cluster once for what the previous tool has applied, and puts that in the ledger. An API group
// that fails is searched again at each full sync, until it answers.
func (x *run) inherit(ctx context.Context) {
	head := x.ledger.Head()
	if x.config.Migration == nil || !x.config.Owner.Named() ||
		head.Searched && (len(head.Unsearched) == 0 || x.pass.Retry < RetryAll) {
		return
	}
	x.pass.Observer.Begin("looking for what " + x.config.Migration.Name + " applied")
	if head.Origin.Repo == "" && x.ledger.Len() == 0 {
		head.Origin = x.pass.Origin
		x.ledger.SetHead(head)
	}
	groups := head.Unsearched
	if !head.Searched {
		var err error
		groups, err = x.client.Groups(ctx)
		if err != nil {
			x.fail(fmt.Errorf("cannot look for what %s applied: %w", x.config.Migration.Name, err))
			return
		}
	}
	var mu sync.Mutex
	var searches errgroup.Group
	searches.SetLimit(8)
	head.Searched, head.Unsearched = true, nil
	for _, group := range groups {
		searches.Go(func() error {
			if x.searchGroup(ctx, group) != nil {
				mu.Lock()
				defer mu.Unlock()
				head.Unsearched = append(head.Unsearched, group)
			}
			return nil
		})
	}
	_ = searches.Wait() // A failure is in Unsearched.
	if ctx.Err() == nil {
		slices.Sort(head.Unsearched)
		x.ledger.SetHead(head)
	}
}

func (x *run) searchGroup(ctx context.Context, group string) (failure error) {
	m := x.config.Migration
	if group != "" && m.SkipsKind(kube.Resource{GroupKind: object.GroupKind{Group: group}, Version: "*"}) {
		return nil
	}
	resources, failure := x.client.ResourcesOf(ctx, group)
	for _, resource := range slices.DeleteFunc(resources, m.SkipsKind) {
		namespaces := []string{""}
		if resource.Namespaced && len(x.config.Namespaces) > 0 {
			namespaces = x.config.Namespaces
		}
		for _, namespace := range namespaces {
			_, err := x.client.List(ctx, kube.Query{
				Resource: resource, Namespace: namespace, Labels: m.Label, MetadataOnly: true,
			}, func(live *kube.Live) bool {
				x.addInherited(resource.At(live.Namespace, live.Name), live)
				return true
			})
			// What weir may not list, the previous tool could not either.
			if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err) &&
				!apierrors.IsNotFound(err) {
				failure = err
			}
		}
	}
	return failure
}

// addInherited changes the ledger even in a dry run, which never stores it.
func (x *run) addInherited(ref kube.Ref, live *kube.Live) {
	m, id := x.config.Migration, ref.ID()
	_, listed := x.ledger.Get(id)
	if !listed && m.marked(id, live) && m.whyNotPruned(ref, live) == "" && x.config.Allows(id) {
		x.ledger.Edit(id, func(e *ledger.Entry) { e.Version, e.UID, e.Inherited = ref.Version, string(live.UID), true })
		x.store.MarkDirty(id)
	}
}

func (x *run) unsearched() []object.Problem {
	groups := slices.Clone(x.ledger.Head().Unsearched)
	if x.config.Migration == nil || len(groups) == 0 {
		return nil
	}
	if groups[0] == "" {
		groups[0] = "core"
	}
	return []object.Problem{{
		Severity: object.Warning,
		Message: fmt.Sprintf("what %s applied in API group %s is not known, since that could not be listed",
			x.config.Migration.Name, enumerate(groups)),
		Hint: "Only objects of that group which have left git are affected. weir looks again at each --sync-interval.",
	}}
}

// claim gives the owner label to the inherited orphans, which no apply will. From then on the watches
// show them, and they are held or pruned like any other. It returns the orphans that can be judged.
func (x *run) claim(ctx context.Context, orphans []orphan) []orphan {
	failed := make([]bool, len(orphans))
	var claims errgroup.Group
	claims.SetLimit(16)
	for i := range orphans {
		if o := &orphans[i]; o.entry.Inherited {
			claims.Go(func() error {
				if err := x.claimOne(ctx, o); err != nil {
					verdict := failure(o.id, err, nil)
					verdict.detail = "left git, and cannot be given the owner label: " + verdict.detail
					x.set(o.id, verdict)
					failed[i] = true
				}
				return nil
			})
		}
	}
	_ = claims.Wait() // none fails
	var claimed []orphan
	for i, o := range orphans {
		x.retry = x.retry || failed[i]
		if !failed[i] {
			claimed = append(claimed, o)
		}
	}
	return claimed
}

func (x *run) claimOne(ctx context.Context, o *orphan) error {
	o.state, o.seen = kube.State{}, false
	if x.pass.DryRun || !x.config.Allows(o.id) || x.refreshed() != nil || x.pass.Guard.Forbids(o.id) != "" {
		return nil //nolint:nilerr // the prune that follows reports it
	}
	resource, live, err := x.reconciler.Find(ctx, o.id)
	if err != nil {
		return err
	}
	if live == nil || string(live.UID) != o.entry.UID {
		o.state.Gone, o.seen = true, true
		return nil
	}
	if x.reconciler.otherOwner(o.id, live, o.entry.UID) == "" {
		ref := resource.At(o.id.Namespace, o.id.Name)
		label := object.Fields{}
		label.Set(x.config.Owner.Label(), "metadata", "labels", object.OwnerLabel)
		written, err := x.writer.Merge(ctx, ref, label, live.ResourceVersion)
		if err != nil {
			return err
		}
		o.state, o.seen = x.store.Observe(ref, written.Live), true
		x.edit(o.id, func(e *ledger.Entry) { e.Inherited = false })
	}
	return nil
}
