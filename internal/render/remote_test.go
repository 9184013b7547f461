package render

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestResourceURLIsTriedAsAFileAndThenAsARepo(t *testing.T) {
	f := newFixture(t)
	other, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	_, err = other.Commit("A base", files{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("cloned")})
	check(t, err)
	program, err := exec.LookPath("git")
	check(t, err)
	repo := "/git/" + filepath.Base(other.Bare)
	answer := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(text)) }
	}
	mux := http.NewServeMux()
	mux.Handle("/files/", answer("# A comment.\n---\n"+configMap("served")))
	mux.Handle("/pages/", answer("<html>Sign in</html>"))
	mux.Handle(repo+"/base", answer("<html>The repo's own page</html>"))
	mux.Handle("/git/", &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + filepath.Dir(other.Bare)},
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	render := func(path string) Result {
		return f.render(files{"kustomization.yaml": "resources: ['" + server.URL + path + "']"})
	}

	for _, path := range []string{
		"/files/install", "/files/a.yaml/raw?ref=main", "/files/fleet.git/plain/a.yaml", "/files/v1.2/",
	} {
		yields(t, render(path), "served@"+showURL(server.URL+path)+":3")
	}
	yields(t, render(repo+"/base?ref=main"), "cloned@"+server.URL+repo+"//base/a.yaml:1")
	reports(t, render("/gone/install"), "404 Not Found", "as a git repo")
	reports(t, render("/pages/install"), "holds no manifest", "as a git repo")
	reports(t, render("/gone/a.yaml"), "cannot download", "404 Not Found")
}
