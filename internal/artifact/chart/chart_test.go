package chart

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/test/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const usualIndex = `apiVersion: v1
entries:
  ap:
  - version: 9.0.0
  app:
  - description: |
      other:
      - version: 8.0.0

      # more
    urls:
    - app-1.10.tgz
    version: 1.10
# a comment
  - digest: abc
    version: "2.0.0"
  other:
  - version: 7.0.0
generated: "2024-01-01T00:00:00Z"
`

func TestAnIndexGivesTheSameInEveryLayout(t *testing.T) {
	want := []IndexEntry{{Version: "1.10", URLs: []string{"app-1.10.tgz"}}, {Version: "2.0.0", Digest: "abc"}}
	for layout, text := range map[string]string{
		"Helm's": usualIndex, "CRLF": strings.ReplaceAll(usualIndex, "\n", "\r\n"), "BOM": "\ufeff" + usualIndex,
		"indented": "entries:\n    \"app\":\n        -\n          version: '1.10'\n          urls: [app-1.10.tgz]\n        - {version: 2.0.0, digest: abc}\n",
		"flow":     "entries: {app: [{version: 1.10, urls: [app-1.10.tgz]}, {version: 2.0.0, digest: abc}]}",
		"anchors":  "entries:\n  a:\n  - urls: &u [app-1.10.tgz]\n  app:\n  - {version: '1.10', urls: *u}\n  - {version: 2.0.0, digest: abc}\n",
		"JSON":     `{"apiVersion":"v1","entries":{"a":[{}],"app":[{"version":"1.10","urls":["app-1.10.tgz"]},{"version":"2.0.0","digest":"abc"}]}}`,
	} {
		name := filepath.Join(t.TempDir(), "index")
		check(t, os.WriteFile(name, []byte(text), 0o600))
		got, err := readIndex(func() (*os.File, error) { return os.Open(name) }, "app")
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", layout, err, diff)
		}
		if got, err := readIndex(func() (*os.File, error) { return os.Open(name) }, "none"); got != nil || err != nil {
			t.Errorf("%s, for a chart that it lacks: %v, %v", layout, got, err)
		}
	}
}

func newStore(t *testing.T) *Store {
	store := NewStore(Config{Git: git.Options{Dir: t.TempDir(), Timeout: time.Minute}})
	t.Cleanup(store.Close)
	return store
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestWhatARepositoryGetsWrongIsNamed(t *testing.T) {
	entry := "entries:\n  app:\n  - version: 1.0.0\n"
	for index, want := range map[string]string{
		"<html>Sign in</html>":        "not the index of a Helm repository",
		"apiVersion: v1\nentries: {}": "no such chart", entry: "gives no URL",
		entry + "    urls: ['a.tgz?signature=hidden']\n":                    "not a chart archive",
		entry + "    urls: ['gone?signature=hidden']\n":                     "/gone: it answered 404",
		entry + "    urls: [a.tgz]\n    digest: " + strings.Repeat("0", 64): "does not have the digest",
	} {
		address := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/gone" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write([]byte(index))
		})
		ref := Ref{Repository: strings.Replace(address, "//", "//u:hidden@", 1), Name: "app", Version: "1.0.0"}
		_, err := newStore(t).Get(t.Context(), ref, Since{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: got %v, want %s", index, err, want)
		}
	}
}

func TestAMistakeInRepositoriesIsPlacedAndQuotesNothing(t *testing.T) {
	const first = "repositories:\r\n- {url: 'https://a', password: 0123}\r\n"
	if got, err := parseRepositories("r", []byte("\ufeff"+first)); err != nil || len(got) != 1 || got[0].Password != "0123" {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := parseRepositories("r", []byte("repositories:\n")); err != nil || len(got) != 0 {
		t.Errorf("with none: got %+v, %v", got, err)
	}
	for text, want := range map[string]string{
		"": "r is not a repositories.yaml", "repositories: hidden": "r is not a repositories.yaml",
		first + "- password: *hidden":                      "r:3: it is not valid YAML",
		first + "- {URL: 'https://b', password: hidden}":   "r:3: the repository has no url",
		first + "- {url: b, pass_credentials_all: hidden}": "r:3: the repository has a field twice, or one of the wrong type",
	} {
		_, err := parseRepositories("r", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestNoPartOfAPasswordInAnAddressIsShown(t *testing.T) {
	for address, want := range map[string]string{
		"https://u:p@ss@host/charts?token=x": "https://***@host/charts",
		"https://u:pa?ss@host/charts":        "https://***", "@alias": "@alias",
		"u:pass@host/charts": "***@host/charts", "u:pa?ss@host/charts": "***",
	} {
		if got := withoutSecrets(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestAPasswordGoesOnlyToItsRepository(t *testing.T) {
	var leaked atomic.Bool
	elsewhere := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		leaked.Store(leaked.Load() || r.Header.Get("Authorization") != "")
	})
	own, err := url.Parse(serve(t, func(w http.ResponseWriter, r *http.Request) {
		testbed.RequirePassword("secret")(w, r, http.RedirectHandler(elsewhere, http.StatusFound))
	}))
	check(t, err)
	for _, address := range []string{"redirected.tgz", elsewhere + "/direct.tgz"} {
		repo := repository{address: own, Username: "u", Password: "secret"}
		_, err := newStore(t).archive(t.Context(), repo, Login{}, IndexEntry{URLs: []string{address}})
		if err != nil || leaked.Load() {
			t.Errorf("%s: error %v, leaked %v", address, err, leaked.Load())
		}
	}
}

func TestAChartInGitChangesOnlyWithWhatItIsMadeOf(t *testing.T) {
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	store := newStore(t)
	get := func(files testbed.Files) (Chart, error) {
		_, err := repo.Commit("A change", files)
		check(t, err)
		return store.Get(t.Context(), Ref{Git: repo.Bare, GitRef: "main", Path: "/app/"}, Since{Git: time.Now()})
	}
	check(t, testbed.Files{
		"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n", "app/.helmignore": "*.md\n", "shared.txt": "1",
	}.Write(repo.Work))
	check(t, os.Symlink("../shared.txt", filepath.Join(repo.Work, "app/shared.txt")))
	first, err := get(nil)
	check(t, err)
	// Releases store this. Another recipe would upgrade them all.
	if want := "047baf2025d80724568ede89ed26c70ba1c2ba09d329d520a33aa5e99c40b2b3"; first.Digest != want {
		t.Errorf("the digest is %s, want %s", first.Digest, want)
	}
	same, err := get(testbed.Files{"other": "1", "app/README.md": "ignored"})
	if err != nil || same.Digest != first.Digest || same.Revision == first.Revision {
		t.Errorf("after changes that are no part of it: %+v, %v", same, err)
	}
	if next, err := get(testbed.Files{"shared.txt": "2"}); err != nil || next.Digest == first.Digest {
		t.Errorf("after a change behind a symlink: %+v, %v", next, err)
	}
	check(t, os.Symlink("/etc/hostname", filepath.Join(repo.Work, "app/outside")))
	if _, err := get(nil); err == nil || !strings.Contains(err.Error(), "outside: is outside the repo") {
		t.Errorf("with a symlink out of the repo: %v", err)
	}
}
