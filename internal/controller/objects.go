package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// ObjectQuery selects a page of the objects in git and in its charts. What is empty does not narrow it.
type ObjectQuery struct {
	// Words must each be in an object's ID or file.
	Words           string
	Namespace, Kind string
	Health          object.Condition
	// Names are IDs and kinds as people type them, of which an object must fit one.
	Names []string
	// Selector is for the labels of its manifest. It may be nil.
	Selector      labels.Selector `json:"-"`
	Offset, Limit int
}

// matcher gives the test of one object.
func (q ObjectQuery) matcher() func(listed) bool {
	words := strings.Fields(strings.ToLower(q.Words))
	return func(l listed) bool {
		namespace := cmp.Or(l.ID.Namespace, object.ClusterScope)
		return cmp.Or(q.Namespace, namespace) == namespace && cmp.Or(q.Kind, l.ID.Kind) == l.ID.Kind &&
			cmp.Or(q.Health, l.health.Condition) == l.health.Condition && mentions(l.Item, words) &&
			isNamed(l.ID, q.Names) && hasLabels(l.Item, q.Selector)
	}
}

func isNamed(id object.ID, names []string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, id.IsNamed)
}

func hasLabels(item *engine.Item, selector labels.Selector) bool {
	if selector == nil || selector.Empty() {
		return true
	}
	var manifest metav1.PartialObjectMetadata
	_ = json.Unmarshal(item.JSON, &manifest) // Labels that are not text are none.
	return selector.Matches(labels.Set(manifest.Labels))
}

// listed is one object of an app's files or charts, with its state and health.
type listed struct {
	*engine.Item
	// names are those of its app's objects. They are nil for a chart's, so name is what to call.
	names  *object.Names
	app    string
	health object.Health
	action status.Action
	// member is nil unless the object comes from a chart.
	member *helm.Member
	// unrendered is set if its file does not render, so that the item has no manifest.
	unrendered bool
}

func (l listed) name() string {
	if l.member != nil {
		return l.member.Name
	}
	return l.names.Of(l.ID)
}

// sortKey is where an object is listed: what needs a person first, and then by namespace.
type sortKey struct {
	rank      int
	namespace string
}

func (l listed) sortKey() sortKey { return sortKey{rankOf(l.health), l.ID.Namespace} }

// rankOf is lowest for what is worst.
func rankOf(health object.Health) int {
	switch {
	case health.Condition == object.Failing:
		return 0
	case health.Retrying:
		return 1
	case health.Condition == object.Progressing:
		return 2
	case health.Condition == object.Unknown:
		return 3
	}
	return 4
}

func (s sortKey) compare(other sortKey) int {
	return cmp.Or(s.rank-other.rank, strings.Compare(s.namespace, other.namespace))
}

// pageOf sorts only the groups that the page is on, since an open page asks every few seconds.
func pageOf(found map[sortKey][]listed, offset, limit int) (page []listed) {
	for _, key := range slices.SortedFunc(maps.Keys(found), sortKey.compare) {
		row := found[key]
		if offset < len(row) && len(page) < limit {
			slices.SortFunc(row, func(a, b listed) int { return cmp.Or(a.ID.Compare(b.ID), strings.Compare(a.app, b.app)) })
			page = append(page, row[offset:min(len(row), offset+limit-len(page))]...)
		}
		offset = max(offset-len(row), 0)
	}
	return page
}

// Objects gives a page of the app's objects, and makes no request. An object that could not be applied counts as failed,
// however its last version is doing.
func (a *App) Objects(ctx context.Context, q ObjectQuery) (status.ObjectPage, error) {
	s, latest, err := a.lastPass(ctx)
	if err != nil {
		return status.ObjectPage{}, err
	}
	return pageOfObjects(s.listAll(ctx, latest), q), nil
}

