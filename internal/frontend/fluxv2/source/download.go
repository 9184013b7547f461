package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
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

// download gets the artifact that another program has made, if anything here uses it.
func (s *Sources) download(ctx context.Context, source *Source, o *sourceObject, asked bool) {
	s.passOnRequest(ctx, source, o, asked)
	s.mu.Lock()
	wanted, last := source.users > 0, source.last
	s.mu.Unlock()
	next := &outcome{head: o.Head, foreign: true}
	if !wanted || o.stored == nil {
		source.due = time.Time{}
		s.publish(source, next)
		return
	}

	next.artifact = source.Current()
	stamp := o.stored.Revision + " " + o.stored.Digest
	if next.artifact == nil || next.artifact.stamp != stamp {
		if last != nil && last.failure != nil && last.head.ResourceVersion == o.ResourceVersion && !asked && time.Now().Before(source.due) {
			return
		}
		archive, err := s.get(ctx, o.stored)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			err = fmt.Errorf("cannot download the artifact: %s", redact.URLs(err.Error()))
			next.failure = toolkit.Fail(meta.ArtifactFailedReason, err)
		} else {
			next.artifact = s.downloaded(o, archive, stamp)
		}
	}
	s.publish(source, next)
	source.schedule(next, 0)
}

func (s *Sources) downloaded(o *sourceObject, archive *artifact.Blob, stamp string) *Artifact {
	a := &Artifact{
		Revision: o.stored.Revision, Head: parseRevision(o.stored.Revision), metadata: o.stored.Metadata,
		identity: toolkit.Name(o.ID()), stamp: stamp,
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

// get checks what it downloads against the digest in the status.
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
		return nil, artifact.ErrTooMuch
	case archive.Sum != sum:
		return nil, errors.New("it does not have the digest that the status gives")
	}
	return archive, nil
}

// passOnRequest asks the other program for a fetch, as the flux command does, and notes when that has been handled.
func (s *Sources) passOnRequest(ctx context.Context, source *Source, o *sourceObject, asked bool) {
	if source.requested != "" && (o.handled == source.requested || o.suspended) {
		source.requested = ""
	}
	if !asked || o.external != nil || o.suspended || s.env.Preview || source.Current() == nil {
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
