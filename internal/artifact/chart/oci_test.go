package chart

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/test/testbed"
)

// pushChart starts a registry that has version 1.0.0+a of the chart app, in a layer of some type.
func pushChart(t *testing.T, layer types.MediaType) (server *testbed.MemoryRegistry, digest string) {
	server = testbed.StartMemoryRegistry()
	t.Cleanup(server.Close)
	name, err := chartutil.Save(&v2.Chart{Metadata: &v2.Metadata{APIVersion: "v2", Name: "app", Version: "1.0.0+a"}}, t.TempDir())
	check(t, err)
	data, err := os.ReadFile(name)
	check(t, err)
	artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(data, layer))
	check(t, err)
	digest, err = server.Put(t.Context(), "charts/app:1.0.0_a", artifact)
	check(t, err)
	return server, digest
}

func pullChart(t *testing.T, repository string, login Login) error {
	store := NewStore(Config{Git: git.Options{Dir: t.TempDir()}, Registry: registry.Config{RPS: 1000, Timeout: time.Minute}})
	defer store.Close()
	got, err := store.Get(t.Context(), Ref{Repository: repository, Name: "app", Version: "1.0.0+a", Login: login}, Since{})
	if err == nil && got.Name != "app" {
		t.Errorf("got %+v", got)
	}
	return err
}

func indexOf(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "entries:\n  app:\n  - version: 1.0.0+a\n    urls: [%q]\n", address)
	}
}

func TestChartInTheOlderLayerTypeIsPulled(t *testing.T) {
	server, _ := pushChart(t, "application/tar+gzip")
	check(t, pullChart(t, "oci://"+server.Host+"/charts", Login{}))
}

func TestIndexMayLeadToARegistry(t *testing.T) {
	server, digest := pushChart(t, chartLayer)
	for _, suffix := range []string{":1.0.0_a", ":1.0.0+a", "@" + digest, ""} {
		if err := pullChart(t, serve(t, indexOf("oci://"+server.Host+"/charts/app"+suffix)), Login{}); err != nil {
			t.Errorf("%q: %v", suffix, err)
		}
	}
}

func TestRepositorysPasswordGoesToNoOtherRegistry(t *testing.T) {
	server, _ := pushChart(t, chartLayer)
	var sent atomic.Bool
	index := indexOf("oci://" + server.Host + "/charts/app:1.0.0_a")
	server.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			sent.Store(true)
		}
		if r.URL.Path == "/index.yaml" {
			next = index
		}
		testbed.RequirePassword("secret")(w, r, next)
	})
	login, elsewhere := Login{Username: "u", Password: "secret"}, serve(t, index)
	if err := pullChart(t, elsewhere, login); err == nil || !strings.Contains(err.Error(), "401") || sent.Load() {
		t.Errorf("error %v; the password was sent: %v", err, sent.Load())
	}
	check(t, pullChart(t, "http://"+server.Host, login))
	login.DockerConfig = fmt.Sprintf(`{"auths":{%q:{"username":"u","password":"secret"}}}`, server.Host)
	check(t, pullChart(t, elsewhere, login))
}
