package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestSymlinksAreFollowedOnlyWithinTheRepo(t *testing.T) {
	repo := newRepo(t)
	check(t, testbed.Files{"dir/sub/file": "1", "dir/beside": "2"}.Write(repo.Work))
	for name, target := range map[string]string{
		"sub": "dir/sub", "chain": "sub/file", "up": "../outside", "absolute": "/outside", "loop": "loop", "broken": "none",
	} {
		check(t, os.Symlink(target, filepath.Join(repo.Work, name)))
	}
	head := commitTo(t, repo, nil)
	mirror := mirrorOf(t, repo)
	_, err := mirror.Fetch(t.Context(), Ref{})
	check(t, err)
	commit := mirror.Snapshot(t.Context(), head)
	defer commit.Close()
	workdir, err := OpenWorkdir([]string{repo.Work})
	check(t, err)

	for _, c := range []struct {
		path, want string
		err        error
	}{
		{path: "chain", want: "dir/sub/file"},
		{path: "sub/../beside", want: "dir/beside"},
		{path: "up", err: ErrOutside},
		{path: "absolute", err: ErrOutside},
		{path: "../outside", err: ErrOutside},
		{path: "loop", err: ErrLoop},
		{path: "broken", err: fs.ErrNotExist},
		{path: "chain/below", err: fs.ErrNotExist},
	} {
		for _, snapshot := range []Snapshot{commit, workdir} {
			if got, _, err := Resolve(snapshot, c.path); got != c.want || !errors.Is(err, c.err) {
				t.Errorf("%s in a %T: got %q, %v; want %q, %v", c.path, snapshot, got, err, c.want, c.err)
			}
		}
	}
}
