package ledger

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// stateSecrets selects the metadata of all the Secrets that hold a source's state.
func stateSecrets(owner object.Owner) kube.Query {
	return kube.Query{
		Resource:     kube.Secrets,
		Namespace:    owner.Namespace,
		Labels:       object.StateLabel + "=" + owner.Name,
		MetadataOnly: true,
	}
}

// Restore writes again, from memory, the parts whose Secrets have been deleted, and returns those Secrets.
// It must not overlap with a pass.
func (l *Ledger) Restore(ctx context.Context, client *kube.Client) ([]object.ID, error) {
	existing := map[string]bool{}
	done := client.StateSlots().Acquire(ctx)
	_, err := client.List(ctx, stateSecrets(l.owner), func(secret *kube.Live) bool {
		existing[secret.Name] = true
		return true
	})
	done()
	if err != nil {
		return nil, unreadable(l.owner, err)
	}
	deleted := l.markDeleted(existing)
	if len(deleted) == 0 {
		return nil, nil
	}
	if err := l.Save(ctx, client); err != nil {
		return nil, err
	}
	return deleted, nil
}

// markDeleted has the next save write each part that was stored and no longer exists.
func (l *Ledger) markDeleted(existing map[string]bool) []object.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	isDeleted := func(r *record) bool { return r.version != "" && !existing[l.owner.StateName(r.part)] }
	records := []*record{&l.headRecord}
	for _, s := range l.shards {
		// Nothing is known of what a damaged shard listed, and a backup may be about to take its place.
		if s.damaged && isDeleted(&s.record) {
			s.damaged, s.version = false, ""
			l.forgetDamage(&s.record)
		}
		records = append(records, &s.record)
	}
	var deleted []object.ID
	for _, r := range records {
		if isDeleted(r) {
			r.dirty = true
			l.forgetDamage(r)
			deleted = append(deleted, l.secretOf(r))
		}
	}
	return deleted
}

// forgetDamage drops the warning that a part cannot be read. The caller holds mu.
func (l *Ledger) forgetDamage(r *record) {
	secret := l.secretOf(r).String()
	l.damaged = slices.DeleteFunc(slices.Clone(l.damaged), func(p object.Problem) bool { return p.ID == secret })
}

func (l *Ledger) secretOf(r *record) object.ID {
	return kube.Secrets.At(l.owner.Namespace, l.owner.StateName(r.part)).ID()
}
