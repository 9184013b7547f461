package object

import (
	"slices"
	"strings"
)

// protection is what a mark keeps from happening to an object.
type protection int

const (
	// untouched forbids every write.
	untouched protection = iota
	// neverUpdated allows creating and deleting.
	neverUpdated
	neverPruned
	// neverRepaired is for an object of a chart, which upgrades still write.
	neverRepaired
	// othersFieldsKept forbids removing the fields that kubectl has set.
	othersFieldsKept
)

// mark is another tool's annotation, or label, that protects an object.
type mark struct {
	key, value string
	protects   protection
}

const fluxPrefix = "kustomize.toolkit.fluxcd.io/"

var marks = []mark{
	{fluxPrefix + "reconcile", "disabled", untouched},
	{fluxPrefix + "ssa", "Ignore", untouched},
	{fluxPrefix + "ssa", "IfNotPresent", neverUpdated},
	{fluxPrefix + "ssa", "Merge", othersFieldsKept},
	{fluxPrefix + "prune", "disabled", neverPruned},
	{"argocd.argoproj.io/sync-options", "Prune=false", neverPruned},
	{"argocd.argoproj.io/sync-options", "Prune=confirm", neverPruned},
	{"helm.sh/resource-policy", "keep", neverPruned},
	{"helm.toolkit.fluxcd.io/driftDetection", "disabled", neverRepaired},
	// kpt and Config Sync.
	{"cli-utils.sigs.k8s.io/on-remove", "keep", neverPruned},
	{"client.lifecycle.config.k8s.io/deletion", "detach", neverPruned},
	{"client.lifecycle.config.k8s.io/mutation", "ignore", neverUpdated},
	{"kapp.k14s.io/delete-strategy", "orphan", neverPruned},
	{"kapp.k14s.io/update-strategy", "skip", neverUpdated},
	{"addonmanager.kubernetes.io/mode", "EnsureExists", neverUpdated},
}

// marked reports whether any mark gives a protection. A value may be one of a list, and in any case.
func marked(labels, annotations map[string]string, wanted protection) bool {
	return slices.ContainsFunc(marks, func(m mark) bool {
		return m.protects == wanted && (lists(annotations[m.key], m.value) || lists(labels[m.key], m.value))
	})
}

// lists reports whether a comma-separated list has any of the words, in any letter case.
func lists(list string, words ...string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(strings.TrimSpace(item), word) }) {
			return true
		}
	}
	return false
}

// forbidsPruning looks for weir's mark, and other tools'.
func forbidsPruning(labels, annotations map[string]string) bool {
	own := annotations[PruneAnnotation]
	return own != "" && own != "true" || marked(labels, annotations, neverPruned)
}

// ForbidsRepair reports whether a chart's object is marked to keep the edits that are made to it.
func ForbidsRepair(labels, annotations map[string]string) bool {
	return marked(labels, annotations, neverRepaired)
}

// Alias is an annotation of a tool that weir stands in for. It pauses an object, or only keeps it from being pruned.
type Alias struct {
	Key, Value string
	Pauses     bool
}

// Aliases are obeyed like weir's own annotations.
type Aliases []Alias

// Pauses reports whether a live object is marked to be left alone. Nothing checks
// what is typed there, so any value of weir's own annotation but "false" counts.
func (a Aliases) Pauses(labels, annotations map[string]string) bool {
	own := annotations[IgnoreAnnotation]
	return own != "" && !strings.EqualFold(own, "false") || a.marks(annotations, true) ||
		marked(labels, annotations, untouched)
}

// ForbidsPruning reports whether any mark against pruning is set.
func (a Aliases) ForbidsPruning(labels, annotations map[string]string) bool {
	return forbidsPruning(labels, annotations) || a.marks(annotations, false)
}

func (a Aliases) marks(annotations map[string]string, pauses bool) bool {
	return slices.ContainsFunc(a, func(alias Alias) bool {
		return alias.Pauses == pauses && annotations[alias.Key] == alias.Value
	})
}

// Read adds to a manifest's directives what the aliases among its annotations ask for.
func (a Aliases) Read(fields Fields, into *Directives) {
	if fields.Map("metadata", "annotations") == nil {
		return
	}
	annotations := stringMap(fields.Map("metadata", "annotations"))
	into.Ignore = into.Ignore || a.marks(annotations, true)
	into.NoPrune = into.NoPrune || a.marks(annotations, false)
}
