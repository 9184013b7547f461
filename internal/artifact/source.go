// Package artifact gets what comes from outside the cluster. A Source gives an app its files; the packages below
// talk to git, to registries and to Helm repositories.
package artifact

import (
	"context"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// Source gives files at a revision. Any number of apps may use one at once, and then share each fetch.
// Each kind of source has a file in this package.
type Source interface {
	// Fetch gets the newest revision.
	Fetch(ctx context.Context) (status.Revision, error)
	// Open gives the files of a revision that has been fetched.
	Open(ctx context.Context, commit string) (Tree, error)
	// OpenNamed gives the files of a revision that a person has typed, such as a tag or "HEAD~2".
	OpenNamed(ctx context.Context, name string) (Tree, error)
	// Identity is the same for all spellings of one source. A ledger stores it.
	Identity(ctx context.Context) (string, error)
	// Repo is the git repo that the files come from, or nil. Pins, signatures and image updates need one.
	Repo() *Repo
	// Close frees what the source keeps on disk for this user of it.
	Close()
}

// Tree is the files of one revision.
type Tree struct {
	Files git.Snapshot
	// Commit is empty for files that are not from a commit.
	Commit string
	Label  Label
	// Close must be called when the files have been read.
	Close func()
}

// Label is how a Flux source names its artifact. It is zero for a source that flags define.
type Label struct {
	// Revision is in the resource's own format. Origin is the revision that the artifact was built from, if it says.
	Revision, Origin string
}

func treeOf(snapshot *git.CommitSnapshot) Tree {
	return Tree{Files: snapshot, Commit: snapshot.Commit(), Close: snapshot.Close}
}
