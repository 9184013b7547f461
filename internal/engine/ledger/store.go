package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// format is the version of the head and the shards. A field may be added under
// the same version only if an older release can drop it without harm.
const format = 1

const (
	headPart = "ledger"
	// maxShards bounds what a Secret with a wrong label can make Load allocate.
	maxShards = 10_000
)

func shardPart(i int) string { return headPart + "-" + strconv.Itoa(i) }

// shardIndex is the inverse of shardPart. It reports false for any other part.
func shardIndex(part string) (int, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(part, headPart+"-"))
	return i, err == nil && i >= 0 && i < maxShards
}

type storedHead struct {
	Format int `json:"format"`
	Head
}

type storedShard struct {
	Format  int           `json:"format"`
	Entries []storedEntry `json:"entries"`
}

type storedEntry struct {
	object.ID
	Entry
}

// Load reads a source's ledger. If there is none, it is empty.
func Load(ctx context.Context, client *kube.Client, owner object.Owner) (*Ledger, error) {
	defer client.StateSlots().Acquire(ctx)()
	parts := map[string]*kube.Live{}
	query := stateSecrets(owner)
	query.MetadataOnly = false
	_, err := client.List(ctx, query, func(secret *kube.Live) bool {
		if part := secret.Labels[partLabel]; secret.Name == owner.StateName(part) {
			parts[part] = secret
		}
		return true
	})
	if err != nil {
		return nil, unreadable(owner, err)
	}
	return fromParts(owner, parts)
}

// LoadSmall is Load for a ledger that is thought to have one shard. It asks for the parts by name, since for a list the
// server goes through the Secrets of all apps. It falls back on Load at any sign that there may be more.
func LoadSmall(ctx context.Context, client *kube.Client, owner object.Owner) (*Ledger, error) {
	parts, err := getParts(ctx, client, owner, headPart, shardPart(0), shardPart(1))
	if err != nil {
		return nil, unreadable(owner, err)
	}
	if parts[headPart] == nil || parts[shardPart(0)] == nil || parts[shardPart(1)] != nil {
		return Load(ctx, client, owner)
	}
	l, err := fromParts(owner, parts)
	if err == nil && (l.Len() >= shardSize || len(l.damaged) > 0) {
		return Load(ctx, client, owner)
	}
	return l, err
}

// getParts leaves out those that do not exist.
func getParts(ctx context.Context, client *kube.Client, owner object.Owner, names ...string) (map[string]*kube.Live, error) {
	defer client.StateSlots().Acquire(ctx)()
	parts := map[string]*kube.Live{}
	for _, part := range names {
		secret, err := client.Get(ctx, kube.Secrets.At(owner.Namespace, owner.StateName(part)))
		if err == nil {
			parts[part] = secret
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return parts, nil
}

func fromParts(owner object.Owner, parts map[string]*kube.Live) (*Ledger, error) {
	l := New(owner)
	for _, part := range slices.Sorted(maps.Keys(parts)) {
		if err := l.load(part, parts[part]); err != nil {
			return nil, unreadable(owner, err)
		}
	}
	return l, nil
}

func unreadable(owner object.Owner, err error) error {
	return fmt.Errorf("cannot read the ledger of %s: %w", owner, err)
}

// load takes in one stored part. One that is damaged gives a warning, and only one of a newer format an error.
func (l *Ledger) load(part string, secret *kube.Live) error {
	var err error
	switch i, isShard := shardIndex(part); {
	case part == headPart:
		var stored storedHead
		stored, err = decode[storedHead](secret, format)
		l.head, l.headRecord.version = stored.Head, secret.ResourceVersion
	case isShard:
		err = l.loadShard(l.shard(i), secret)
	default:
		return nil
	}
	l.found = true
	if _, newer := errors.AsType[*NewerFormatError](err); newer || err == nil {
		return err
	}
	l.damaged = append(l.damaged, object.Problem{
		Severity: object.Warning, ID: kube.Secrets.At(secret.Namespace, secret.Name).ID().String(),
		Message: "this part of the ledger cannot be read, so nothing that it listed will be pruned: " + err.Error(),
		Hint:    "Restore it from a backup, or delete it.",
	})
	return nil
}

func (l *Ledger) loadShard(s *shard, secret *kube.Live) error {
	stored, err := decode[storedShard](secret, format)
	s.version, s.damaged = secret.ResourceVersion, err != nil
	if err != nil {
		return err
	}
	for _, e := range stored.Entries {
		if l.entries[e.ID] != nil {
			s.dirty = true // a restored shard can repeat another's entry
			continue
		}
		s.ids[e.ID] = struct{}{}
		l.entries[e.ID] = &placed{e.Entry, s}
		l.kinds[kindVersion{e.GroupKind, e.Version}]++
	}
	return nil
}

// Save writes the parts that have changed. The head goes last: it must not
// name a new origin before the holds that this calls for are stored.
func (l *Ledger) Save(ctx context.Context, client *kube.Client) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.RLock()
	shards := slices.Clone(l.shards)
	l.mu.RUnlock()

	var writers errgroup.Group
	writers.SetLimit(4)
	for _, s := range shards {
		if l.isDirty(&s.record) {
			writers.Go(func() error {
				return l.save(ctx, client, &s.record, func() ([]byte, error) { return l.encodeShard(s) })
			})
		}
	}
	err := writers.Wait()
	if err == nil && l.isDirty(&l.headRecord) {
		err = l.save(ctx, client, &l.headRecord, func() ([]byte, error) { return encode(storedHead{format, l.Head()}) })
	}
	if err != nil {
		return fmt.Errorf("cannot write the ledger: %w", err)
	}
	return nil
}

func (l *Ledger) isDirty(r *record) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return r.dirty
}

func (l *Ledger) save(ctx context.Context, client *kube.Client, r *record, encode func() ([]byte, error)) error {
	l.mu.Lock()
	r.dirty = false // before encoding, so that an edit made meanwhile is saved next time
	target := *r
	l.mu.Unlock()

	packed, err := encode()
	if err == nil {
		target.version, err = target.write(ctx, client, l.owner, packed)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		r.dirty = true
		return err
	}
	r.version, l.found = target.version, true
	return nil
}

func (l *Ledger) encodeShard(s *shard) ([]byte, error) {
	l.mu.RLock()
	entries := make([]storedEntry, 0, len(s.ids))
	for id := range s.ids {
		entries = append(entries, storedEntry{id, l.entries[id].Entry})
	}
	l.mu.RUnlock()
	slices.SortFunc(entries, func(a, b storedEntry) int { return a.Compare(b.ID) })
	return encode(storedShard{format, entries})
}

// Exists reports whether a source has a ledger.
func Exists(ctx context.Context, client *kube.Client, owner object.Owner) (bool, error) {
	_, err := client.Get(ctx, kube.Secrets.At(owner.Namespace, owner.StateName(headPart)))
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, unreadable(owner, err)
	}
	return true, nil
}
