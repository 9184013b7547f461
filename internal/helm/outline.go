package helm

import (
	"encoding/json"
	"path"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// Outline is what the text of a chart in git tells of a release's objects, with no render.
type Outline struct {
	// Path is the chart's directory. The caller adds what its files mention to Mentions.
	Path     string
	Mentions safety.Mentions
	release  sdk.Name
	spec     spec.Release
}

// OutlineOf gives nil unless a manifest is that of a HelmRelease whose chart is in git.
func OutlineOf(id object.ID, manifest []byte) *Outline {
	if id.GroupKind != object.HelmRelease {
		return nil
	}
	hr, _ := parse(id, manifest) // the names are enough
	if !hr.Spec.Chart.InGit() {
		return nil
	}
	o := &Outline{Path: path.Clean(strings.TrimPrefix(hr.Spec.Chart.Path, "/")), release: hr.Spec.Name, spec: hr.Spec}
	values, _ := json.Marshal(hr.Spec.Values) // They were read from JSON.
	o.Mentions.Scan(values)
	return o
}

// ReleasedAt gives the commit of the chart that the live HelmRelease has released, if it has the outline's spec
// and has nothing left to do. Otherwise it gives "".
func (o *Outline) ReleasedAt(live *kube.Live) string {
	hr, err := parseLive(live)
	if err != nil || !sameSpec(hr.Spec, o.spec) || hr.Status.ObservedGeneration != live.Generation ||
		hr.Status.Phase != succeeded {
		return ""
	}
	return hr.Status.Revision
}

// MayHave reports whether the chart has an object's kind, and either its name or one that a template would make.
func (o *Outline) MayHave(id object.ID) bool {
	inReach := id.Namespace == "" || id.Namespace == o.release.Namespace
	return inReach && o.Mentions.HasKind(id.GroupKind) && (o.Mentions.Has(id) || namedAfter(o.release, id))
}

// namedAfter reports whether an object's name begins with a release's, as those from most charts do.
func namedAfter(release sdk.Name, id object.ID) bool {
	inReach := id.Namespace == "" || id.Namespace == release.Namespace
	return inReach && strings.HasPrefix(id.Name+"-", release.Name+"-")
}
