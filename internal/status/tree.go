package status

import (
	"iter"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Tree is some objects of git, each with what it has made, down to the pods.
type Tree struct {
	// App is set if the daemon has many, and Cluster if the app's objects are not in weir's own.
	App     string `json:"app,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Resource is the object that has the Events of the app as a whole. It is absent from the tree of one object.
	Resource object.ID `json:"resource,omitzero"`
	// Nodes has the least healthy first, and Omitted counts those that did not fit.
	Nodes   []*Node `json:"nodes"`
	Omitted int     `json:"omitted,omitempty"`
	// Problems say what could not be read.
	Problems []object.Problem `json:"problems,omitempty"`
}

// Node is one object of a tree.
type Node struct {
	ID     string    `json:"id"`
	Object object.ID `json:"object"`
	UID    string    `json:"uid,omitempty"`
	// Cluster is set if the object is not in weir's own.
	Cluster string `json:"cluster,omitempty"`
	object.Origin
	// State is "applied", or the action that stands in its way. It is empty for what a controller or Helm has made.
	State  string        `json:"state,omitempty"`
	Health object.Health `json:"health"`
	// Containers are those of a pod, in the order in which they start.
	Containers []string `json:"containers,omitempty"`
	Children   []*Node  `json:"children,omitempty"`
	// Collapsed is set for a HelmRelease whose objects did not fit. Its own tree has them.
	Collapsed bool `json:"collapsed,omitempty"`
}

// Walk gives some nodes and all below them, each before its children.
func Walk(nodes []*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) { walk(nodes, yield) }
}

// walk reports whether to go on.
func walk(nodes []*Node, yield func(*Node) bool) bool {
	for _, node := range nodes {
		if !yield(node) || !walk(node.Children, yield) {
			return false
		}
	}
	return true
}

// ClusterEvents are Kubernetes Events, the oldest first.
type ClusterEvents struct {
	Events []ClusterEvent `json:"events"`
	// Omitted counts the older ones that did not fit.
	Omitted int `json:"omitted,omitempty"`
	// Problems say what was not looked at.
	Problems []object.Problem `json:"problems,omitempty"`
}

// ClusterEvent is the part of a Kubernetes Event that weir shows.
type ClusterEvent struct {
	// Time is when it was last seen.
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Object  string    `json:"object"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
}

// LogLine is what a container has printed, or why its log cannot be read. One with no field shows that a stream is alive.
type LogLine struct {
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	Text      string `json:"text,omitempty"`
	Error     string `json:"error,omitempty"`
}
