package update

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

// matchContainers gives a move for each container of the target that runs the same repository as one of the source.
// The from and to of a move are equal if the container has that image already.
func matchContainers(source, target *workload.Workload, only string) (map[string]move, error) {
	moves := map[string]move{}
	for _, c := range target.Containers {
		if only != "" && c.Name != only {
			continue
		}
		from, err := sourceOf(source, &c)
		if err != nil {
			return nil, err
		}
		if from == nil {
			continue
		}
		to := image.Ref{Name: c.Ref.Name, Tag: from.Ref.Tag, Digest: from.Ref.Digest}
		if sameVersion(to, c.Ref) && to.Digest == "" {
			to = c.Ref
		}
		moves[c.Name] = move{container: from.Name, from: c.Ref, to: to}
	}
	if len(moves) > 0 {
		return moves, nil
	}
	if only != "" && target.Container(only) == nil {
		return nil, fmt.Errorf("it has no container %s, only %s", only, target.Names())
	}
	return nil, &object.HintedError{
		Err: fmt.Errorf("%w: the source runs %s, and the target %s", errNoCommonImage,
			repositories(source), repositories(target)),
		Hint: "Containers are matched by the name of their image, with its registry.",
	}
}

var errNoCommonImage = errors.New("they have no image in common")

// sourceOf finds the container whose image another is to get, or nil. Among several, the name decides.
func sourceOf(source *workload.Workload, c *workload.Container) (*workload.Container, error) {
	if c.Unreadable != "" || object.HasPlaceholder(c.Ref.Suffix()) || object.IsPlaceholder(c.Image) {
		if source.Container(c.Name) == nil {
			return nil, nil
		}
		return nil, fmt.Errorf("container %s cannot be given an image: %s", c.Name,
			cmp.Or(c.Unreadable, "its version is encrypted, or comes from a variable"))
	}
	var found []*workload.Container
	for i := range source.Containers {
		if from := &source.Containers[i]; from.Unreadable == "" && sameRepository(from.Ref, c.Ref) {
			if from.Name == c.Name {
				return from, nil
			}
			found = append(found, from)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	for _, other := range found[1:] {
		if other.Ref != found[0].Ref {
			return nil, fmt.Errorf("container %s could take the image of %s or of %s", c.Name, found[0].Name, other.Name)
		}
	}
	return found[0], nil
}

// sameRepository lets a variable in the target's name, such as its registry, stand for anything.
func sameRepository(source, target image.Ref) bool {
	if object.HasPlaceholder(target.Name) {
		return image.Glob(object.ReplacePlaceholders(target.Name, "*")).MatchString(source.Name)
	}
	return source.Repository() == target.Repository()
}

// sameVersion goes by the digests if both have one.
func sameVersion(a, b image.Ref) bool {
	if a.Digest != "" && b.Digest != "" {
		return a.Digest == b.Digest
	}
	return a.Tag == b.Tag
}

func repositories(w *workload.Workload) string {
	var names []string
	for _, c := range w.Containers {
		names = append(names, cmp.Or(c.Ref.Name, c.Image))
	}
	slices.Sort(names)
	return readable(strings.Join(slices.Compact(names), ", "))
}

// readable shows a value that only another cluster knows as a variable.
func readable(text string) string { return object.ReplacePlaceholders(text, "${…}") }
