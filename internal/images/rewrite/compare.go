package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// verdict is how a render differs from what the steps intend.
type verdict struct {
	missed []*step
	// harm is the first change that was not intended, and value what it set. Only the error is ever shown.
	harm  error
	value string
}

var errNoEffect = errors.New("an edit has no effect on it")

func noEffect(s *step) error {
	return &object.HintedError{
		Err: fmt.Errorf("%s: %w in %s", s.Path, errNoEffect, s.ways[0].file),
		Hint: "Something else sets it: a replacement, a transformer, commonAnnotations, a variable, " +
			"or an images entry that another workload needs at another tag.",
	}
}

var errAddsOrRemoves = errors.New("the edit would add or remove an object")

func whyNotRendered(after render.Result) error {
	if i := slices.IndexFunc(after.Problems, func(p object.Problem) bool { return p.Severity == object.Error }); i >= 0 {
		return fmt.Errorf("with the edit, it would not render: %s", after.Problems[i])
	}
	return nil
}

func compare(before, after render.Result, steps []*step) (v verdict) {
	if err := whyNotRendered(after); err != nil {
		return verdict{harm: err}
	}
	if len(before.Objects) != len(after.Objects) {
		return verdict{harm: errAddsOrRemoves}
	}
	wanted := map[object.ID][]*step{}
	for _, s := range steps {
		wanted[s.Object.ID] = append(wanted[s.Object.ID], s)
	}
	for i, old := range before.Objects {
		switch next := after.Objects[i]; {
		case old.ID != next.ID:
			return verdict{harm: fmt.Errorf("the edit would rename %s", name(old.ID))}
		case old.Digest != next.Digest || wanted[old.ID] != nil:
			v.compareObject(old, next, wanted[old.ID])
		}
	}
	return v
}

// name has no namespace where the manifest gives none.
func name(id object.ID) string {
	return strings.TrimPrefix(id.Namespace+":"+strings.ToLower(id.Kind)+"/"+id.Name, ":")
}

type leaf struct {
	path  string
	value any
}

func leaves(o *object.Object) map[string]leaf {
	all := map[string]leaf{}
	o.Fields("").EditLeaves(func(path object.Path, value any) any {
		all[path.Pointer()] = leaf{path.String(), value}
		return value
	})
	return all
}

func (v *verdict) compareObject(old, next *object.Object, steps []*step) {
	was, is := leaves(old), leaves(next)
	for _, s := range steps {
		if now, present := is[s.Path.Pointer()]; present && now.value != s.To || !present && !s.Remove {
			v.missed = append(v.missed, s)
		}
		delete(was, s.Path.Pointer())
		delete(is, s.Path.Pointer())
	}
	for _, pointer := range slices.Concat(slices.Sorted(maps.Keys(is)), slices.Sorted(maps.Keys(was))) {
		if was[pointer] != is[pointer] && v.harm == nil {
			v.value = fmt.Sprint(is[pointer].value)
			v.harm = &object.HintedError{
				Err: fmt.Errorf("the edit would also change %s of %s", cmp.Or(is[pointer].path, was[pointer].path),
					name(old.ID)),
				Hint: "They share an images entry, a patch, a YAML anchor or a replacement. " +
					"Name each with -w to move them together, or give each a value of its own.",
			}
		}
	}
}

// suspects are the steps that set the harmful value, or if none does, all.
func (v *verdict) suspects(steps []*step) []*step {
	if setters := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.To != v.value }); len(setters) > 0 {
		return setters
	}
	return steps
}

// blame says why a step's present way is refused.
func (v *verdict) blame(s *step) error {
	tried := s.ways[0]
	err := fmt.Errorf("in %s, %w", tried.file, v.harm)
	if tried.entry == "" || v.value != s.To {
		return err
	}
	return &object.HintedError{
		Err: err,
		Hint: "Both get their version from the images entry for " + tried.entry +
			", which weir does not split. Release them together, with a -w for each. " +
			"Or take the version out of that entry, and set each image in a patch.",
	}
}
