package git

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/process"
	"github.com/weir-gitops/weir/test/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRepo(t *testing.T) *testbed.Repo {
	t.Helper()
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	return repo
}

func commitTo(t *testing.T, repo *testbed.Repo, files testbed.Files) string {
	t.Helper()
	id, err := repo.Commit("A change", files)
	check(t, err)
	return id
}

func mirrorOf(t *testing.T, repo *testbed.Repo) *Mirror {
	t.Helper()
	remote, err := ParseRemote(repo.Bare)
	check(t, err)
	mirror, err := NewCache(Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &remote}).Home()
	check(t, err)
	return mirror
}

func TestSpellingsOfOneRepoShareAnIdentity(t *testing.T) {
	for _, text := range []string{
		"https://Example.com/org/repo", "https://bob:hunter2@example.com/org/repo.git/",
		"git@example.com:org/repo.git", "ssh://git@example.com:2222/org/repo",
	} {
		remote, err := ParseRemote(text)
		check(t, err)
		if remote.Identity() != "example.com/org/repo" || strings.Contains(remote.String()+remote.address, "hunter2") {
			t.Errorf("%s is %s, shown as %s", text, remote.Identity(), remote)
		}
	}
}

func TestBadURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, text := range []string{
		"", "--upload-pack=hunter2", "ext://hunter2", "https://bob:hunter2%@example.com/r",
		"https://bob:12/hunter2@example.com/r",
		"bob:hunter2@example.com/r", "https://example.com/r?token=hunter2", "ssh://bob:hunter2@example.com/r",
	} {
		if _, err := ParseRemote(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestFetchFollowsEachKindOfRef(t *testing.T) {
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	commits := map[string]string{}
	for _, tag := range []string{"v1.2.0", "v1.10.0", "v1.11.0-rc.1", "v2.0.0", "20240101", "main"} {
		commits[tag], err = repo.Commit("Release "+tag, nil)
		check(t, err)
		_, err = repo.Git("tag", "-a", "-m", "a release", tag)
		check(t, err)
	}
	_, err = repo.Git("push", "origin", "--tags", commits["v1.2.0"]+":refs/heads/release/1")
	check(t, err)
	head, err := repo.Git("commit-tree", "-p", "HEAD", "-m", "Past the tag", "HEAD^{tree}")
	check(t, err)
	_, err = repo.Git("push", "origin", head+":refs/heads/main")
	check(t, err)

	remote, err := ParseRemote(repo.Bare)
	check(t, err)
	for ref, want := range map[Ref]string{
		{}: head, {Branch: "main"}: head, {Tag: "main"}: commits["main"], {Branch: "release/1"}: commits["v1.2.0"],
		{Name: "release/1"}: commits["v1.2.0"],
		{Semver: "1.x"}:     commits["v1.10.0"], {Semver: "*"}: commits["v2.0.0"],
		{Commit: commits["v2.0.0"]}: commits["v2.0.0"], {Commit: commits["v2.0.0"][:8]}: commits["v2.0.0"],
		{Semver: "3.x"}: "no tag is in that range", {Tag: "nosuch"}: "couldn't find remote ref",
		{Commit: "0000000"}: "no such commit",
	} {
		mirror, err := NewCache(Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &remote}).Home()
		check(t, err)
		for range 2 { // the second finds nothing new
			commit, err := mirror.Fetch(t.Context(), ref)
			if commit.ID != want && (err == nil || !strings.Contains(err.Error(), want)) {
				t.Errorf("%s: got %s, %v; want %s", ref, commit.ID, err, want)
			}
		}
	}
}

func TestRefThatCouldChangeARefspecIsRefused(t *testing.T) {
	for _, ref := range []Ref{
		{Branch: "a:b"}, {Branch: "-x"}, {Tag: "v*"}, {Name: "a..b"}, {Commit: "HEAD"}, {Semver: "latest"},
	} {
		if ref.Check() == nil {
			t.Errorf("%+v is accepted", ref)
		}
	}
}

func TestRemoteRepoCannotLeadToALocalOne(t *testing.T) {
	home, err := ParseRemote("https://example.com/org/repo")
	check(t, err)
	cache := NewCache(Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &home, Auth: Auth{TokenFile: "token"}})
	if _, err := cache.Base(t.Context(), "file://"+t.TempDir(), ""); err == nil || !strings.Contains(err.Error(), "own disk") {
		t.Errorf("got %v", err)
	}
	other, err := ParseRemote("https://example.org/org/repo")
	check(t, err)
	mirror, err := cache.mirror(other, "base")
	check(t, err)
	if mirror.auth.TokenFile != "" {
		t.Error("another host would be given the token")
	}
}

func TestFailureThatIsNotTheMirrorsLeavesItWhole(t *testing.T) {
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	head, err := repo.Commit("First", nil)
	check(t, err)
	server, err := repo.ServeOverHTTP()
	check(t, err)
	defer server.Close()
	remote, err := ParseRemote(server.URL)
	check(t, err)
	dir := t.TempDir()
	auth := Auth{TokenFile: filepath.Join(dir, "token")}
	mirror, err := NewCache(Options{Dir: dir, Timeout: time.Minute, Home: &remote, Auth: auth}).Home()
	check(t, err)

	// Each of these errors has words that git also uses for a damaged repo.
	for want, c := range map[string]struct{ token, branch string }{
		"is empty":      {"", "main"},
		"couldn't find": {"hunter2", "fix-corrupt-data"},
	} {
		check(t, testbed.Files{"token": "hunter2"}.Write(dir))
		_, err = mirror.Fetch(t.Context(), Ref{})
		check(t, err)
		check(t, testbed.Files{"token": c.token}.Write(dir))
		if _, err := mirror.Fetch(t.Context(), Ref{Branch: c.branch}); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
		if _, err := mirror.Lookup(t.Context(), head); err != nil {
			t.Errorf("after %q, the mirror has lost its commit: %v", want, err)
		}
	}
}

func TestOnlyGitsOwnWordsTellOfDamage(t *testing.T) {
	const refused = "fatal: Authentication failed for 'https://example.com/a.git/'"
	for _, c := range []struct {
		stderr string
		want   bool
	}{
		{"fatal: repository 'https://example.com/inflate-app.git/' not found", false},
		{"fatal: '/srv/corrupt' does not appear to be a git repository\nfatal: Could not read from remote repository.", false},
		{"remote: the token is empty\n" + refused, false},
		{"remote: access denied; the token is empty\n" + refused, false},
		{"warning: redirecting to https://example.com/a.git/\nremote: the token is empty\n" + refused, false},
		{"error: object file objects/4f/2a is empty", true},
		{"remote: Found 3 objects to send.\nerror: object file objects/4f/2a is empty", true},
		{"error: https://example.com/a.git did not send all necessary objects", true},
	} {
		// A real child prints it, so that the error has the form that a run of git gives.
		_, err := process.Command{
			Args: []string{"sh", "-c", "cat >&2; exit 1"}, Stdin: []byte(c.stderr), Timeout: time.Minute,
		}.Output(t.Context())
		if got := isDamage(err); got != c.want {
			t.Errorf("%q: got %v", c.stderr, got)
		}
	}
}
