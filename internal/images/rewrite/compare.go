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

// comparison is how a render differs from what the steps intend.
type comparison struct {
	// missed are the steps whose field did not get its new value.
	missed []*step
	// sideEffect is the first change that was not intended. value is what that set, and is never shown, since it may be
	// a secret.
	sideEffect error
	value      string
}

var errNoEffect = errors.New("an edit has no effect on it")

func noEffect(s *step) error {
	return &object.HintedError{
		Err: fmt.Errorf("%s: %w in %s", s.Path, errNoEffect, s.candidates[0].file),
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

func compare(before, after render.Result, steps []*step) (v comparison) {
	if err := whyNotRendered(after); err != nil {
		return comparison{sideEffect: err}
	}
	if len(before.Objects) != len(after.Objects) {
		return comparison{sideEffect: errAddsOrRemoves}
	}
	wanted := map[object.ID][]*step{}
	for _, s := range steps {
		wanted[s.change.Object.ID] = append(wanted[s.change.Object.ID], s)
	}
	for i, old := range before.Objects {
		switch next := after.Objects[i]; {
		case old.ID != next.ID:
			return comparison{sideEffect: fmt.Errorf("the edit would rename %s", name(old.ID))}
		case old.Digest != next.Digest || wanted[old.ID] != nil:
			v.compareObject(old, next, wanted[old.ID])
		}
	}
	return v
}

// name spells an ID for a message, with no namespace if the manifest gives none.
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

func (v *comparison) compareObject(old, next *object.Object, steps []*step) {
	was, is := leaves(old), leaves(next)
	for _, s := range steps {
		if now, present := is[s.Path.Pointer()]; present && now.value != s.To || !present && !s.Remove {
			v.missed = append(v.missed, s)
		}
		delete(was, s.Path.Pointer())
		delete(is, s.Path.Pointer())
	}
	for _, pointer := range slices.Concat(slices.Sorted(maps.Keys(is)), slices.Sorted(maps.Keys(was))) {
		if was[pointer] != is[pointer] && v.sideEffect == nil {
			v.value = fmt.Sprint(is[pointer].value)
			v.sideEffect = &object.HintedError{
				Err: fmt.Errorf("the edit would also change %s of %s", cmp.Or(is[pointer].path, was[pointer].path),
					name(old.ID)),
				Hint: "They share an images entry, a patch, a YAML anchor or a replacement. " +
					"Name each with -w to move them together, or give each a value of its own.",
			}
		}
	}
}

// suspects returns the steps that set the value of the side effect, or all of them if none does.
func (v *comparison) suspects(steps []*step) []*step {
	if setters := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.To != v.value }); len(setters) > 0 {
		return setters
	}
	return steps
}

// blame explains why a step's current candidate is refused.
func (v *comparison) blame(s *step) error {
	tried := s.candidates[0]
	err := fmt.Errorf("in %s, %w", tried.file, v.sideEffect)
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
