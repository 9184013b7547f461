package render

import (
	"context"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// reads are the inputs of one build.
type reads struct {
	// paths gives, for each path that was asked for, what stood there.
	paths map[string]string
	bases map[remoteBase]string
	urls  map[string]string
	// scan is the stamp of the directory that was scanned for a kustomization to be generated, if one was.
	scanned, scan string
	// listings has the stamp of each directory of a chart in the repo, and charts the digest of each from a repository.
	listings map[string]string
	charts   map[ChartRef]string
}

func newReads() *reads {
	return &reads{paths: map[string]string{}, bases: map[remoteBase]string{}, urls: map[string]string{}}
}

// stamp is equal where a path leads to the same directory, or to a file of the same content.
// It is empty if that is not known.
func stamp(actual string, entry git.Entry, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case entry.Type == git.Dir:
		return actual + "/"
	}
	return entry.ID
}

func (r *reads) current(ctx context.Context, snap git.Snapshot, remotes *remotes) bool {
	if r.scanned != "" && scanStamp(snap, r.scanned) != r.scan {
		return false
	}
	for name, was := range r.paths {
		if was == "" || stamp(git.Resolve(snap, name)) != was {
			return false
		}
	}
	for base, was := range r.bases {
		if snap, err := remotes.base(ctx, base); err != nil || snap.Commit() != was {
			return false
		}
	}
	for address, was := range r.urls {
		if _, digest, err := remotes.file(ctx, address); err != nil || digest != was {
			return false
		}
	}
	return true
}
