// Package ledger records what a source has applied, in the cluster itself.
// Only what it lists is ever pruned, so a lost ledger deletes nothing.
package ledger

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// shardSize keeps a shard near 70 KiB, so that rewriting one for a one-line commit is quick.
const shardSize = 1000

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

// Head is what the ledger knows of the source as a whole.
type Head struct {
	Origin Origin `json:"origin"`
	// Bases are the paths that kustomizations include, or once did.
	Bases []string `json:"bases,omitempty"`
	// Searched is set once the cluster has been searched for what another tool applied, but for the API groups in
	// Unsearched.
	Searched   bool     `json:"searched,omitempty"`
	Unsearched []string `json:"unsearched,omitempty"`
	// Warrant is a digest of the spec for which the app was last lent weir's own rights.
	Warrant string `json:"warrant,omitempty"`
	// Operation is nil unless the app has hooks or waves.
	Operation *Operation `json:"operation,omitempty"`
}

// Origin is the repo and the paths that a ledger was written for.
type Origin struct {
	Repo  string   `json:"repo"`
	Paths []string `json:"paths"`
	// DefaultNamespace is where the objects that give none were put.
	DefaultNamespace string `json:"defaultNamespace"`
	// Cluster is the server that the objects are in. It is empty if that is the one which has the ledger.
	Cluster string `json:"cluster,omitempty"`
}

// Equal reports whether two origins are the same.
func (o Origin) Equal(other Origin) bool {
	return o.Repo == other.Repo && slices.Equal(o.Paths, other.Paths) &&
		o.DefaultNamespace == other.DefaultNamespace && o.Cluster == other.Cluster
}

// Ledger is a source's ledger in memory. Changes last only once it is saved.
// It is safe for concurrent use.
type Ledger struct {
	owner object.Owner

	mu      sync.RWMutex
	entries map[object.ID]*placed
	// kinds counts the entries, so that no pass has to go through them all to learn what to watch.
	kinds  map[kindVersion]int
	shards []*shard
	head   Head
	// headRecord is where the head is stored.
	headRecord record
	// found is set if any of it is in the cluster.
	found bool
	// damaged are the stored parts that could not be read.
	damaged []object.Problem

	saving sync.Mutex
}

type kindVersion struct {
	object.GroupKind
	version string
}

type placed struct {
	Entry
	shard *shard
}

// shard is one stored part. An entry stays in the shard in which it was first
// put, so that one change rewrites one shard and nothing is ever moved.
type shard struct {
	record
	ids map[object.ID]struct{}
	// damaged shards are left as they are, for a person to look at.
	damaged bool
}

// New makes an empty ledger.
func New(owner object.Owner) *Ledger {
	return &Ledger{
		owner:      owner,
		entries:    map[object.ID]*placed{},
		kinds:      map[kindVersion]int{},
		headRecord: record{part: headPart},
	}
}

// Found reports whether the cluster holds a ledger of this source.
func (l *Ledger) Found() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.found
}

// Problems are warnings of stored parts that could not be read.
func (l *Ledger) Problems() []object.Problem { return l.damaged }

// Head returns the head, which is zero in a new ledger.
func (l *Ledger) Head() Head {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.head
}

// SetHead replaces the head.
func (l *Ledger) SetHead(head Head) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !head.Origin.Equal(l.head.Origin) || !slices.Equal(head.Bases, l.head.Bases) || head.Operation != l.head.Operation ||
		head.Warrant != l.head.Warrant || head.Searched != l.head.Searched || !slices.Equal(head.Unsearched, l.head.Unsearched) {
		l.head, l.headRecord.dirty = head, true
	}
}

// Len counts the entries.
func (l *Ledger) Len() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.entries)
}

// Get returns an object's entry.
func (l *Ledger) Get(id object.ID) (Entry, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if p := l.entries[id]; p != nil {
		return p.Entry, true
	}
	return Entry{}, false
}

// All visits the entries in no order. The loop must not call the ledger.
func (l *Ledger) All() iter.Seq2[object.ID, Entry] {
	return func(yield func(object.ID, Entry) bool) {
		l.mu.RLock()
		defer l.mu.RUnlock()
		for id, p := range l.entries {
			if !yield(id, p.Entry) {
				return
			}
		}
	}
}

// Kinds gives the kinds that are listed, each with one of the versions in which it was applied.
func (l *Ledger) Kinds() map[object.GroupKind]string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	versions := map[object.GroupKind]string{}
	for kind, n := range l.kinds {
		if n > 0 {
			versions[kind.GroupKind] = max(versions[kind.GroupKind], kind.version)
		}
	}
	return versions
}

// Edit changes an entry, and adds it if need be.
func (l *Ledger) Edit(id object.ID, edit func(*Entry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.entries[id]
	if p == nil {
		p = &placed{shard: l.shardWithRoom()}
		p.shard.ids[id], p.shard.dirty, l.entries[id] = struct{}{}, true, p
	} else {
		l.kinds[kindVersion{id.GroupKind, p.Version}]--
	}
	before := p.Entry
	edit(&p.Entry)
	l.kinds[kindVersion{id.GroupKind, p.Version}]++
	p.shard.dirty = p.shard.dirty || p.Entry != before
}

// Remove drops an entry.
func (l *Ledger) Remove(id object.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.entries[id]; p != nil {
		l.kinds[kindVersion{id.GroupKind, p.Version}]--
		delete(l.entries, id)
		delete(p.shard.ids, id)
		p.shard.dirty = true
	}
}

func (l *Ledger) shardWithRoom() *shard {
	for i := 0; ; i++ {
		if s := l.shard(i); len(s.ids) < shardSize && !s.damaged {
			return s
		}
	}
}

func (l *Ledger) shard(i int) *shard {
	for len(l.shards) <= i {
		l.shards = append(l.shards, &shard{record: record{part: shardPart(len(l.shards))}, ids: map[object.ID]struct{}{}})
	}
	return l.shards[i]
}
