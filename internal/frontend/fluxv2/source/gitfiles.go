package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// build makes the artifact of a commit. It reads from git only the files that the source's current artifact lacks.
func (f *gitFetcher) build(ctx context.Context, head status.Revision, verified string) (*Artifact, error) {
	snapshot := f.mirror.Snapshot(ctx, head.Commit)
	defer snapshot.Close()
	var known map[string]*artifact.Blob
	if earlier := f.source.Current(); earlier != nil {
		known = earlier.read
	}
	r, err := f.readFiles(ctx, snapshot, f.sources.blobs, known)
	if err != nil {
		return nil, fmt.Errorf("commit %s: %w", head.Short(), err)
	}

	a := &Artifact{
		Revision: gitRevision(head), Head: head, Links: r.links, identity: f.repo.Remote.Identity(),
		stamp: f.stamp(head, verified), verified: verified, includes: f.includes, rebuild: f.rebuild, read: r.read,
	}
	return a, a.setFiles(f.sources.blobs, r.files)
}

// readFiles reads the files that the spec selects from a snapshot. It reuses the earlier blobs, which are by git's
// object IDs.
func (f *gitFetcher) readFiles(
	ctx context.Context, snapshot git.Snapshot, blobs *artifact.Blobs, earlier map[string]*artifact.Blob,
) (*commitReader, error) {
	r := &commitReader{
		snapshot: snapshot, blobs: blobs, submodules: f.Spec.RecurseSubmodules, earlier: earlier,
		entries: map[string]git.Entry{}, files: artifact.FileSet{}, read: map[string]*artifact.Blob{},
	}
	err := r.listAll(f.Spec.SparseCheckout)
	if err == nil {
		err = f.include(r.files)
	}
	if err == nil {
		err = r.readAll(ctx, f.Spec.Ignore)
	}
	return r, err
}

func gitRevision(head status.Revision) string {
	const sha1Digits = 40
	digest := "sha1:" + head.Commit
	if len(head.Commit) > sha1Digits {
		digest = "sha256:" + head.Commit
	}
	return strings.TrimPrefix(head.Ref+"@"+digest, "@")
}

// include adds the files of spec.include.
func (f *gitFetcher) include(into artifact.FileSet) error {
	for i, include := range f.Spec.Include {
		files, err := f.includes[i].files()
		if err != nil {
			return err
		}
		from, to := inside(include.GetFromPath()), inside(include.GetToPath())
		found := files.Under(from)
		if file, isFile := files.Set()[from]; isFile {
			found = artifact.FileSet{".": file}
		}
		if len(found) == 0 && from != "." {
			return fmt.Errorf("spec.include[%d]: %s has no %s", i, include.GitRepositoryRef.Name, from)
		}
		for name, file := range found {
			into[path.Join(to, name)] = file
		}
	}
	return nil
}

// inside cleans a path so that it is relative to the root of an artifact, and cannot lead outside it.
func inside(name string) string { return cmp.Or(path.Clean("/" + name)[1:], ".") }

// commitReader turns a commit into files.
type commitReader struct {
	snapshot   git.Snapshot
	blobs      *artifact.Blobs
	submodules bool
	// earlier and read have blobs by the IDs that git has for them.
	earlier, read map[string]*artifact.Blob

	entries map[string]git.Entry
	tally   artifact.LimitCounter
	// files starts with those of spec.include, which take precedence over the commit's.
	files artifact.FileSet
	links []string
	size  int64
}

// listAll lists some directories, or with none, the whole commit.
func (r *commitReader) listAll(dirs []string) error {
	if len(dirs) == 0 {
		return r.list(".")
	}
	for i, dir := range dirs {
		if err := r.list(inside(dir)); err != nil {
			return fmt.Errorf("spec.sparseCheckout[%d]: %w", i, err)
		}
	}
	return nil
}

func (r *commitReader) list(dir string) error {
	entries, err := r.snapshot.List(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		if err := r.tally.Add(name); err != nil {
			return err
		}
		switch {
		case entry.Type != git.Dir:
			r.entries[name] = entry
		case !entry.Submodule || r.submodules:
			err = r.list(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readAll reads the files that are not ignored. The rules are read first, so that a large ignored file costs nothing.
func (r *commitReader) readAll(ctx context.Context, ignore *string) error {
	for name, entry := range r.entries {
		if isIgnoreFile(name) && entry.Type == git.File {
			if err := r.add(name, entry); err != nil {
				return err
			}
		}
	}
	rules, err := readIgnoreRules(r.files, ignore)
	if err != nil {
		return err
	}

	maps.DeleteFunc(r.files, func(name string, _ artifact.File) bool { return rules.ignores(name) })
	for name, entry := range r.entries {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case rules.ignores(name):
		case entry.Type == git.Symlink:
			r.links = append(r.links, name)
		default:
			err = r.add(name, entry)
		}
		if err != nil {
			return err
		}
	}
	slices.Sort(r.links)
	return nil
}

func (r *commitReader) add(name string, entry git.Entry) error {
	if _, included := r.files[name]; included {
		return nil
	}
	blob := cmp.Or(r.read[entry.ID], r.earlier[entry.ID])
	if blob == nil {
		data, err := r.snapshot.Read(name)
		if errors.Is(err, git.ErrTooLarge) {
			r.files[name] = artifact.File{} // A build that needs it says so.
			return nil
		}
		if err == nil {
			blob, err = r.blobs.Copy(bytes.NewReader(data))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		// A file on disk has no ID. Giving it the one that git would lets a commit with the same file reuse the blob.
		if entry.ID == "" {
			entry.ID = fmt.Sprintf("%x", sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(data)), data...)))
		}
	}
	r.read[entry.ID], r.files[name] = blob, artifact.File{Blob: blob, Executable: entry.Executable}
	r.size += blob.Size
	if r.size > artifact.MaxBytes {
		return artifact.ErrOverLimit
	}
	return nil
}
