package git

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func glob(t *testing.T, elements ...string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(elements...))
	check(t, err)
	return found
}

func TestSHA256RepoIsFetchedReadAndPushedTo(t *testing.T) {
	t.Setenv("GIT_DEFAULT_HASH", "sha256")
	repo := newRepo(t)
	t.Setenv("GIT_DEFAULT_HASH", "sha1")
	head := commitTo(t, repo, testbed.Files{"dir/a": "1"})

	for _, protocol := range []string{"0", "2"} {
		t.Setenv("GIT_CONFIG_COUNT", "1")
		t.Setenv("GIT_CONFIG_KEY_0", "protocol.version")
		t.Setenv("GIT_CONFIG_VALUE_0", protocol)
		for _, ref := range []Ref{{}, {Commit: head}, {Commit: head[:8]}} {
			commit, err := mirrorOf(t, repo).Fetch(t.Context(), ref)
			if err != nil || commit.ID != head {
				t.Fatalf("%s in protocol %s: got %s, %v", ref, protocol, commit.ID, err)
			}
		}
	}

	mirror := mirrorOf(t, repo)
	_, err := mirror.Fetch(t.Context(), Ref{})
	check(t, err)
	snapshot := mirror.Snapshot(t.Context(), head)
	defer snapshot.Close()
	data, err := snapshot.Read("dir/a")
	check(t, err)
	draft := NewDraft(snapshot).With(map[string][]byte{"dir/a": append(data, '2')})
	checkout, err := draft.Checkout(t.Context())
	check(t, err)
	checkout.Close()
	commit, err := mirror.Commit(t.Context(), draft, byWeir)
	check(t, err)
	check(t, mirror.Push(t.Context(), commit.ID, "main", head))
	if pushed, err := repo.Git("-C", repo.Bare, "show", "main:dir/a"); pushed != "12" {
		t.Errorf("the remote has %q, %v", pushed, err)
	}
}

// limitFileSize makes git's writes fail past a few kilobytes, as on a disk that fills.
func limitFileSize(t *testing.T) {
	t.Helper()
	git, err := exec.LookPath("git")
	check(t, err)
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\ntrap '' XFSZ\nulimit -f 16\nexec %q \"$@\"\n", git)
	check(t, os.WriteFile(filepath.Join(dir, "git"), []byte(script), 0o700))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestFetchThatRunsOutOfRoomGivesTheRoomBack(t *testing.T) {
	// git stores a few objects loose, and many as a pack.
	for _, count := range []int{1, 200} {
		t.Run(fmt.Sprint(count, " files"), func(t *testing.T) {
			repo := newRepo(t)
			first := commitTo(t, repo, testbed.Files{"a": "1"})
			mirror := mirrorOf(t, repo)
			_, err := mirror.Fetch(t.Context(), Ref{})
			check(t, err)
			before := glob(t, mirror.store.dir, "objects", "*", "*")

			noise := make([]byte, 64<<10)
			_, _ = rand.Read(noise) // it never fails
			files := testbed.Files{"large": string(noise)}
			for i := range count {
				files[fmt.Sprint("file", i)] = fmt.Sprint("content ", i)
			}
			second := commitTo(t, repo, files)
			path := os.Getenv("PATH")
			limitFileSize(t)
			_, err = mirror.Fetch(t.Context(), Ref{})
			if err == nil || !strings.Contains(err.Error(), "File too large") {
				t.Fatalf("got %v", err)
			}
			t.Setenv("PATH", path)

			if after := glob(t, mirror.store.dir, "objects", "*", "*"); len(after) != len(before) {
				t.Errorf("the mirror had %v, and now has %v", before, after)
			}
			_, err = mirror.Lookup(t.Context(), first)
			check(t, err)
			if commit, err := mirror.Fetch(t.Context(), Ref{}); commit.ID != second {
				t.Errorf("with room again: got %s, %v", commit.ID, err)
			}
		})
	}
}
