package render

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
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

// current reports whether a build would read the same files, bases and URLs again.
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

// listed is a snapshot that notes each directory that is listed in a build's reads.
type listed struct {
	git.Snapshot
	reads *reads
}

func (l listed) List(dir string) ([]git.Entry, error) {
	if l.reads.listings == nil {
		l.reads.listings = map[string]string{}
	}
	l.reads.listings[dir] = listingStamp(l.Snapshot, dir)
	return l.Snapshot.List(dir)
}

// listingStamp is equal for as long as a directory has the same entries and its files the same content.
// It is empty if that is not known.
func listingStamp(snap git.Snapshot, dir string) string {
	entries, err := snap.List(dir)
	text := bytes.NewBufferString(fmt.Sprint(err))
	for _, entry := range entries {
		if entry.Type == git.Dir {
			entry.ID = "" // What is in it counts only if it is listed too.
		} else if entry.ID == "" {
			return ""
		}
		fmt.Fprintf(text, "%q%d%s", entry.Name, entry.Type, entry.ID)
	}
	return object.Digest(text.Bytes())
}

// chartsCurrent reports whether a build would get the same charts again.
func (r *reads) chartsCurrent(ctx context.Context, snap git.Snapshot, charts Charts, since time.Time) bool {
	for dir, was := range r.listings {
		if was == "" || listingStamp(snap, dir) != was {
			return false
		}
	}
	for ref, was := range r.charts {
		if chart, err := charts.Pull(ctx, ref, since); err != nil || chart.Digest() != was {
			return false
		}
	}
	return true
}
