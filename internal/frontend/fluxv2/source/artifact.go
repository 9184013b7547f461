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
	// Revision is in Flux's form, and Head in weir's. The latter's commit is a digest unless the source is git.
	Revision string
	Head     status.Revision
	// Links are the symlinks that have been left out, as Flux leaves them out.
	Links []string
	// tooLarge are the files that have been left out for their size.
	tooLarge []string

	metadata map[string]string
	// identity is the same for all spellings of the place that it comes from.
	identity string
	// stamp is equal for as long as a fetch would give the same artifact.
	stamp string
	// isCopy is set if another program or replica has made the artifact that the status names.
	isCopy bool
	// verified says whose signature it has, if that was asked for.
	verified string
	includes []*Artifact
	// of is the source that has it.
	of *Source

	// Each of these two is made from the other when it is first wanted.
	files   func() (*artifact.Files, error)
	archive func() (*artifact.Blob, error)
	// served is the archive once a status has named it.
	served atomic.Pointer[artifact.Blob]

	// loaded is the archive as a chart, once that has been asked for.
	loaded atomic.Pointer[chart.Chart]
	// built is set if it is that of a HelmChart, and edition if it is an index.
	built   *builtChart
	edition chart.Edition

	// rebuild makes the same from another commit. It is nil unless weir has the source's git repo.
	rebuild func(ctx context.Context, commit string) (*Artifact, error)
	// read has the blob of each of git's objects that is in it, so that the next commit reads only what is new.
	read map[string]*artifact.Blob
}

// Label is what the status of a Kustomization calls the artifact.
func (a *Artifact) Label() artifact.Label {
	return artifact.Label{Revision: a.Revision, Origin: a.metadata[originKey]}
}

// Chart gives the artifact as one.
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
	a.archive = untilMade(func() (*artifact.Blob, error) { return blobs.Archive(files) })
	return nil
}

// setArchive gives it a content that may never need to be unpacked, such as a chart.
func (a *Artifact) setArchive(blobs *artifact.Blobs, archive *artifact.Blob) {
	a.archive = func() (*artifact.Blob, error) { return archive, nil }
	a.files = untilMade(func() (*artifact.Files, error) {
		set, _, err := blobs.Extract(archive)
		if err != nil {
			return nil, err
		}
		return artifact.NewFiles(set)
	})
}

// untilMade is sync.OnceValues, but tries again after a failure, such as a full disk.
func untilMade[T any](build func() (*T, error)) func() (*T, error) {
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

// storedReason is that of a source which is ready.
func (a *Artifact) storedReason() string {
	switch {
	case a.built == nil:
		return meta.SucceededReason
	case a.built.packaged:
		return sourcev1.ChartPackageSucceededReason
	}
	return sourcev1.ChartPullSucceededReason
}

// storedMessage is that of a source which is ready.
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

// parseRevision reads one in Flux's form: "main@sha1:…", or a digest alone.
func parseRevision(revision string) status.Revision {
	at := strings.LastIndex(revision, "@")
	_, commit, _ := strings.Cut(revision[at+1:], ":")
	return status.Revision{Commit: commit, Ref: revision[:max(at, 0)]}
}
