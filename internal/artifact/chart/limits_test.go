package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
)

// packed is a dependency's archive with one file.
func packed(t *testing.T, f file) file {
	t.Helper()
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	errHeader := archive.WriteHeader(&tar.Header{Name: "db/" + f.Name, Size: int64(len(f.Data))})
	_, errData := archive.Write(f.Data)
	err := errors.Join(errHeader, errData, archive.Close(), zipped.Close())
	if err != nil {
		t.Fatal(err)
	}
	return file{"charts/db.tgz", data.Bytes()}
}

func TestAChartOverALimitIsRefusedBeforeHelmReadsIt(t *testing.T) {
	bomb := []byte("a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]")
	large := file{"data", make([]byte, 51<<20)}
	list := func(n int) []byte { return []byte("a: [" + strings.Repeat("0,", n) + "0]") }
	aliased := []file{
		{"Chart.yaml", []byte("{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: db, alias: b}, {name: db, alias: c}]}")},
		{"charts/db/Chart.yaml", []byte("{apiVersion: v2, name: db, version: 1.0.0}")},
		{"charts/db/values.yaml", list(MaxValues / 2)},
	}
	for want, files := range map[string][]file{
		"values.yaml:2: its aliases":                             {{"values.yaml", bomb}},
		"Chart.yaml:2: its aliases":                              {{"Chart.yaml", bomb}},
		"charts/db/crds/a.yaml:2: its aliases":                   {{"charts/db/crds/a.yaml", bomb}},
		"charts/db.tgz/charts/db.tgz/values.yaml:2: its aliases": {packed(t, packed(t, file{"values.yaml", bomb}))},
		"charts/db.tgz/data: with it the chart is over":          {large, packed(t, large)},
		"values.yaml: with it, there are more keys":              {{"values.yaml", list(MaxValues)}},
		"with a copy of each dependency":                         aliased,
		"Chart.yaml file is missing":                             {{"files/values.yaml", bomb}},
	} {
		_, err := load(files)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
