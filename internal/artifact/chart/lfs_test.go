package chart

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\n" +
	"oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"

func TestLFSPointerIsAnErrorThatNamesItsFile(t *testing.T) {
	refused := func(err error, name string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), name+": is a Git LFS pointer") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	store := newStore(t)
	get := func(files testbed.Files) (Chart, error) {
		_, err := repo.Commit("A change", files)
		check(t, err)
		return store.Get(t.Context(), Ref{Git: repo.Bare, GitRef: "main", Path: "app"}, Since{Git: time.Now()})
	}
	chart, err := get(testbed.Files{
		"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n", "app/.helmignore": "*.png\n",
		"app/icon.png": lfsPointer, "prod.yaml": lfsPointer,
	})
	check(t, err)
	_, err = chart.File(t.Context(), "../prod.yaml")
	refused(fmt.Errorf("values: %w", err), "values")
	for _, name := range []string{"files/geo.db", "charts/db-1.0.0.tgz", "values.yaml"} {
		_, err = get(testbed.Files{"app/" + name: lfsPointer})
		refused(err, name)
		_, err = get(testbed.Files{"app/" + name: testbed.Deleted})
		check(t, err)
	}

	address := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(lfsPointer)) })
	_, err = store.URL(t.Context(), address+"/values.yaml")
	refused(err, "/values.yaml")
	ref := Ref{Repository: serve(t, indexOf(address+"/app.tgz")), Name: "app", Version: "1.0.0+a"}
	_, err = store.Get(t.Context(), ref, Since{})
	refused(err, "/app.tgz")
}
