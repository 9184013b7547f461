package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// download gets the artifact that another program or the leader has made, if anything here uses it.
func (s *Sources) download(ctx context.Context, source *Source, o *sourceObject, asked bool) {
	s.forwardRequest(ctx, source, o, asked)
	s.mu.Lock()
	wanted, last := source.users > 0, source.last
	s.mu.Unlock()
	next := &outcome{head: o.Head, foreign: true}
	if !wanted || o.stored == nil {
		source.due = time.Time{}
		s.publish(ctx, source, next)
		return
	}

	next.artifact = source.Current()
	if !next.artifact.isStored(o.stored) || slices.ContainsFunc(next.artifact.includes, isSuperseded) {
		failedBefore := last != nil && last.failure != nil && last.head.ResourceVersion == o.ResourceVersion
		if failedBefore && !asked && time.Now().Before(source.due) {
			return
		}
		copied, err := s.copyOf(ctx, source, o)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, ErrSettling) {
			source.due = time.Now().Add(inputRetry)
			return
		}
		if err != nil {
			next.failure = toolkit.Fail(meta.ArtifactFailedReason, err)
		} else {
			copied.stamp, copied.isCopy = storedStamp(o.stored), true
			next.artifact = copied
		}
	}
	s.publish(ctx, source, next)
	source.schedule(next, 0)
}

func storedStamp(stored *meta.Artifact) string { return stored.Revision + " " + stored.Digest }

// isStored reports whether an artifact, which may be nil, is a copy of the one that a status names.
func (a *Artifact) isStored(stored *meta.Artifact) bool {
	return a != nil && a.stamp == storedStamp(stored)
}

// Lags reports whether a source is in use, and has no copy of the artifact that its status names. That may last, since
// a download can keep failing.
func (s *Source) Lags() bool {
	o := s.sources.objects.get(s.ID)
	s.sources.mu.Lock()
	defer s.sources.mu.Unlock()
	return s.lags(o)
}

// lags is Lags for the source's object, which may be nil. The caller holds the mu of Sources.
func (s *Source) lags(o *sourceObject) bool {
	// An artifact that is made here is ahead of its status, and never behind.
	made := s.current != nil && !s.current.isCopy || s.ID.GroupKind == toolkit.ExternalArtifact && len(s.inputs) > 0
	return o != nil && o.stored != nil && s.users > 0 && !made && s.sources.isForeign(o) && !s.current.isStored(o.stored)
}

func isSuperseded(a *Artifact) bool { return a.of.Current() != a }

// copyOf gets the artifact that an object's status names.
func (s *Sources) copyOf(ctx context.Context, source *Source, o *sourceObject) (*Artifact, error) {
	if o.git != nil && !s.isMadeByAnotherProgram(o) {
		return s.followGit(ctx, source, o)
	}
	archive, err := s.get(ctx, o.stored)
	switch {
	case err != nil && s.isMadeByAnotherProgram(o):
		return nil, fmt.Errorf("cannot download the artifact: %s", redact.URLs(err.Error()))
	case err != nil:
		return nil, fmt.Errorf(
			"a follower cannot download the artifact from the leader (see its --storage-addr and --storage-adv-addr): %s",
			redact.URLs(err.Error()))
	}
	return s.downloaded(o, archive), nil
}

func (s *Sources) downloaded(o *sourceObject, archive *artifact.Blob) *Artifact {
	a := &Artifact{
		Revision: o.stored.Revision, Head: parseRevision(o.stored.Revision), metadata: o.stored.Metadata,
		identity: toolkit.Name(o.ID()),
	}
	if o.git != nil {
		remote, _ := git.ParseRemote(o.git.Spec.URL) // Flux has fetched it.
		a.identity = remote.Identity()
	} else if o.oci != nil {
		a.identity = o.oci.Spec.URL
	}
	if !git.IsCommitID(a.Head.Commit) {
		a.Head.Commit = archive.Sum
	}
	a.setArchive(s.blobs, archive)
	return a
}

// get downloads an archive, and checks it against the digest in the status.
func (s *Sources) get(ctx context.Context, stored *meta.Artifact) (*artifact.Blob, error) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	sum, known := strings.CutPrefix(stored.Digest, "sha256:")
	if !known {
		return nil, errors.New("weir checks only digests of the form sha256:…")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, stored.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
	}

	archive, err := s.blobs.Copy(io.LimitReader(response.Body, artifact.MaxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case archive.Size > artifact.MaxBytes:
		return nil, artifact.ErrOverLimit
	case archive.Sum != sum:
		return nil, errors.New("it does not have the digest that the status gives")
	}
	return archive, nil
}

// forwardRequest asks the other program for a fetch, as the flux command does, and notes when that has been handled.
func (s *Sources) forwardRequest(ctx context.Context, source *Source, o *sourceObject, asked bool) {
	if source.requested != "" && (o.handled == source.requested || o.suspended) {
		source.requested = ""
	}
	if !asked || o.external != nil || o.suspended || s.env.Preview || s.env.Follows() || source.Current() == nil {
		return
	}
	request, patch := time.Now().Format(time.RFC3339Nano), object.Fields{}
	patch.Set(request, "metadata", "annotations", meta.ReconcileRequestAnnotation)
	_, err := kube.Writer{Client: s.env.Client, Manager: "flux"}.Merge(ctx, o.Ref, patch, o.ResourceVersion)
	if apierrors.IsConflict(err) {
		s.mu.Lock()
		defer s.mu.Unlock()
		source.asked = true // The watch brings the next version.
		return
	} else if err != nil {
		s.env.Log.Warn("cannot ask for a fetch", "source", toolkit.Name(source.ID), "error", err.Error())
		return
	}
	source.requested = request
}
