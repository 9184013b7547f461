package artifact

import (
	"context"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// Dir is the source of files on disk, which may be in a checkout.
type Dir struct {
	Workdir *git.Workdir
	// Mirrors holds the submodules and remote bases that the files refer to.
	Mirrors *git.Cache
}

// OpenDir opens the checkout that holds the paths, or outside a checkout, their common directory.
// The location only says how to reach other repos.
func OpenDir(location Location, paths []string) (*Dir, error) {
	workdir, err := git.OpenWorkdir(paths)
	if err != nil {
		return nil, err
	}
	return &Dir{Workdir: workdir, Mirrors: location.newCache()}, nil
}

// Fetch implements Source. Files on disk have no revision.
func (d *Dir) Fetch(context.Context) (status.Revision, error) { return status.Revision{}, nil }

// Open implements Source.
func (d *Dir) Open(context.Context, string) (Tree, error) {
	return Tree{Files: d.Workdir, Close: func() {}}, nil
}

// OpenNamed implements Source.
func (d *Dir) OpenNamed(ctx context.Context, name string) (Tree, error) {
	snapshot, err := d.Workdir.At(ctx, d.Mirrors, name)
	if err != nil {
		return Tree{}, err
	}
	return treeOf(snapshot), nil
}

// Identity implements Source. It fails for a checkout that git refuses to read, whose remote is then unknown.
func (d *Dir) Identity(ctx context.Context) (string, error) {
	return d.Workdir.Identity(ctx), d.Workdir.CheckOwner(ctx)
}

// Repo implements Source.
func (d *Dir) Repo() *Repo { return nil }

// Close implements Source.
func (d *Dir) Close() { d.Mirrors.Close() }
