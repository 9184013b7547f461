package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const controlsPart, historyPart, pushesPart, warrantsPart = "controls", "history", "pushes", "warrants"

// Document is a small part of a source's state, which is read and written whole.
// It is not safe for concurrent use.
type Document[T any] struct {
	client *kube.Client
	owner  object.Owner
	format int
	record record
	loaded bool
	value  T
	// retain is set by Retain. Stored is set once value has been read from the Secret, or written to it,
	// and deleted while that Secret is known to be gone.
	retain, stored, deleted bool
}

type storedDocument[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// Controls is where a source's suspensions and pin are kept.
func Controls(client *kube.Client, owner object.Owner) *Document[status.Controls] {
	return &Document[status.Controls]{client: client, owner: owner, format: 1, record: record{part: controlsPart}}
}

// History is where a source's recent syncs are kept.
func History(client *kube.Client, owner object.Owner) *Document[status.History] {
	return &Document[status.History]{client: client, owner: owner, format: 1, record: record{part: historyPart}}
}

// Pushes is where a standby notes the time of the last push that it was told of.
func Pushes(client *kube.Client, owner object.Owner) *Document[time.Time] {
	return &Document[time.Time]{client: client, owner: owner, format: 1, record: record{part: pushesPart}}
}

// Warrants is where a daemon keeps the digest of each HelmRelease that it has lent its rights to, by UID.
func Warrants(client *kube.Client, owner object.Owner) *Document[map[string]string] {
	return &Document[map[string]string]{client: client, owner: owner, format: 1, record: record{part: warrantsPart}}
}

// Ref is the Secret that holds the document.
func (d *Document[T]) Ref() kube.Ref {
	return kube.Secrets.At(d.owner.Namespace, d.owner.StateName(d.record.part))
}

// Retain says whether a Secret that is deleted reads as what it last held, and not as the zero value.
// That is right only for a process that has kept up with every change.
func (d *Document[T]) Retain(retain bool) { d.retain = retain }

// AssumeAbsent saves the read before the first update. If it is wrong, that update reads and tries again.
func (d *Document[T]) AssumeAbsent() { d.loaded = true }

// Stored reports whether the value comes from a Secret, and is not the zero value for lack of one.
func (d *Document[T]) Stored() bool { return d.stored }

// Restore writes a retained document again if it was found deleted, and reports whether it did.
func (d *Document[T]) Restore(ctx context.Context) (bool, error) {
	if !d.deleted {
		return false, nil
	}
	_, err := d.Update(ctx, func(value T) T { return value })
	return err == nil, err
}

// Read gets the document from the cluster. If there is none, it is the zero value, or what is retained.
func (d *Document[T]) Read(ctx context.Context) (T, error) {
	defer d.client.StateSlots().Acquire(ctx)()
	var stored storedDocument[T]
	version := ""
	secret, err := d.client.Get(ctx, d.Ref())
	if apierrors.IsNotFound(err) {
		err = nil
	} else if err == nil {
		version = secret.ResourceVersion
		stored, err = decode[storedDocument[T]](secret, d.format)
		if _, newer := errors.AsType[*NewerFormatError](err); err != nil && !newer {
			err = fmt.Errorf("%s is damaged, and must be restored or deleted: %w", d.Ref().ID(), err)
		}
	}
	d.loaded = err == nil
	if err != nil {
		return stored.Value, fmt.Errorf("cannot read the %s of %s: %w", d.record.part, d.owner, err)
	}
	d.record.version = version
	d.deleted = version == "" && d.stored && d.retain
	if !d.deleted {
		d.value, d.stored = stored.Value, version != ""
	}
	return d.value, nil
}

// Update stores what change makes of the document. If another writer comes
// between, change is called again with what that one stored.
func (d *Document[T]) Update(ctx context.Context, change func(T) T) (T, error) {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		if !d.loaded {
			if value, err := d.Read(ctx); err != nil {
				return value, err
			}
		}
		value := change(d.value)
		packed, err := encode(storedDocument[T]{d.format, value})
		if err == nil {
			d.record.version, err = d.record.write(ctx, d.client, d.owner, packed)
		}
		d.loaded = err == nil
		if err == nil {
			d.value, d.stored, d.deleted = value, true, false
			return value, nil
		}
		if !errors.Is(err, ErrConflict) || attempt == attempts {
			return d.value, fmt.Errorf("cannot write the %s of %s: %w", d.record.part, d.owner, err)
		}
	}
}
