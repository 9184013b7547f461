package ssa

import (
	"context"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Patch changes an object whose server-side apply was refused. It merges the manifest in itself, leaves out the fewest
// of others' fields that the server needs gone, and writes the result at once, so a workload rolls out only once.
type Patch struct {
	Writer   kube.Writer
	Ref      kube.Ref
	Live     *kube.Live
	Manifest object.Fields
	// Inherits reports whether another manager's fields are to become the writer's. It may be nil.
	Inherits func(kube.Entry) bool
	// ManualManagers are the managers whose fields may go to satisfy an admission webhook or policy.
	// To make the object valid, anyone's may.
	ManualManagers kube.ManualManagers
	// Ignored are the fields that are left to others, and never go.
	Ignored []object.Path
}

// Patched is an object after a Patch.
type Patched struct {
	kube.Written
	// Removed has the fields that had to go, by the manager that had set them.
	Removed map[string][]string
}

// Run makes the change, and leaves the writer owning the manifest's fields as after an apply.
// If it fails at first, nothing has been written.
func (p Patch) Run(ctx context.Context) (Patched, error) {
	var omitted []extra
	written, err := p.write(ctx, p.Writer, nil)
	if kube.Refused(err) {
		omitted, err = p.obstacles(ctx, err)
		if err == nil {
			written, err = p.write(ctx, p.Writer, omitted)
		}
	}
	if err == nil && !p.Writer.DryRun {
		written, err = p.own(ctx, written.Live)
	}
	removed := map[string][]string{}
	for _, e := range omitted {
		for _, o := range e.owners {
			if !o.ours {
				removed[o.entry.Manager] = append(removed[o.entry.Manager], strings.TrimPrefix(e.path.String(), "."))
			}
		}
	}
	return Patched{written, removed}, err
}

func (p Patch) ours(entry kube.Entry) bool {
	return entry.Subresource == "" && entry.Manager == p.Writer.Manager || p.Inherits != nil && p.Inherits(entry)
}

func (p Patch) merge(omit []extra) (object.Fields, []extra) {
	return merge(p.Live.Fields(), p.Manifest, ownersOf(p.Live, p.ours), omit)
}

func (p Patch) write(ctx context.Context, w kube.Writer, omit []extra) (kube.Written, error) {
	merged, _ := p.merge(omit)
	return w.Overwrite(ctx, p.Ref, p.Live, merged)
}

// accepts asks the server by a dry run whether the merged object is good without some extras.
func (p Patch) accepts(ctx context.Context, omit []extra) (bool, error) {
	trial := p.Writer
	trial.DryRun = true
	_, err := p.write(ctx, trial, omit)
	if kube.Invalid(err) || kube.Denied(err) {
		return false, nil
	}
	return err == nil, err
}

// obstacles finds the extras that the server refuses, or else returns the refusal. It looks first beside the fields
// that the server named, and then further out: to leave all out at once might drop one that must stay.
func (p Patch) obstacles(ctx context.Context, refusal error) ([]extra, error) {
	_, extras := p.merge(nil)
	extras = slices.DeleteFunc(extras, func(e extra) bool { return !p.removable(e, kube.Denied(refusal)) })
	fields := kube.RefusedFields(refusal)
	tried := 0
	for distance := 1; tried < len(extras); distance++ {
		suspects := slices.DeleteFunc(slices.Clone(extras), func(e extra) bool { return !near(e.path, fields, distance) })
		if len(suspects) == tried {
			continue
		}
		tried = len(suspects)
		accepted, err := p.accepts(ctx, suspects)
		if err != nil {
			return nil, err
		}
		if accepted {
			return p.narrow(ctx, nil, suspects)
		}
	}
	return nil, refusal
}

// removable leaves alone the metadata, the data of a ConfigMap or Secret, what is ignored, and what a subresource set.
func (p Patch) removable(e extra, denied bool) bool {
	path := fieldNames(e.path)
	if slices.Contains([]string{"metadata", "status", "data", "binaryData"}, path[0]) {
		return false
	}
	ignored := slices.ContainsFunc(p.Ignored, func(ignored object.Path) bool {
		return startsWith(path, names(ignored.String()))
	})
	protected := slices.ContainsFunc(e.owners, func(o owner) bool {
		return o.entry.Subresource != "" || denied && !o.ours && !p.ManualManagers.Made(o.entry)
	})
	return !ignored && !protected
}

// narrow gives the suspects that must go. The server accepts the object without all of them and the others.
func (p Patch) narrow(ctx context.Context, others, suspects []extra) ([]extra, error) {
	if len(suspects) == 1 {
		return suspects, nil
	}
	first, second := suspects[:len(suspects)/2], suspects[len(suspects)/2:]
	first, err := p.needed(ctx, slices.Concat(others, second), first)
	if err != nil {
		return nil, err
	}
	second, err = p.needed(ctx, slices.Concat(others, first), second)
	return slices.Concat(first, second), err
}

// needed is narrow, for suspects of which none may have to go.
func (p Patch) needed(ctx context.Context, others, suspects []extra) ([]extra, error) {
	accepted, err := p.accepts(ctx, others)
	if accepted || err != nil {
		return nil, err
	}
	return p.narrow(ctx, others, suspects)
}

// own turns the patch, and what is inherited, into an apply. That changes nothing else of the object.
func (p Patch) own(ctx context.Context, patched *kube.Live) (kube.Written, error) {
	const tries = 8
	live := patched
	for try := 1; ; try++ {
		var written kube.Written
		taken, err := p.Writer.TakeFields(ctx, p.Ref, live, func(entry kube.Entry) *fieldpath.Set {
			applied := entry.Manager == p.Writer.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
			if applied || !p.ours(entry) {
				return nil
			}
			return kube.FieldsOf(entry)
		})
		if err == nil {
			written, err = Apply(ctx, p.Writer, p.Ref, p.Manifest, taken.ResourceVersion)
		}
		if !apierrors.IsConflict(err) || try == tries {
			return written, err
		}
		// A controller answers the patch at once with a new status. Any other change is for the caller to judge.
		fresh, errGet := p.Writer.Client.Get(ctx, p.Ref)
		if errGet != nil || fresh.UID != patched.UID || fresh.Generation != patched.Generation || fresh.Generation == 0 {
			return written, err
		}
		live = fresh
	}
}

// near reports whether a path is within some steps of a field that the server named. If it named none, every path is.
func near(path fieldpath.Path, fields []string, distance int) bool {
	return len(fields) == 0 || slices.ContainsFunc(fields, func(field string) bool {
		steps := names(field)
		return startsWith(fieldNames(path), steps[:max(len(steps)-distance, 0)])
	})
}

var subscript = regexp.MustCompile(`\[[^\]]*\]`)

// names gives the field names in a path such as spec.ports[0].name. The server's indexes count the items of its own
// merge, so they are left out.
func names(field string) []string { return strings.Split(subscript.ReplaceAllString(field, ""), ".") }

func fieldNames(path fieldpath.Path) []string {
	var steps []string
	for _, step := range path {
		if step.FieldName != nil {
			steps = append(steps, strings.Split(*step.FieldName, ".")...)
		}
	}
	return steps
}

func startsWith(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}
