package ledger

import (
	"encoding/json"

	"github.com/weir-gitops/weir/internal/object"
)

// Operation is how far an app with hooks or waves has come with one version of its manifests, or with its deletion.
// One that is in a head is replaced, and never changed.
type Operation struct {
	// ID is random, so that the same manifests are another operation when git returns to them.
	ID string `json:"id"`
	// Content is a digest of all the manifests, and Revision the commit that brought them.
	Content  string `json:"content"`
	Revision string `json:"revision,omitempty"`
	// Passed counts the waves that are over, of all phases.
	Passed int  `json:"passed,omitempty"`
	Done   bool `json:"done,omitempty"`
	// Failed is set once anything has failed for good, which starts the SyncFail hooks.
	Failed bool `json:"failed,omitempty"`
	// NoHooks is set for going back to a pinned commit without them.
	NoHooks bool `json:"noHooks,omitempty"`
	// Deletion is set if it is that of the app.
	Deletion bool `json:"deletion,omitempty"`
	// OnDelete are the hooks for the app's deletion, by which time its source may have gone.
	OnDelete []StoredHook `json:"onDelete,omitempty"`
}

// Open reports whether there is an operation, and it has more to do.
func (o *Operation) Open() bool { return o != nil && !o.Done }

// StoredHook is a manifest that is kept for later.
type StoredHook struct {
	Manifest json.RawMessage `json:"manifest"`
	Origin   object.Origin   `json:"origin"`
	Unit     string          `json:"unit"`
	// SecretFields are as in an Entry.
	SecretFields string `json:"secretFields,omitempty"`
}

// HookRun is one run of a hook. It is stored before the object is created, in the entry whose Digest is then set by
// the creation. One that is in an entry is replaced, and never changed.
type HookRun struct {
	Operation string       `json:"operation"`
	Phase     object.Phase `json:"phase"`
	// Of is the name of the hook, if the object's own has been generated from that.
	Of string `json:"of,omitempty"`
	// Replaces is the UID of the object that had the name before. Any other is this run's.
	Replaces string `json:"replaces,omitempty"`
	// Ended is Healthy or Failing once it has, and Why is the cause of a failure.
	Ended object.Condition `json:"ended,omitempty"`
	Why   string           `json:"why,omitempty"`
	Cleanup
}

// Cleanup is what is still to be done with a hook's object once its end is stored.
type Cleanup struct {
	DeleteIfSucceeded bool `json:"deleteIfSucceeded,omitempty"`
	DeleteIfFailed    bool `json:"deleteIfFailed,omitempty"`
	// TTL is a Job's ttlSecondsAfterFinished. The Job gets it only then, or it could be gone before weir has seen how
	// it ended.
	TTL *int64 `json:"ttl,omitempty"`
}

// Running reports whether there is a run whose end has not been seen.
func (r *HookRun) Running() bool { return r != nil && r.Ended == "" }
