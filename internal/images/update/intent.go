package update

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// intent is what a job wants of one workload. Its Err refuses the whole of it.
type intent struct {
	*subject
	rewrite.Change
	// images are those that its containers should end with, changed or not.
	images   map[string]string
	skipped  string
	warnings []error
	// source names the workload that its images are promoted from, and cause the failure for which it is rolled back.
	source, cause string
}

func newIntent(s *subject) *intent {
	return &intent{subject: s, Change: rewrite.Change{Object: s.item.Object, ID: s.item.ID}, images: map[string]string{}}
}

// move gives a container another image, unless it has that one already.
func (in *intent) move(c *workload.Container, to image.Ref) {
	in.images[c.Name] = to.String()
	if to == c.Ref {
		return
	}
	edits := c.Edits(to)
	for _, ignored := range in.Object.IgnoreFields {
		isIgnored := func(e workload.Edit) bool { return strings.HasPrefix(e.Path.Pointer()+"/", ignored.Pointer()+"/") }
		if slices.ContainsFunc(edits, isIgnored) {
			in.Err = fmt.Errorf("%s is in %s, so a new image would never be applied", ignored.Pointer(),
				object.IgnoreFieldsAnnotation)
		}
	}
	in.Edits = append(in.Edits, edits...)
	in.Updates = append(in.Updates, status.Update{Container: c.Name, From: c.Image, To: to.String()})
}

// unmarkRolledBack takes an image off a container's list of rollbacks, and gives the rule that is left.
// Whoever asks for an image that was rolled back has changed their mind about it.
func (in *intent) unmarkRolledBack(c *workload.Container, to image.Ref) image.Rule {
	rule := c.Rule
	rule.RolledBack = slices.DeleteFunc(slices.Clone(rule.RolledBack), func(bad image.Ref) bool { return bad == to })
	if len(rule.RolledBack) < len(c.Rule.RolledBack) {
		in.setPolicy(workload.RolledBack+c.Name, versions(rule.RolledBack))
	}
	return rule
}

// shown gives the updates as people read them.
func (in *intent) shown() []status.Update {
	updates := slices.Clone(in.Updates)
	for i, u := range updates {
		updates[i].From, updates[i].To = readable(u.From), readable(u.To)
	}
	return updates
}

func (in *intent) setPolicy(name, value string) {
	edits, err := in.Set(name, value)
	in.Err = cmp.Or(in.Err, err)
	if len(edits) > 0 {
		in.Edits = append(in.Edits, edits...)
		in.Updates = append(in.Updates, status.Update{Policy: name, From: in.Value(name), To: value})
	}
}

func (in *intent) addFiles(files []string) {
	in.Files = append(in.Files, files...)
	slices.Sort(in.Files)
	in.Files = slices.Compact(in.Files)
}

func (in *intent) noSuchContainer(name string) error {
	return fmt.Errorf("has no container %s, only %s", name, in.Names())
}

// changesOf returns the changes that are to be made. It refuses each workload that git defines more than once.
func changesOf(intents []*intent) (changes []*rewrite.Change) {
	for _, in := range intents {
		if len(in.Edits) == 0 || in.Err != nil {
			continue
		}
		if in.item.Duplicate {
			in.Err = &object.HintedError{
				Err:  errors.New("is defined more than once, so it is not clear which to edit"),
				Hint: "See where with: weir status",
			}
			continue
		}
		changes = append(changes, &in.Change)
	}
	return changes
}

// merged joins the neighbours that are for one workload, and have both succeeded.
func merged(intents []*intent) (joined []*intent) {
	for _, in := range intents {
		if n := len(joined) - 1; n >= 0 && joined[n].item.ID == in.item.ID && joined[n].Err == nil && in.Err == nil {
			joined[n].Updates = append(joined[n].Updates, in.Updates...)
			joined[n].addFiles(in.Files)
			maps.Copy(joined[n].images, in.images)
		} else {
			joined = append(joined, in)
		}
	}
	return joined
}
