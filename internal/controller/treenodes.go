package controller

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// treeRoom bounds the objects of git in a whole app's tree, and again those of its charts, each of which takes a request.
const treeRoom = 1000

// Inventory is some objects of which only the IDs are known, and the way to a client that acts as their owner does.
type Inventory struct {
	Objects []inspect.Versioned
	Connect func(context.Context) (*kube.Client, error)
	// Secrets are the values that the objects' messages may quote. HasOthers reports whether an object may have more,
	// which are not known.
	Secrets   redact.Secrets
	HasOthers func(object.ID) bool
}

func (i Inventory) only(wanted func(object.ID) bool) Inventory {
	i.Objects = slices.DeleteFunc(slices.Clone(i.Objects), func(o inspect.Versioned) bool { return !wanted(o.ID) })
	return i
}

// treeRequest is what the apps that one request looks at share.
type treeRequest struct {
	*inspect.Builder
	// frontend is nil unless custom resources describe the apps.
	frontend Frontend
}

func (c *Controller) newTreeRequest() *treeRequest {
	return &treeRequest{Builder: &inspect.Builder{Home: c.config.Client.Server()}, frontend: c.frontend}
}

// appObjects are those of one app.
type appObjects struct {
	request *treeRequest
	app     string

	// session is nil unless the app runs. Files then has the objects of its files, and charts those of the charts that
	// it runs itself, by their releases.
	session *session
	files   []listed
	charts  map[object.ID][]listed
	// stored are the objects of an app that does not run.
	stored Inventory

	// cluster is known once a node has been made, and read counts the objects of charts that have been.
	cluster string
	read    int
}

func (t *treeRequest) ofSession(ctx context.Context, s *session, latest *engine.Result) *appObjects {
	a := &appObjects{
		request: t, app: s.app.options.Name, session: s, charts: map[object.ID][]listed{},
		cluster: t.ClusterOf(s.app.spec.Client),
	}
	for l := range s.listAll(ctx, latest) {
		if l.member == nil {
			a.files = append(a.files, l)
		} else {
			a.charts[l.member.HelmRelease] = append(a.charts[l.member.HelmRelease], l)
		}
	}
	return a
}

func (a *appObjects) tree(nodes []*status.Node) status.Tree {
	return status.Tree{App: a.app, Cluster: a.cluster, Nodes: append([]*status.Node{}, nodes...), Problems: a.request.Problems}
}

// whole has as many objects as there is room for, the least healthy first.
func (a *appObjects) whole(ctx context.Context) status.Tree {
	slices.SortFunc(a.files, func(a, b listed) int { return cmp.Or(a.sortKey().compare(b.sortKey()), a.ID.Compare(b.ID)) })
	files, stored := a.files[:min(len(a.files), treeRoom)], a.stored
	stored.Objects = stored.Objects[:min(len(stored.Objects), treeRoom)]

	tree := a.tree(a.nodes(ctx, files, stored))
	slices.SortStableFunc(tree.Nodes, func(a, b *status.Node) int { return rankOf(a.Health) - rankOf(b.Health) })
	tree.Omitted = len(a.files) - len(files) + len(a.stored.Objects) - len(stored.Objects)
	return tree
}

// findListed looks among the objects of the app's files and charts. For a running app it makes no request unless it finds one.
func (a *appObjects) findListed(ctx context.Context, of object.Pattern) []*status.Node {
	matches := onlyListed(a.files, of.Matches)
	for _, members := range a.charts {
		matches = append(matches, onlyListed(members, of.Matches)...)
	}
	if nodes := a.nodes(ctx, matches, a.stored.only(of.Matches)); len(nodes) > 0 {
		return nodes
	}
	return a.inFrontendCharts(ctx, of.Matches)
}

// findOwned looks among what the app's objects have made.
func (a *appObjects) findOwned(ctx context.Context, of object.Pattern) (found []*status.Node) {
	mayOwn := func(id object.ID) bool { return of.InNamespace(id.Namespace) && inspect.MayHavePods(id) }
	owners := onlyListed(a.files, mayOwn)
	for _, members := range a.charts {
		owners = append(owners, onlyListed(members, mayOwn)...)
	}
	roots := a.nodes(ctx, owners, a.stored.only(mayOwn))
	roots = append(roots, a.inFrontendCharts(ctx, mayOwn)...)
	for node := range status.Walk(roots) {
		isKnown := func(other *status.Node) bool { return other.UID == node.UID }
		if of.Matches(node.Object) && !slices.ContainsFunc(found, isKnown) {
			found = append(found, node)
		}
	}
	return found
}

func onlyListed(all []listed, wanted func(object.ID) bool) (picked []listed) {
	for _, l := range all {
		if wanted(l.ID) {
			picked = append(picked, l)
		}
	}
	return picked
}

