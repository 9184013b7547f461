package status

import "github.com/weir-gitops/weir/internal/object"

// ObjectPage is part of the objects in git that match a query, the least healthy first.
type ObjectPage struct {
	Objects  []Object `json:"objects"`
	Matching int      `json:"matching"`
	// Namespaces and Kinds are those of all objects, whatever the query.
	Namespaces []NamespaceHealth `json:"namespaces"`
	Kinds      []string          `json:"kinds"`
	// StoppedApps are those of a fleet that are not running, so that their objects are left out.
	StoppedApps []string `json:"stoppedApps,omitempty"`
}

// Object is one object of an ObjectPage.
type Object struct {
	ID     string    `json:"id"`
	Object object.ID `json:"object"`
	// App is set if the daemon has many.
	App string `json:"app,omitempty"`
	object.Origin
	// FromChartOf is the HelmRelease whose chart has it, if it is not in a file of the repo. The file is then a template.
	FromChartOf string `json:"fromChartOf,omitempty"`
	// Unrendered is set if its file does not render.
	Unrendered bool `json:"unrendered,omitempty"`
	// State is "applied", or the action that stands in its way.
	State  string        `json:"state"`
	Health object.Health `json:"health"`
}

// NamespaceHealth counts the objects of one namespace.
type NamespaceHealth struct {
	Name string `json:"name"`
	HealthCounts
}

// State is "applied" for an action that leaves an object as git has it, or else the action.
func (a Action) State() string {
	if a == Unchanged || a == Created || a == Configured {
		return "applied"
	}
	return string(a)
}
