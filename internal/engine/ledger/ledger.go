// Package ledger records what a source has applied, in the cluster itself.
// Only what it lists is ever pruned, so a lost ledger deletes nothing.
package ledger

import (
	"iter"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// shardSize keeps a shard near 70 KiB, so that rewriting one for a one-line commit is quick.
const shardSize = 1000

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

// equal compares the operations by address, since one that is in a head is replaced and never changed.
func (h Head) equal(other Head) bool {
	return h.Origin.Equal(other.Origin) && slices.Equal(h.Bases, other.Bases) &&
		h.Searched == other.Searched && slices.Equal(h.Unsearched, other.Unsearched) &&
		h.Warrant == other.Warrant && h.Operation == other.Operation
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
func (l *Ledger) Problems() []object.Problem {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.damaged
}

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
	if !head.equal(l.head) {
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
		p.shard.ids[id] = struct{}{}
		p.shard.dirty = true
		l.entries[id] = p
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
