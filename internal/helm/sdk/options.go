package sdk

import (
	"time"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
)

// renderTime bounds the rendering of templates. It clamps Timeout, which is meant for the waits, so that a large chart
// does not fail and one that loops does not hold up others.
func (o Options) renderTime() time.Duration {
	return min(max(o.Timeout, 30*time.Second), 5*time.Minute)
}

// Values are a chart's, which may have any shape.
type Values = map[string]any

// Method is how an action writes objects.
type Method int

// The methods.
const (
	// AsBefore keeps to the method of the last revision, since the chart may not allow the other. A new release gets a
	// server-side apply.
	AsBefore Method = iota
	// ByServer is a server-side apply.
	ByServer
	// ByClient is Helm's three-way merge. It accepts repeated list keys, which a server-side apply refuses.
	ByClient
)

// Options are those that a HelmRelease can give an action.
type Options struct {
	Timeout           time.Duration
	Wait, WaitForJobs bool
	Method            Method
	// Force replaces objects, and Lenient has unknown fields dropped. Neither is possible if the server applies them.
	Force, Lenient bool
	DisableHooks   bool
	CleanupOnFail  bool
	MaxHistory     int

	ReuseValues bool
	Rendering   Rendering
	// Labels go on the revision's record.
	Labels map[string]string
	// DryRun only renders. With Replacing, it assumes that the objects in the way are about to be deleted.
	DryRun, Replacing bool
	// Admit decides on the objects that are in the way. If it is nil or with OnlyOwn, Helm refuses all but the release's own.
	Admit   Admit
	OnlyOwn bool

	// KeepHistory and Propagation are for an uninstall.
	KeepHistory bool
	Propagation string
}

// Rendering is what decides a manifest besides the chart and the values.
type Rendering struct {
	SkipSchema bool
	// AllowDNS lets getHostByName look a name up.
	AllowDNS bool
	// After is nil if the templates' output is used as it is.
	After *PostRender
}

func (o Options) strategy() helmkube.WaitStrategy {
	if o.Wait {
		return helmkube.StatusWatcherStrategy
	}
	return helmkube.HookOnlyStrategy
}

func (o Options) dryRun() action.DryRunStrategy {
	if o.DryRun {
		return action.DryRunServer
	}
	return action.DryRunNone
}

// serverSide reports whether an action uses a server-side apply. From is the revision that it goes on from, or nil for
// an install.
func (o Options) serverSide(from *release.Release) bool {
	return o.Method == ByServer || o.Method == AsBefore && (from == nil || ServerSide(from))
}

// ServerSide reports whether a revision was written with a server-side apply.
func ServerSide(r *release.Release) bool {
	return r.ApplyMethod == string(release.ApplyMethodServerSideApply)
}