// inFrontendCharts gives the trees of some objects of the releases that the front end runs for the app.
func (a *appObjects) inFrontendCharts(ctx context.Context, wanted func(object.ID) bool) (nodes []*status.Node) {
	var releases []object.ID
	for _, l := range a.files {
		if l.ID.GroupKind == object.HelmReleaseV2 && a.uidOf(l) != "" {
			releases = append(releases, l.ID)
		}
	}
	for _, o := range a.stored.Objects {
		releases = append(releases, o.ID)
	}
	for _, id := range releases {
		nodes = append(nodes, a.readTrees(ctx, a.chartOf(id).only(wanted))...)
	}
	return nodes
}

// chartOf is empty unless the front end runs a release of that ID, whose labels say that this app has applied it. A
// manifest alone must not be enough, since any team can write one with the name of another team's release.
func (a *appObjects) chartOf(id object.ID) Inventory {
	if a.request.frontend == nil || id.GroupKind != object.HelmReleaseV2 || a.cluster != "" {
		return Inventory{}
	}
	return a.request.frontend.Chart(id, a.app)
}

// nodes gives the whole trees of some of the app's objects.
func (a *appObjects) nodes(ctx context.Context, known []listed, stored Inventory) []*status.Node {
	var nodes []*status.Node
	for _, l := range known {
		nodes = append(nodes, a.node(l))
	}
	if len(nodes) > 0 {
		a.request.Expand(ctx, a.session.app.spec.Client, nodes)
	}
	for i, l := range known {
		a.maskChildren(l, nodes[i].Children)
	}
	for _, node := range a.readTrees(ctx, stored) {
		nodes = append(nodes, node)
		a.cluster = node.Cluster
	}
	for _, node := range nodes {
		if node.Object.IsRelease() && node.UID != "" {
			a.addChart(ctx, node, len(nodes) == 1)
		}
	}
	return nodes
}

func (a *appObjects) node(l listed) *status.Node {
	node := &status.Node{
		ID: l.name(), Object: l.ID, UID: a.uidOf(l), Cluster: a.cluster,
		Origin: l.Origin, State: l.action.State(), Health: l.health,
	}
	if l.ID.GroupKind == object.Pod && node.UID != "" && !l.unrendered {
		node.Containers = inspect.ContainersOf(l.AsWritten())
	}
	return node
}

func (a *appObjects) maskChildren(owner listed, children []*status.Node) {
	switch {
	case len(children) == 0:
	case owner.member != nil:
		inspect.Mask(children, owner.member.Secrets)
	case owner.unrendered && len(a.session.opened.SecretPaths(owner.ID)) > 0:
		inspect.HideCauses(children)
	default:
		inspect.Mask(children, a.session.opened.Engine.SecretsOf(owner.ID))
	}
}

// uidOf is "" unless the cluster has the object, as this app's.
func (a *appObjects) uidOf(l listed) string {
	if l.member != nil {
		return l.member.UID
	}
	if state, _ := a.session.opened.Engine.State(l.ID); !state.Gone {
		return state.UID
	}
	return ""
}

// addChart gives a HelmRelease its objects, if it is alone in its tree or there is room. It takes on any trouble of theirs.
func (a *appObjects) addChart(ctx context.Context, release *status.Node, alone bool) {
	own, chart := a.charts[release.Object], a.chartOf(release.Object)
	size := len(own) + len(chart.Objects)
	if a.read+size > treeRoom && !alone {
		release.Collapsed = true
		return
	}
	a.read += size
	delete(a.charts, release.Object) // A chart may have a HelmRelease, even its own.
	release.Children = append(a.nodes(ctx, own, Inventory{}), a.readTrees(ctx, chart)...)
	slices.SortFunc(release.Children, func(a, b *status.Node) int {
		return cmp.Or(rankOf(a.Health)-rankOf(b.Health), a.Object.Compare(b.Object))
	})
	if len(release.Children) > 0 && release.Children[0].Health.InTrouble() && !release.Health.InTrouble() {
		worst := release.Children[0]
		release.Health = worst.Health
		release.Health.Reason = worst.ID + ": " + worst.Health.Reason
	}
}

func (a *appObjects) readTrees(ctx context.Context, inventory Inventory) []*status.Node {
	if len(inventory.Objects) == 0 {
		return nil
	}
	client, err := inventory.Connect(ctx)
	if err != nil {
		a.request.Warn(inventory.Objects[0].String()+" and the objects beside it are left out", err)
		return nil
	}
	nodes := a.request.Read(ctx, client, inventory.Objects)
	a.request.Expand(ctx, client, nodes)
	inspect.Mask(nodes, inventory.Secrets)
	inspect.HideOperatorsCauses(nodes)
	for _, node := range nodes {
		if inventory.HasOthers != nil && inventory.HasOthers(node.Object) {
			inspect.HideCauses([]*status.Node{node})
		}
	}
	return nodes
}
