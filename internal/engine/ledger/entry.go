package ledger

import (
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// Entry is what the ledger knows of one object.
type Entry struct {
	Version string `json:"version"`
	// UID is empty until the object has been applied.
	UID  string `json:"uid,omitempty"`
	Unit string `json:"unit"`
	// Generation is that of the last render that had the object.
	object.Generation
	// Digest is that of the manifest last applied. It is empty while an apply's outcome is unknown.
	Digest      string `json:"digest,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Pending is written before the object is created, so that a crash orphans
	// nothing. While it is set, the object may exist with a UID not yet recorded.
	Pending bool `json:"pending,omitempty"`
	// Inherited is set on an object that another tool applied, until it has the owner label.
	Inherited bool `json:"inherited,omitempty"`
	// Keep is set if the manifest forbade pruning.
	Keep bool `json:"keep,omitempty"`
	// Ended is how a Job with a TTL finished, which nothing else tells once it is gone.
	Ended object.Condition `json:"ended,omitempty"`
	// SecretFields are those that were filled from a secret variable, as JSON pointers, one to a line.
	SecretFields string `json:"secretFields,omitempty"`
	// Revision and Time (in Unix seconds) are those of the last apply.
	Revision string `json:"revision,omitempty"`
	Time     int64  `json:"time,omitempty"`
	// Restored is set if that apply only put back what Revision had, while the app was at or before another commit.
	Restored bool `json:"restored,omitempty"`
	// Changed is set if that apply sent the same manifest again, as a repair does. It is the one that first sent it.
	Changed *Write `json:"changed,omitempty"`
	// Healthy has the commits whose version of a workload was healthy until it was replaced, newest first, one to a line.
	Healthy string `json:"healthy,omitempty"`
	Hold    Hold   `json:"hold,omitzero"`
	// Wave is that of the manifest, by which deletions are ordered too.
	Wave int32 `json:"wave,omitempty"`
	// Run is set for a hook that has been started.
	Run *HookRun `json:"run,omitempty"`
}

// Write is the commit and the time, in Unix seconds, of an apply.
type Write struct {
	Revision string `json:"revision,omitempty"`
	Time     int64  `json:"time"`
}

// LastChange is the apply that brought the manifest which the object has now.
func (e *Entry) LastChange() Write {
	if e.Changed != nil {
		return *e.Changed
	}
	return Write{Revision: e.Revision, Time: e.Time}
}

// SecretPaths are the fields that a diff must mask, even once the variable has another value.
func (e *Entry) SecretPaths() []object.Path { return SplitPaths(e.SecretFields) }

// SplitPaths reads what JoinPaths has written.
func SplitPaths(pointers string) []object.Path {
	var paths []object.Path
	for pointer := range strings.SplitSeq(pointers, "\n") {
		if path, err := object.ParsePointer(pointer); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// JoinPaths writes paths as SecretFields holds them: JSON pointers, sorted, one to a line.
func JoinPaths(paths []object.Path) string {
	var pointers []string
	for _, path := range paths {
		pointers = append(pointers, path.Pointer())
	}
	slices.Sort(pointers)
	return strings.Join(slices.Compact(pointers), "\n")
}

// Hold is why an object that left git has not been deleted.
type Hold struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
}

// Reason is a kind of hold.
type Reason string

// The reasons that are worked out afresh in each sync, and lift when their cause clears.
const (
	PruningOff   Reason = "pruning-off"
	RenderFailed Reason = "render-failed"
	ApplyFailed  Reason = "apply-failed"
	InUse        Reason = "in-use"
	Ignored      Reason = "ignored"
	Unchecked    Reason = "unchecked"
	// ContentsHeld is a Namespace or CRD that waits for other deletions.
	ContentsHeld Reason = "contents-held"
)

// The reasons that are part of an ordinary change, and lift as it completes.
const (
	// Unreleased is an object that may have moved into a chart which is not yet released.
	Unreleased Reason = "unreleased"
	// Moved is an object that is now in another source's paths, and waits for that source to take it.
	Moved Reason = "moved"
	// Waits is an object whose app waits, as for another app or a hook, before it applies the commit.
	Waits Reason = "waits"
	// Needed is an object that a pod or a workload still uses.
	Needed Reason = "needed"
	// Queued is an object that waits for the finalizer of an earlier deletion.
	Queued Reason = "queued"
	// Confirmed is a deletion that a person has allowed, and that waits for others to end.
	Confirmed Reason = "confirmed"
)

// Passing reports whether the hold is part of an ordinary change.
func (r Reason) Passing() bool { return r == Unreleased || r == Moved || r == Waits || r.Decided() }

// Decided reports whether the deletion has got past every doubt about git, and waits only for the cluster.
func (r Reason) Decided() bool { return r == Needed || r == Queued || r == Confirmed }

// The reasons that stand until the deletion is confirmed, or the object returns to git.
const (
	EmptyRender Reason = "empty-render"
	OverLimit   Reason = "over-limit"
	OtherOrigin Reason = "other-origin"
	HoldsData   Reason = "data"
)

// Stands reports whether only a person can lift the hold.
func (r Reason) Stands() bool {
	return r == EmptyRender || r == OverLimit || r == OtherOrigin || r == HoldsData
}
