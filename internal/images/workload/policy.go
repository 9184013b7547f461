package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// The policies, as they follow an annotation's prefix. Those that end in a dot are followed by a container's name.
const (
	Automated  = "automated"
	Locked     = "locked"
	LockedUser = "locked_user"
	LockedMsg  = "locked_msg"
	MinAge     = "min-age"
	Tag        = "tag."
	RolledBack = "rolled-back."
	ignore     = "ignore"
)

const ownPrefix = "weir.dev/"

// Spelling has the other ways in which policies may be written.
type Spelling struct {
	// Prefixes are read like weir's own, which overrules them, and each overrules the next.
	Prefixes []Prefix
	// ValuesDomain makes annotations such as "repository.DOMAIN/ALIAS" point into a release's values.
	ValuesDomain string
	// NewKeys is the prefix that policies are added under, if not weir's own.
	NewKeys string
}

// Prefix begins an annotation's key, and stands for the beginning of a policy's name.
type Prefix struct{ Key, Policy string }

func (s Spelling) valuePrefixes(part string) []string {
	prefixes := []string{part + "." + ownPrefix}
	if s.ValuesDomain != "" {
		prefixes = append(prefixes, part+"."+s.ValuesDomain+"/")
	}
	return prefixes
}

// Policy is what a workload's annotations say of its images.
type Policy struct {
	Automated, Locked, Ignored bool

	// annotations has those that set each policy, the one that counts first.
	annotations map[string][]annotation
	// newKeys begins the key of a policy that is added.
	newKeys string
}

type annotation struct{ key, value string }

// Value returns the value of a policy, or "" if it is not set.
func (p *Policy) Value(name string) string {
	if all := p.annotations[name]; len(all) > 0 {
		return all[0].value
	}
	return ""
}

// All gives each policy that is set.
func (p *Policy) All() map[string]string {
	all := map[string]string{}
	for name := range p.annotations {
		if p.Value(name) != "" {
			all[name] = p.Value(name)
		}
	}
	return all
}

// Lock says who locked the workload and why, as far as that is known.
func (p *Policy) Lock() string {
	text := "locked"
	if user := p.Value(LockedUser); user != "" {
		text += " by " + user
	}
	return strings.TrimSuffix(text+": "+p.Value(LockedMsg), ": ")
}

func isPolicy(name string) bool {
	return slices.Contains([]string{Automated, Locked, LockedUser, LockedMsg, MinAge, ignore}, name) ||
		strings.HasPrefix(name, Tag) || strings.HasPrefix(name, RolledBack)
}

func (w *Workload) readPolicy(annotations object.Fields, spelling Spelling) {
	w.annotations, w.newKeys = map[string][]annotation{}, cmp.Or(spelling.NewKeys, ownPrefix)
	keys := slices.Sorted(maps.Keys(annotations))
	for _, prefix := range append([]Prefix{{Key: ownPrefix}}, spelling.Prefixes...) {
		for _, key := range keys {
			if rest, found := strings.CutPrefix(key, prefix.Key); found && isPolicy(prefix.Policy+rest) {
				name := prefix.Policy + rest
				w.annotations[name] = append(w.annotations[name], annotation{key, annotations.Text(key)})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.annotations)) {
		w.check(name, w.annotations[name])
	}
	w.Automated = w.Value(Automated) == "true"
	w.Locked = w.Value(Locked) == "true"
	w.Ignored = w.Value(ignore) == "true"
	// An invalid value counts as a lock, so that a typo never leaves a workload unlocked.
	if mark := annotations.Text(ownPrefix + Locked); mark != "" && mark != "false" {
		w.Locked = true
	}
	strayFilter := w.hasStrayFilter(keys)
	for i := range w.Containers {
		w.readRule(&w.Containers[i], strayFilter)
	}
}

// hasStrayFilter reports whether a filter has a misspelt key, or names a container that the workload does not have.
func (w *Workload) hasStrayFilter(keys []string) bool {
	for name := range w.annotations {
		container, found := strings.CutPrefix(name, Tag)
		if found && w.Value(name) != "" && w.Container(container) == nil {
			return true
		}
	}
	return slices.ContainsFunc(keys, func(key string) bool {
		return strings.HasPrefix(key, ownPrefix+"tag") && !strings.HasPrefix(key, ownPrefix+Tag)
	})
}

func (w *Workload) check(name string, all []annotation) {
	first := all[0]
	for _, other := range all[1:] {
		if other.value != first.value {
			w.warn("Remove one.", "%s and %s disagree, and the first counts", first.key, other.key)
		}
	}
	_, container, perContainer := strings.Cut(name, ".")
	switch {
	case (name == Automated || name == Locked) && !slices.Contains([]string{"true", "false", ""}, first.value):
		w.warn("", `%s must be "true" or "false", not %q`, first.key, first.value)
	case perContainer && first.value != "" && w.Container(container) == nil:
		w.warn("Its containers are: "+w.Names(), "%s is for a container that the workload does not have", first.key)
	}
}

func (w *Workload) readRule(c *Container, strayFilter bool) {
	read := func(name string, parse func(string) error) {
		if w.Value(name) == "" {
			return
		}
		if err := parse(w.Value(name)); err != nil {
			c.BadRule = w.annotations[name][0].key + ": " + err.Error()
		}
	}
	read(Tag+c.Name, func(text string) (err error) {
		c.Rule.Filter, err = image.ParseFilter(text)
		return err
	})
	read(MinAge, func(text string) (err error) {
		c.Rule.MinAge, err = pace.ParseDuration(text)
		return err
	})
	read(RolledBack+c.Name, func(text string) (err error) {
		c.Rule.RolledBack, err = parseVersions(c.Ref.Name, text)
		return err
	})
	switch {
	case c.BadRule != "":
		w.warn("No image is chosen for container "+c.Name+" until it is put right.", "%s", c.BadRule)
	case c.Unreadable != "" && w.Automated:
		w.warn("", "container %s cannot be automated: %s", c.Name, c.Unreadable)
	case w.Automated && w.Value(Tag+c.Name) == "" && strayFilter:
		// The stray filter was probably meant for this container, which without one would take any tag.
		c.BadRule = "it has no filter, and the workload has one that fits no container"
		w.warn("Put the name right, or remove that filter.", "no image is chosen for container %s: %s", c.Name, c.BadRule)
	}
}

func parseVersions(name, list string) (refs []image.Ref, err error) {
	for version := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		ref := image.Ref{Name: name}
		ref.Tag, ref.Digest, _ = strings.Cut(version, "@")
		if ref.Tag != "" && !image.IsTag(ref.Tag) || ref.Digest != "" && !image.IsDigest(ref.Digest) {
			return nil, fmt.Errorf("%q is not a tag", version)
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// Set gives the edits that set a policy under every prefix that has it, or with no value, remove it.
func (p *Policy) Set(name, value string) (edits []Edit, err error) {
	at := func(key string) object.Path { return object.Path{"metadata", "annotations", key} }
	for _, a := range p.annotations[name] {
		if a.value != value {
			edits = append(edits, Edit{Path: at(a.key), From: a.value, To: value, Remove: value == ""})
		}
	}
	if len(p.annotations[name]) > 0 || value == "" {
		return edits, nil
	}
	if faults := validation.IsQualifiedName(p.newKeys + name); len(faults) > 0 {
		return nil, fmt.Errorf("%s cannot be an annotation: %s", p.newKeys+name, faults[0])
	}
	return []Edit{{Path: at(p.newKeys + name), To: value, Add: true}}, nil
}
