package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/artifact/chart"
)

// crashingChart panics when it is loaded, as Helm's library may on any call.
func crashingChart(t *testing.T) chart.Chart {
	t.Helper()
	const metadata = "{apiVersion: v2, name: shop, version: 1.0.0}"
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	errHeader := files.WriteHeader(&tar.Header{Name: "shop/Chart.yaml", Size: int64(len(metadata))})
	_, errWrite := files.Write([]byte(metadata))
	if err := errors.Join(errHeader, errWrite, files.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	checked := false
	c, err := chart.FromArchive(func() ([]byte, error) {
		if checked {
			panic("a value")
		}
		return archive.Bytes(), nil
	}, "digest")
	if err != nil {
		t.Fatal(err)
	}
	checked = true
	return c
}

// Both run in goroutines of the daemon.
func TestAPanicInHelmChartsOrInADiffIsAnError(t *testing.T) {
	_, errTemplate := inflatable{crashingChart(t)}.Template(t.Context(), types.HelmChart{}, nil)
	errDiff := new(preview).run(t.Context()) // With no cluster, its first request panics.
	for _, err := range []error{errTemplate, errDiff} {
		if err == nil || !strings.Contains(err.Error(), "the Helm library crashed") {
			t.Errorf("got %v", err)
		}
	}
}
