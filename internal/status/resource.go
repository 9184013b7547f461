package status

import (
	"strings"
)

// Resource is an app or a source that a custom resource describes, with what its status says.
type Resource struct {
	Kind string `json:"kind"`
	// Name is NAMESPACE/NAME. That of an app selects it in commands and routes.
	Name string `json:"name"`
	// Ready is True, False or Unknown, and Reason and Message are those of that condition.
	Ready     string `json:"ready"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	Revision  string `json:"revision,omitempty"`
	Suspended bool   `json:"suspended,omitempty"`
	// Waiting is set while it waits for a dependency, a source or its first try, so that it may yet become ready unaided.
	Waiting bool `json:"waiting,omitempty"`
	// Parent is the app that has applied this one's resource, as its labels say.
	Parent string `json:"parent,omitempty"`
	// Cluster is the address of its target, unless that is weir's own cluster. Until its kubeconfig has been read, it
	// names the Secret that has that.
	Cluster string `json:"cluster,omitempty"`
	// Replica is the one that runs it, unless that is the leader.
	Replica string `json:"replica,omitempty"`
	// Source is KIND/NAMESPACE/NAME. It and Path say what an app is made from.
	Source string `json:"source,omitempty"`
	Path   string `json:"path,omitempty"`
	// DependsOn names others of its kind.
	DependsOn []string          `json:"dependsOn,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Health counts an app's objects, and Unhealthy is the worst of them. Pending is its commit that is held back.
	Health    HealthCounts `json:"health,omitzero"`
	Unhealthy Rollout      `json:"unhealthy,omitzero"`
	Pending   *Pending     `json:"pending,omitempty"`
	// PromotesTo names the apps that follow its tag, or deploy the path that it promotes images to.
	PromotesTo []string `json:"promotesTo,omitempty"`
	// Controls are an app's own suspensions and pin.
	Controls Controls `json:"controls,omitzero"`
	Awaits   Awaited  `json:"-"`
}

// Awaited is what an app waits for, if that is not just its own work.
type Awaited int

const (
	// AwaitsNothing is for an app that is idle, or busy with its own work.
	AwaitsNothing Awaited = iota
	// AwaitsStart is for one that has yet to take up its newest spec, inputs or revision,
	// or has just changed another app's spec.
	AwaitsStart
	// AwaitsApp is for one that waits only for other apps of the same daemon.
	AwaitsApp
	// AwaitsPerson is for one that is being deleted and holds a deletion, or whose first commit is held back.
	AwaitsPerson
)

// Namespace is the first part of its name.
func (r Resource) Namespace() string {
	namespace, _, _ := strings.Cut(r.Name, "/")
	return namespace
}

// BareName is its name without the namespace.
func (r Resource) BareName() string { return strings.TrimPrefix(r.Name, r.Namespace()+"/") }

// AddHealth copies the health and the waiting commit from the status of its app.
func (r *Resource) AddHealth(app Source) {
	r.Health = app.Health
	if len(app.Unhealthy) > 0 {
		r.Unhealthy = app.Unhealthy[0]
	}
	if len(app.Pending) > 0 {
		r.Pending = &app.Pending[0]
	}
}

// IsReady reports whether its Ready condition is true.
func (r Resource) IsReady() bool { return r.Ready == "True" }
