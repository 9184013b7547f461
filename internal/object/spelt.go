package object

import "cmp"

// MatchesName is Matches for an ID as Names spells it, which is all that reports and the history keep.
// A name that has no group fits any.
func (p Pattern) MatchesName(name string) bool {
	spelt, err := ParsePattern(name)
	if err != nil {
		return false
	}
	kind := GroupKind{Group: cmp.Or(spelt.group, p.group), Kind: spelt.kind}
	return p.Matches(ID{GroupKind: kind, Namespace: spelt.namespace, Name: spelt.name})
}
