package source

import (
	"net/http"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

const archiveSuffix = ".tar.gz"

// ServeHTTP gives the archives that the sources' status names. As in Flux it asks for no login. It lists nothing, and a
// path has the archive's digest, so a caller must have read that status.
func (s *Sources) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "artifacts can only be read", http.StatusMethodNotAllowed)
		return
	}
	steps := strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var source *Source
	for _, kind := range []object.GroupKind{toolkit.GitRepository, toolkit.OCIRepository, toolkit.ExternalArtifact} {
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
		if archive == nil || archive.Sum+archiveSuffix != steps[3] {
			continue
		}
		file, err := archive.Open()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		defer file.Close()
		w.Header().Set("Content-Type", "application/gzip")
		http.ServeContent(w, r, "", time.Time{}, file)
		return
	}
	http.NotFound(w, r)
}
