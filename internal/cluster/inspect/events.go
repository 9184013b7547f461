package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const mostEvents = 1000

// Clusters gives a client for status.Node's Cluster. The client has the credentials of the person who asks, and never
// weir's, so that Kubernetes itself decides who may read Events and logs.
type Clusters func(cluster string) (*kube.Client, error)

// place is where some Events are kept.
type place struct{ cluster, namespace string }

func (p place) compare(other place) int {
	return cmp.Or(strings.Compare(p.cluster, other.cluster), strings.Compare(p.namespace, other.namespace))
}

// Events reads the Events of all the objects of a tree. It fails only if none of their namespaces can be read.
func Events(ctx context.Context, clusters Clusters, tree status.Tree) (status.ClusterEvents, error) {
	subjects := subjectsOf(tree)
	found := status.ClusterEvents{Events: []status.ClusterEvent{}, Problems: leftOut(tree)}
	var failures []error
	for _, at := range slices.SortedFunc(maps.Keys(subjects), place.compare) {
		events, err := eventsAt(ctx, clusters, at, subjects[at])
		if err != nil {
			failures = append(failures, err)
			found.Problems = append(found.Problems, warning("the Events of namespace "+at.namespace+" are left out", err))
		}
		found.Events = append(found.Events, events...)
	}
	if len(failures) > 0 && len(failures) == len(subjects) {
		return status.ClusterEvents{}, failures[0]
	}

	slices.SortFunc(found.Events, func(a, b status.ClusterEvent) int {
		return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.Object, b.Object), strings.Compare(a.Message, b.Message))
	})
	found.Omitted = max(len(found.Events)-mostEvents, 0)
	found.Events = found.Events[found.Omitted:]
	return found, nil
}

// subjectsOf gives the names of a tree's objects, by where their Events are. An Event is matched by name and not by
// UID, since those of an object that has been replaced, or could not be created, may have the cause.
func subjectsOf(tree status.Tree) map[place]map[object.ID]string {
	nodes := tree.Nodes
	if tree.Resource.Name != "" {
		nodes = append([]*status.Node{{ID: tree.Resource.String(), Object: tree.Resource}}, nodes...)
	}
	subjects := map[place]map[object.ID]string{}
	for node := range status.Walk(nodes) {
		at := place{node.Cluster, cmp.Or(node.Object.Namespace, "default")}
		if subjects[at] == nil {
			subjects[at] = map[object.ID]string{}
		}
		subjects[at][node.Object] = node.ID
	}
	return subjects
}

// leftOut says what a tree lacks, to someone who does not see the tree.
func leftOut(tree status.Tree) []object.Problem {
	omitted := tree.Omitted
	for node := range status.Walk(tree.Nodes) {
		if node.Collapsed {
			omitted++
		}
	}
	if omitted == 0 {
		return tree.Problems
	}
	return append(slices.Clip(tree.Problems), object.Problem{
		Severity: object.Warning, Message: fmt.Sprintf("the app is large, so %d of its objects were not looked at", omitted),
		Hint: "Name one object.",
	})
}

func eventsAt(ctx context.Context, clusters Clusters, at place, names map[object.ID]string) ([]status.ClusterEvent, error) {
	client, err := clusters(at.cluster)
	if err != nil {
		return nil, err
	}
	byName := map[string]status.ClusterEvent{} // A list may give an object twice.
	for _, selector := range selectorsOf(names) {
		query := kube.Query{Resource: kube.Events, Namespace: at.namespace, Fields: selector}
		_, err := client.List(ctx, query, func(live *kube.Live) bool {
			event := live.Fields()
			if name, wanted := names[subjectOf(event)]; wanted {
				byName[live.Name] = describe(event, name)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(byName)), nil
}

// selectorsOf asks for the Events of each of a few objects, and for those of many, lists the namespace once.
func selectorsOf(names map[object.ID]string) (selectors []string) {
	const few = 5
	if len(names) > few {
		return []string{""}
	}
	for id := range names {
		selectors = append(selectors, fields.OneTermEqualSelector("involvedObject.name", id.Name).String())
	}
	return selectors
}

func subjectOf(event object.Fields) object.ID {
	subject := event.Map("involvedObject")
	group, _ := object.SplitAPIVersion(subject.Text("apiVersion"))
	return object.ID{
		GroupKind: object.GroupKind{Group: group, Kind: subject.Text("kind")},
		Namespace: subject.Text("namespace"), Name: subject.Text("name"),
	}
}

func describe(event object.Fields, subject string) status.ClusterEvent {
	count, _ := event.Get("count").(int64)
	series, _ := event.Get("series", "count").(int64)
	return status.ClusterEvent{
		Time: health.LastSeen(event), Type: event.Text("type"), Reason: event.Text("reason"), Object: subject,
		Message: strings.TrimSpace(event.Text("message")), Count: int(max(count, series, 1)),
	}
}
