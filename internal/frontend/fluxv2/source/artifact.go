package source

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// originKey is the metadata that names the revision which an artifact was made from.
const originKey = "org.opencontainers.image.revision"

// Artifact is the files of one revision of a source. It does not change.
type Artifact struct {
	// Revision is in Flux's form, and Head in weir's. Head.Commit is a digest unless the source is a git repo.
	Revision string
	Head     status.Revision
	// Links are the symlinks that have been left out, as Flux leaves them out.
	Links []string
	// tooLarge are the files that have been left out for their size.
	tooLarge []string

	metadata map[string]string
	// identity names the repo that it comes from, and is the same for every spelling of that one's URL.
	identity string
	// stamp is equal for as long as a fetch would give the same artifact.
	stamp string
	// isCopy is set if another program or replica has made the artifact that the status names.
	isCopy bool
	// verified says whose signature it has, if that was asked for.
	verified string
	includes []*Artifact
	// of is the source that it belongs to.
	of *Source

	// Each of these two is made from the other when it is first wanted.
	files   func() (*artifact.Files, error)
	archive func() (*artifact.Blob, error)
	// served is the archive once a status has named it.
	served atomic.Pointer[artifact.Blob]

	// loaded is the archive as a chart, once that has been asked for.
	loaded atomic.Pointer[chart.Chart]
	// built is set for the artifact of a HelmChart, and edition for the index of a HelmRepository.
	built   *builtChart
	edition chart.Edition

	// rebuild makes the source's artifact for another commit. It is nil unless weir has the source's git repo.
	rebuild func(ctx context.Context, commit string) (*Artifact, error)
	// read has its blobs by git's object IDs, so that the next commit reads only the new files.
	read map[string]*artifact.Blob
}

// Label is what the status of a Kustomization calls the artifact.
func (a *Artifact) Label() artifact.Label {
	return artifact.Label{Revision: a.Revision, Origin: a.metadata[originKey]}
}

// Chart loads the artifact as a Helm chart.
func (a *Artifact) Chart() (chart.Chart, error) {
	if loaded := a.loaded.Load(); loaded != nil {
		return *loaded, nil
	}
	archive, err := a.archive()
	if err != nil {
		return chart.Chart{}, err
	} else if archive.Size > chart.MaxArchive {
		return chart.Chart{}, fmt.Errorf("it is larger than a chart may be, %d MiB", chart.MaxArchive>>20)
	}
	loaded, err := chart.FromArchive(archive.Bytes, archive.Sum)
	if err == nil {
		a.loaded.Store(&loaded)
	}
	return loaded, err
}

// setFiles gives the artifact its content.
func (a *Artifact) setFiles(blobs *artifact.Blobs, set artifact.FileSet) error {
	files, err := artifact.NewFiles(set)
	if err != nil {
		return err
	}
	a.tooLarge = files.TooLarge()
	a.files = func() (*artifact.Files, error) { return files, nil }
	a.archive = onceUnlessFailed(func() (*artifact.Blob, error) { return blobs.Archive(files) })
	return nil
}

// setArchive gives the artifact its content as an archive, which is unpacked only if its files are asked for.
func (a *Artifact) setArchive(blobs *artifact.Blobs, archive *artifact.Blob) {
	a.archive = func() (*artifact.Blob, error) { return archive, nil }
	a.files = onceUnlessFailed(func() (*artifact.Files, error) {
		set, _, err := blobs.Extract(archive)
		if err != nil {
			return nil, err
		}
		return artifact.NewFiles(set)
	})
}

// onceUnlessFailed is sync.OnceValues, but tries again after a failure, such as a full disk.
func onceUnlessFailed[T any](build func() (*T, error)) func() (*T, error) {
	var mu sync.Mutex
	var made *T
	return func() (_ *T, err error) {
		mu.Lock()
		defer mu.Unlock()
		if made == nil {
			made, err = build()
		}
		return made, err
	}
}

// storedReason returns the reason for the source's Ready condition.
func (a *Artifact) storedReason() string {
	switch {
	case a.built == nil:
		return meta.SucceededReason
	case a.built.packaged:
		return sourcev1.ChartPackageSucceededReason
	}
	return sourcev1.ChartPullSucceededReason
}

// storedMessage returns the message for the source's Ready condition.
func (a *Artifact) storedMessage() string {
	if a.built != nil {
		return a.built.summary(a.Revision)
	}
	message := fmt.Sprintf("stored artifact for revision '%s'", a.Revision)
	if len(a.Links) > 0 {
		message += "; it leaves out the symlinks " + nameSome(a.Links)
	}
	if len(a.tooLarge) > 0 {
		message += fmt.Sprintf("; it leaves out these, which have over %d MiB: %s", git.MaxFileSize>>20, nameSome(a.tooLarge))
	}
	return message
}

func nameSome(files []string) string {
	const shown = 5
	return strings.Join(object.Cut(slices.Sorted(slices.Values(files)), shown), ", ")
}

// parseRevision reads a revision in Flux's form: "main@sha1:…", or a digest alone.
func parseRevision(revision string) status.Revision {
	at := strings.LastIndex(revision, "@")
	_, commit, _ := strings.Cut(revision[at+1:], ":")
	return status.Revision{Commit: commit, Ref: revision[:max(at, 0)]}
}
