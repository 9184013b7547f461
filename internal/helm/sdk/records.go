package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Record is the metadata of the Secret in which Helm keeps one revision. The zero value stands for none.
type Record struct {
	kube.Ref
	UID, ResourceVersion string
	Revision             int
	Status               common.Status
	Labels               map[string]string
	// Created is by the server's clock. Written is when Helm last stored it.
	Created, Written time.Time
}

// Deployed reports whether it is the revision that the cluster is at.
func (r Record) Deployed() bool { return r.Status == common.StatusDeployed }

// Unfinished reports whether an action on it has begun and not ended.
func (r Record) Unfinished() bool {
	return r.Status.IsPending() || r.Status == common.StatusUninstalling
}

// Records are in order of revision.
type Records []Record

// Back returns the record n places before the last, or the zero Record.
func (rs Records) Back(n int) Record {
	if n >= len(rs) {
		return Record{}
	}
	return rs[len(rs)-1-n]
}

// Installed reports whether there is a release, in whatever state, and not just the history of one.
func (rs Records) Installed() bool {
	return len(rs) > 0 && rs.Back(0).Status != common.StatusUninstalled
}

// Good is the last revision that was once deployed, since any uninstall.
func (rs Records) Good() Record {
	for _, r := range slices.Backward(rs) {
		if r.Status == common.StatusUninstalled {
			break
		}
		// A rollback that fails marks the failed revision before it as superseded.
		if r.Deployed() || r.Status == common.StatusSuperseded && !slices.ContainsFunc(rs, Record.Deployed) {
			return r
		}
	}
	return Record{}
}

// IsRecord reports whether a live object is one of Helm's records.
func IsRecord(live *kube.Live) bool {
	return live.Labels["owner"] == "helm" && strings.HasPrefix(live.Name, storage.HelmStorageType+".")
}

// RecordID is that of the Secret which has a revision.
func (r *Release) RecordID(revision int) object.ID {
	return kube.Secrets.At(r.Storage, fmt.Sprintf("%s.%s.v%d", storage.HelmStorageType, r.Name.Name, revision)).ID()
}

// ReleaseOf names the release whose record an object is, with the namespace of its records.
func ReleaseOf(id object.ID) (Name, bool) {
	rest, isRecord := strings.CutPrefix(id.Name, storage.HelmStorageType+".")
	return Name{id.Namespace, rest[:max(strings.LastIndex(rest, ".v"), 0)]}, isRecord && id.GroupKind == object.Secret
}

// Records lists the release's records, without their content.
func (r *Release) Records(ctx context.Context) (records Records, err error) {
	query := kube.Query{
		Resource:     kube.Secrets,
		Namespace:    r.Storage,
		Labels:       "owner=helm,name=" + r.Name.Name,
		MetadataOnly: true,
	}
	_, err = r.cluster.Client.List(ctx, query, func(live *kube.Live) bool {
		record := Record{
			Ref: kube.Secrets.At(r.Storage, live.Name), UID: string(live.UID), ResourceVersion: live.ResourceVersion,
			Status: common.Status(live.Labels["status"]), Labels: live.Labels, Created: live.CreationTimestamp.Time,
			Written: live.CreationTimestamp.Time,
		}
		if seconds, err := strconv.ParseInt(live.Labels["modifiedAt"], 10, 64); err == nil {
			record.Written = time.Unix(seconds, 0)
		}
		record.Revision, _ = strconv.Atoi(live.Labels["version"])
		if record.Revision > 0 { // no other is Helm's
			records = append(records, record)
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the records of release %s: %w", r.Name, err)
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Revision, b.Revision) })
	return records, nil
}

// Read decodes one revision.
func (r *Release) Read(ctx context.Context, record Record) (*release.Release, error) {
	cfg, _, err := r.configuration(ctx)
	if err != nil {
		return nil, err
	}
	found, err := cfg.Releases.Get(r.Name.Name, record.Revision)
	stored, _ := found.(*release.Release)
	if err == nil && (stored == nil || stored.Info == nil || stored.Chart == nil || stored.Chart.Metadata == nil) {
		err = errors.New("it is not whole")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read revision %d of release %s: %w", record.Revision, r.Name, err)
	}
	return stored, nil
}

// MembersOf returns the objects of a revision, less those that have only a generateName.
func (r *Release) MembersOf(ctx context.Context, record Record) ([]Member, error) {
	stored, err := r.Read(ctx, record)
	if err != nil {
		return nil, err
	}
	members, err := r.Members(ctx, stored.Manifest)
	return slices.DeleteFunc(members, func(m Member) bool { return m.Name == "" }), err
}

// Abandon marks a revision whose action will never end as failed, so that Helm will go on from it.
func (r *Release) Abandon(ctx context.Context, record Record) error {
	stored, errRead := r.Read(ctx, record)
	cfg, _, err := r.configuration(ctx)
	if err := cmp.Or(errRead, err); err != nil {
		return err
	}
	stored.SetStatus(common.StatusFailed, "Interrupted while "+record.Status.String())
	return cfg.Releases.Update(stored)
}
