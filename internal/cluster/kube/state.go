package kube

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
)

// State is the little that weir keeps of a live object.
type State struct {
	UID, Version string
	Fingerprint  string
	// ByHand changes with the fields that people own. It is empty if they own none.
	ByHand string
	// Health takes a workload's pods into account, as far as they have been looked at.
	Health object.Health
	// Settled is the last condition other than Progressing that the store saw with this fingerprint. A workload that
	// ran well and is now being scaled is therefore still Healthy here.
	Settled object.Condition
	// Ended is Healthy or Failing for a Job or a Pod that has finished.
	Ended object.Condition
	// Generation is zero for the kinds that have none.
	Generation int64
	// Replicas is spec.replicas, or NoReplicas.
	Replicas int32

	// Gone is set if the object was deleted, or lost the owner label.
	Gone        bool
	Terminating bool
	Ignored     bool
	// Current is kstatus's verdict on an object that is not Healthy here. Only some selections ask for it.
	Current bool
	// Managed is set if the source's manager has applied it.
	Managed bool
	// OwnsReplicas is set if that manager owns a field of that name.
	OwnsReplicas bool
	// LacksAccountCopy is set if it owns only one of the two fields that name a pod's account.
	LacksAccountCopy bool

	// pendingClass is the storage class of a claim that is not bound.
	pendingClass string
	// unready is set for a workload that is not healthy.
	unready *unready
}

// NoReplicas is State.Replicas where an object has none.
const NoReplicas = -1

// ManualManagers are patterns for the field managers of tools that people use by hand.
type ManualManagers []string

// DefaultManualManagers leaves out kubectl create, which owns every default, and kubectl
// rollout, whose restart must not be undone by a second one.
var DefaultManualManagers = ManualManagers{
	"kubectl", "kubectl-edit", "kubectl-patch", "kubectl-label", "kubectl-annotate", "kubectl-set", "kubectl-replace",
	"kubectl-client-side-apply", "kubectl.exe", "k9s", "dashboard", "node-fetch", "Mozilla", "curl",
}

// Made reports whether a person made the entry. Scaling does not count: a
// manifest with no replicas leaves them open.
func (h ManualManagers) Made(entry Entry) bool {
	return entry.Subresource == "" && h.Include(entry.Manager)
}

// IncludeAll reports whether no manager is anything else, such as a controller.
func (h ManualManagers) IncludeAll(managers []string) bool {
	return !slices.ContainsFunc(managers, func(manager string) bool { return !h.Include(manager) })
}

// Include reports whether a manager is one of them.
func (h ManualManagers) Include(manager string) bool {
	return slices.ContainsFunc(h, func(pattern string) bool {
		matched, _ := path.Match(pattern, manager) // a malformed pattern matches nothing
		return matched
	})
}

// reports says whether the object's body can tell anything of its health.
func (r Resource) reports() bool { return r.HasStatus || !r.BuiltIn() }

// stateOf keeps what an app needs to know of an object that a manager applies.
func (s Selection) stateOf(resource Resource, live *Live, manager string) State {
	state := State{
		UID: string(live.UID), Version: live.ResourceVersion,
		Fingerprint: s.Fingerprint(live, manager),
		Generation:  live.Generation,
		Health:      object.Health{Condition: object.Healthy},
		Replicas:    NoReplicas,
		Terminating: live.DeletionTimestamp != nil,
		Ignored:     s.Aliases.Pauses(live.Labels, live.Annotations),
		Managed:     live.Applied(manager) != nil,
	}
	var byHand []byte
	for _, entry := range live.ManagedFields {
		if s.ManualManagers.Made(entry) {
			byHand = appendEntry(byHand, entry)
		}
	}
	if byHand != nil {
		state.ByHand = object.Digest(byHand)
	}
	owns := func(field string) bool {
		own := live.Applied(manager)
		return own != nil && own.FieldsV1 != nil && bytes.Contains(own.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	}
	if resource.reports() {
		state.LacksAccountCopy = resource.BuiltIn() && owns("serviceAccountName") != owns("serviceAccount")
		fields := live.Fields()
		state.Health = health.Of(resource.GroupKind, fields)
		if s.KStatus && state.Health.Condition != object.Healthy {
			state.Current = health.Current(resource.GroupKind, fields)
		}
		state.unready = unreadyOf(resource, live, fields, state.Health)
		if replicas, ok := fields.Get("spec", "replicas").(int64); ok {
			state.Replicas = int32(replicas)
			state.OwnsReplicas = owns("replicas")
		}
		state.Ended = endOf(resource.GroupKind, fields, state.Health)
		if resource.GroupKind == object.Claim && state.Health.Condition == object.Progressing && !state.Terminating {
			state.pendingClass = fields.Text("spec", "storageClassName")
		}
	}
	if state.Terminating {
		state.Health, state.unready = object.Health{Condition: object.Progressing, Reason: Terminating(live)}, nil
	}
	return state
}

// WithHealth gives the state with a health that nothing else bears on.
func (s State) WithHealth(health object.Health) State {
	s.Health, s.Current, s.unready, s.pendingClass = health, false, nil, ""
	return s
}

// endOf gives State.Ended.
func endOf(kind object.GroupKind, fields object.Fields, own object.Health) object.Condition {
	phase := fields.Text("status", "phase")
	ends := kind == object.Job || kind == object.Pod && (phase == "Succeeded" || phase == "Failed")
	if ends && (own.Condition == object.Healthy || own.Condition == object.Failing) {
		return own.Condition
	}
	return ""
}

// sameSpec reports whether two states are of one object at one generation.
func (s State) sameSpec(other State) bool {
	return s.UID == other.UID && s.Generation == other.Generation
}

// after adds to a new version what only the one before it can tell: whether this spec has been healthy, and what was
// wrong with its pods, which stands until they are looked at again.
func (s State) after(old State) State {
	if s.unready != nil && s.sameSpec(old) {
		workload := s.unready.workload
		wasHealthy := old.Health.Condition == object.Healthy || old.unready != nil && old.unready.workload.RolledOut
		workload.RolledOut = workload.RolledOut || wasHealthy
		s.unready = &unready{workload: workload, pods: s.unready.pods}
		s = s.WithTrouble(old.Trouble())
	}
	return s.settledAfter(old)
}

func (s State) settledAfter(old State) State {
	// Two applies within one second can share a fingerprint, so a new spec counts as the old one only if it is scaled.
	sameVersion := old.Fingerprint == s.Fingerprint && (s.sameSpec(old) || s.Replicas != old.Replicas)
	if s.Health.Condition != object.Progressing {
		s.Settled = s.Health.Condition
	} else if sameVersion {
		s.Settled = old.Settled
	}
	return s
}

// Terminating says that an object is being deleted, and what it waits for.
func Terminating(live *Live) string {
	if len(live.Finalizers) == 0 {
		return "terminating"
	}
	return "terminating, held by finalizer " + strings.Join(live.Finalizers, ", ")
}
