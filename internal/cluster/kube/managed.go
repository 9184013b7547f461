package kube

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/object"
)

// Entry is one manager's record of the fields that it owns.
type Entry = metav1.ManagedFieldsEntry

// Applied returns the entry that a manager's applies have made, or nil.
func (l *Live) Applied(manager string) *Entry {
	for i, entry := range l.ManagedFields {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			return &l.ManagedFields[i]
		}
	}
	return nil
}

// Owned is the union of the fields of the entries that match.
func (l *Live) Owned(matches func(Entry) bool) *fieldpath.Set {
	owned := fieldpath.NewSet()
	for _, entry := range l.ManagedFields {
		if matches(entry) {
			owned = owned.Union(FieldsOf(entry))
		}
	}
	return owned
}

// FieldsOf reads an entry. One that cannot be read owns nothing, as the server also holds.
func FieldsOf(entry Entry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return fieldpath.NewSet()
	}
	return set
}

// Fingerprint changes when an object is replaced or deleted, or when anyone
// changes a field that the manager applied: that takes the field out of the
// manager's entry. Status writes and others' fields leave it as it is.
//
// The entry's time is part of it, so that an apply which the ledger never heard
// of, because of a crash, shows too.
func (l *Live) Fingerprint(manager string) string {
	data := []byte(l.UID)
	if l.DeletionTimestamp != nil {
		data = append(data, " deleted"...)
	}
	if entry := l.Applied(manager); entry != nil {
		data = appendEntry(data, *entry)
	}
	return object.Digest(data)
}

func appendEntry(data []byte, entry Entry) []byte {
	data = append(data, entry.Manager...)
	if entry.Time != nil {
		data = entry.Time.UTC().AppendFormat(data, "20060102150405")
	}
	if entry.FieldsV1 != nil {
		data = append(data, entry.FieldsV1.GetRawBytes()...)
	}
	return data
}

// TakeFields moves fields from other managers to the writer, so that its next
// apply removes those that it does not carry. Pick gives the fields to take
// from each entry, or nil. It returns live itself if there is nothing to take.
func (w Writer) TakeFields(ctx context.Context, ref Ref, live *Live, pick func(Entry) *fieldpath.Set) (*Live, error) {
	// csaupgrade merges whole Update entries, one to a manager, so each part to
	// be taken is first made into such an entry.
	staged, donors := &metav1.PartialObjectMetadata{}, sets.New[string]()
	for _, entry := range live.ManagedFields {
		taken := pick(entry)
		if taken == nil || taken.Empty() || entry.Subresource != "" {
			staged.ManagedFields = append(staged.ManagedFields, *entry.DeepCopy()) // csaupgrade edits it in place.
			continue
		}
		if kept := FieldsOf(entry).Difference(taken); !kept.Empty() {
			staged.ManagedFields = append(staged.ManagedFields, withFields(entry, kept))
		}
		entry.Manager += "/" + string(entry.Operation) + "/" + entry.APIVersion
		entry.Operation = metav1.ManagedFieldsOperationUpdate
		donors.Insert(entry.Manager)
		staged.ManagedFields = append(staged.ManagedFields, withFields(entry, taken))
	}
	if donors.Len() == 0 {
		return live, nil
	}
	if err := csaupgrade.UpgradeManagedFields(staged, donors, w.Manager); err != nil {
		return nil, err
	}
	patch := object.Fields{}
	patch.Set(slices.Clip(staged.ManagedFields), "metadata", "managedFields")
	written, err := w.Merge(ctx, ref, patch, live.ResourceVersion)
	return written.Live, err
}

func withFields(entry Entry, set *fieldpath.Set) Entry {
	data, _ := set.ToJSON() // it was read from JSON
	entry.FieldsV1 = &metav1.FieldsV1{}
	entry.FieldsV1.SetRawBytes(data)
	return entry
}