func pageOfObjects(all iter.Seq[listed], q ObjectQuery) status.ObjectPage {
	found, matching := map[sortKey][]listed{}, 0
	kinds := map[string]bool{}
	namespaces := map[string]*status.NamespaceHealth{}
	matches := q.matcher()
	for l := range all {
		item, namespace := l.Item, cmp.Or(l.ID.Namespace, object.ClusterScope)
		kinds[item.ID.Kind] = true
		if namespaces[namespace] == nil {
			namespaces[namespace] = &status.NamespaceHealth{Name: namespace}
		}
		namespaces[namespace].Add(l.health.Condition)
		if matches(l) {
			key := l.sortKey()
			found[key] = append(found[key], l)
			matching++
		}
	}
	page := status.ObjectPage{
		Matching:   matching,
		Kinds:      slices.AppendSeq([]string{}, maps.Keys(kinds)),
		Namespaces: []status.NamespaceHealth{},
		Objects:    []status.Object{},
	}
	slices.Sort(page.Kinds)
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		page.Namespaces = append(page.Namespaces, *namespaces[name])
	}
	for _, l := range pageOf(found, q.Offset, q.Limit) {
		o := status.Object{
			ID:     l.name(),
			Object: l.ID,
			App:    l.app,
			Origin: l.Origin,
			State:  l.action.State(),
			Health: l.health,

			Unrendered: l.unrendered,
		}
		if l.member != nil {
			o.FromChartOf = l.member.HelmRelease.String()
		}
		page.Objects = append(page.Objects, o)
	}
	return page
}

func mentions(item *engine.Item, words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(item.ID.String() + " " + item.Origin.File)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// listAll gives the objects of the app's files, and then those of its charts.
func (s *session) listAll(ctx context.Context, latest *engine.Result) iter.Seq[listed] {
	return func(yield func(listed) bool) {
		for _, item := range latest.Desired.Items {
			if !yield(s.list(ctx, latest, item)) {
				return
			}
		}
		for _, item := range latest.Unrendered {
			health := shownHealth(object.Health{}, status.Failed, engine.WhyUnrendered(item))
			l := listed{Item: item, app: s.app.options.Name, names: &latest.Desired.Names, health: health, action: status.Skipped}
			l.unrendered = true
			if !yield(l) {
				return
			}
		}
		for _, m := range s.members(ctx, latest, func(*engine.Item) bool { return true }) {
			health := shownHealth(m.Health, m.Action, m.Detail)
			if !yield(listed{Item: m.Item, app: s.app.options.Name, health: health, action: m.Action, member: &m}) {
				return
			}
		}
	}
}

func (s *session) list(ctx context.Context, latest *engine.Result, item *engine.Item) listed {
	action, detail := latest.ActionOf(item.ID)
	var health object.Health
	if state, known := s.stateOf(ctx, item); known {
		health = s.healthOf(ctx, item.ID, state)
	}
	if item.Hook != nil && action == status.Unchanged {
		health = object.Health{Condition: object.Healthy, Reason: "it is a hook, and has nothing to do"}
	}
	health = shownHealth(health, action, detail)
	return listed{Item: item, app: s.app.options.Name, names: &latest.Desired.Names, health: health, action: action}
}

// shownHealth puts what keeps an object from being applied before its own health, which is zero if it has none.
func shownHealth(own object.Health, action status.Action, detail string) object.Health {
	switch action {
	case status.Failed:
		return object.Health{Condition: object.Failing, Reason: cmp.Or(detail, "it is not applied")}
	case status.Waiting:
		return object.Health{Condition: object.Progressing, Reason: "it " + detail}
	default:
		return cmp.Or(own, object.Health{Condition: object.Unknown, Reason: cmp.Or(detail, "it is not in the cluster")})
	}
}

// stateOf reports false for an object that is not known to exist, and for a hook, of which its last pass tells.
func (s *session) stateOf(ctx context.Context, item *engine.Item) (kube.State, bool) {
	if item.Hook != nil {
		return kube.State{}, false
	}
	state, known := s.opened.Engine.State(item.ID)
	if item.Expires && s.opened.Engine.Watched(item.ID) {
		state = s.opened.Engine.LiveState(ctx, item.ID).State
	}
	return state, known && !state.Gone
}
