package source

import (
	"net/http"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// suffixes has the file extension of the artifacts of each kind that has any.
var suffixes = map[object.GroupKind]string{
	toolkit.GitRepository: ".tar.gz", toolkit.OCIRepository: ".tar.gz", toolkit.ExternalArtifact: ".tar.gz",
	toolkit.HelmChart: ".tgz", toolkit.HelmRepository: ".yaml",
}

// ServeHTTP gives the archives that the sources' status names. As in Flux it asks for no login. It lists nothing, and a
// path has the archive's digest, so a caller must have read that status.
func (s *Sources) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "artifacts can only be read", http.StatusMethodNotAllowed)
		return
	}
	steps := strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var source *Source
	for kind := range suffixes {
		if len(steps) == 4 && steps[0] == strings.ToLower(kind.Kind) {
			source = s.Find(object.ID{GroupKind: kind, Namespace: steps[1], Name: steps[2]})
		}
	}
	if source == nil {
		http.NotFound(w, r)
		return
	}

	for _, a := range source.artifacts() {
		archive := a.served.Load()
		if archive == nil || archive.Sum+suffixes[source.ID.GroupKind] != steps[3] {
			continue
		}
		file, err := archive.Open()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		defer file.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, file)
		return
	}
	http.NotFound(w, r)
}
