package object

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The annotations by which Argo CD, and Helm, order a sync. For each pair, Argo CD's overrules Helm's.
const (
	HookAnnotation           = "argocd.argoproj.io/hook"
	HelmHookAnnotation       = "helm.sh/hook"
	WaveAnnotation           = "argocd.argoproj.io/sync-wave"
	helmWaveAnnotation       = "helm.sh/hook-weight"
	hookPolicyAnnotation     = "argocd.argoproj.io/hook-delete-policy"
	helmHookPolicyAnnotation = "helm.sh/hook-delete-policy"
)

var orderAnnotations = []string{
	HookAnnotation, HelmHookAnnotation, WaveAnnotation, helmWaveAnnotation, hookPolicyAnnotation, helmHookPolicyAnnotation,
}

// Phase is a part of a sync, or of an app's deletion, by Argo CD's name for it.
type Phase string

// The phases.
const (
	PreSync    Phase = "PreSync"
	Sync       Phase = "Sync"
	PostSync   Phase = "PostSync"
	SyncFail   Phase = "SyncFail"
	PreDelete  Phase = "PreDelete"
	PostDelete Phase = "PostDelete"
)

var phases = []Phase{PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete}

// helmEvents are Helm's names for each phase.
var helmEvents = map[Phase][]string{
	PreSync:    {"pre-install", "pre-upgrade"},
	PostSync:   {"post-install", "post-upgrade"},
	PreDelete:  {"pre-delete"},
	PostDelete: {"post-delete"},
}

// Syncs reports whether the phase is part of a sync that goes well.
func (p Phase) Syncs() bool { return p == PreSync || p == Sync || p == PostSync }

// Deletes reports whether the phase is part of an app's deletion.
func (p Phase) Deletes() bool { return p == PreDelete || p == PostDelete }

// Place is the phase and the wave in which an object is applied.
type Place struct {
	Phase Phase
	Wave  int32
}

// Compare orders by phase, and then by wave.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(slices.Index(phases, p.Phase), slices.Index(phases, other.Phase)), cmp.Compare(p.Wave, other.Wave))
}

// Hook is how an object is run, once in a sync, rather than kept equal to git.
type Hook struct {
	// Phases are in order. There are none if it never runs.
	Phases []Phase
	// Once is set for a hook that runs only on the first install.
	Once bool
	// Generated is set if each run gets a name of its own. The object's name is then only the prefix of those names.
	Generated                         bool
	DeleteIfSucceeded, DeleteIfFailed bool
}

// Runs reports whether an object of a kind may do some work when it is created, so that a hook must be created anew.
func (gk GroupKind) Runs() bool { return gk == Job || gk == Pod || !gk.BuiltIn() }

// GeneratedMark replaces the generateName of a hook that NameHook has named. New removes it.
const GeneratedMark = "named-by-weir"

// GeneratedName names a hook that has only a generateName, or gives "" if the annotations are not those of a hook.
// It has the phase and the wave, since several hooks may share a generateName.
func GeneratedName(generateName string, annotations map[string]string) string {
	var o Object
	o.readOrder(annotations, true)
	if generateName == "" || o.Hook == nil && len(o.Notes) == 0 {
		return ""
	}
	name := strings.TrimRight(generateName, "-.") + "-"
	if o.Hook != nil && len(o.Hook.Phases) > 0 {
		name += strings.ToLower(string(o.Hook.Phases[0]))
	}
	if o.Wave != 0 {
		name += strconv.Itoa(int(o.Wave))
	}
	return strings.TrimSuffix(name, "-")
}

// NameHook gives a manifest its name if it is a hook with only a generateName.
func NameHook(fields Fields) {
	name := GeneratedName(fields.Text("metadata", "generateName"), stringMap(fields.Map("metadata", "annotations")))
	if name != "" && fields.Get("metadata", "name") == nil {
		fields.Set(name, "metadata", "name")
		fields.Set(GeneratedMark, "metadata", "generateName")
	}
}

// readOrder reads the wave and the hook. If either is invalid, the object goes first, so that its error holds back
// every object that may have been meant to wait for it.
func (o *Object) readOrder(annotations map[string]string, generated bool) {
	errorsBefore := Errors(o.Notes)
	o.readWave(annotations)
	o.readHook(annotations, generated)
	if Errors(o.Notes) > errorsBefore {
		o.Hook, o.Phase, o.Wave = nil, PreSync, math.MinInt32
	}
}

func (o *Object) readWave(annotations map[string]string) {
	key := firstGiven(annotations, WaveAnnotation, helmWaveAnnotation)
	if annotations[key] == "" {
		return
	}
	wave, err := strconv.ParseInt(strings.TrimSpace(annotations[key]), 10, 32)
	if err != nil {
		o.note(Error, fmt.Sprintf("%s must be a whole number, not %q", key, annotations[key]), "")
	}
	o.Wave = int32(wave)
}

func (o *Object) readHook(annotations map[string]string, generated bool) {
	key := firstGiven(annotations, HookAnnotation, HelmHookAnnotation)
	moments := annotations[key]
	if moments == "" || lists(moments, "crd-install") {
		return
	}
	hook := &Hook{Generated: generated}
	for _, phase := range phases {
		if (lists(moments, string(phase)) || lists(moments, helmEvents[phase]...)) && !lists(moments, "Skip") {
			hook.Phases = append(hook.Phases, phase)
		}
	}
	if key == HookAnnotation {
		o.checkWords(key, moments, "PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete", "Skip")
	} else if len(hook.Phases) == 0 {
		o.note(Warning, fmt.Sprintf("is not applied: it is a hook (%s: %q) for a moment at which weir runs none", key, moments),
			"To have it applied like any other object, remove that annotation.")
	}
	isInstall := lists(moments, "pre-install", "post-install") && !lists(moments, "pre-upgrade", "post-upgrade")
	hook.Once = isInstall && o.ID.Runs()

	o.checkWords(hookPolicyAnnotation, annotations[hookPolicyAnnotation], "BeforeHookCreation", "HookSucceeded", "HookFailed")
	policies := annotations[hookPolicyAnnotation] + "," + annotations[helmHookPolicyAnnotation]
	hook.DeleteIfSucceeded = lists(policies, "HookSucceeded", "hook-succeeded")
	hook.DeleteIfFailed = lists(policies, "HookFailed", "hook-failed")

	// A hook that is never deleted and does no work, such as an account or a ConfigMap, becomes an ordinary object in
	// that phase, so that its drift is repaired.
	stays := !o.ID.Runs() && !generated && !hook.DeleteIfSucceeded
	if stays && len(hook.Phases) > 0 && hook.Phases[0].Syncs() {
		o.Phase = hook.Phases[0]
		return
	}
	o.Hook = hook
}

// checkWords notes an error for each word in a list that is not a known one.
func (o *Object) checkWords(key, list string, known ...string) {
	for word := range strings.SplitSeq(list, ",") {
		word = strings.TrimSpace(word)
		if word != "" && !lists(word, known...) {
			o.note(Error, fmt.Sprintf("%s cannot have %q", key, word), "It takes "+strings.Join(known, ", ")+".")
		}
	}
}

func firstGiven(annotations map[string]string, key, fallback string) string {
	if annotations[key] != "" {
		return key
	}
	return fallback
}
