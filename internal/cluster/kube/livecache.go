package kube

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// LiveCache is the picture of one cluster that all its apps share. It has one watch for each kind, however many apps
// use the kind, and routes each object to the Store of its owner. Watches and the answers to requests both feed it,
// and the newer version wins.
type LiveCache struct {
	client    *Client
	selection Selection
	watches   watchSet

	mu     sync.RWMutex
	states map[object.ID]*cached
	stores map[string]*Store
	// listed are the scopes in which an object that the cache lacks does not exist.
	listed map[scope]bool
	// epoch counts the changes to listed, each of which may change what is known of any object.
	epoch uint64
	// clock counts writes, to tell a list from what was learnt after it began.
	clock uint64
	// podChecks has the workloads that are not healthy.
	podChecks map[object.ID]podCheck
	// podCheckAdded wakes CheckPods, which sleeps while there is none.
	podCheckAdded pace.Trigger
}

// Selection says which objects a live cache holds, whose each is, and what counts as an edit to one.
type Selection struct {
	// Label is on each of them. If Only is set, it has that value, and the server sends no other.
	Label, Only string
	// Namespaces, if any, are the only ones that are watched.
	Namespaces []string
	// Route names the store that an object with the label belongs in.
	Route func(*Live) string
	// Manager is the field manager that applies the objects of a route.
	Manager     func(route string) string
	Fingerprint func(live *Live, manager string) string

	// KStatus has State.Current filled in.
	KStatus        bool
	ManualManagers ManualManagers
	Aliases        object.Aliases
}

// Applied selects the objects that any app has applied from its files, and routes them by the owner label.
func Applied() Selection {
	return Selection{
		Label:       object.OwnerLabel,
		Route:       func(live *Live) string { return live.Labels[object.OwnerLabel] },
		Manager:     object.ManagerOf,
		Fingerprint: (*Live).Fingerprint,
	}
}

// routeOf gives "" for an object that no watch of the selection would show.
func (s Selection) routeOf(live *Live) string {
	value, labelled := live.Labels[s.Label]
	if !labelled || s.Only != "" && value != s.Only {
		return ""
	}
	return s.Route(live)
}

// LabelSelector selects the objects that have a label with one value, or if that is empty, with any.
func LabelSelector(label, value string) string {
	if value == "" {
		return label
	}
	return label + "=" + value
}

type cached struct {
	State
	route string
	// at is the cache's clock when this was stored.
	at uint64
}

// scope is a kind in one namespace, or in all.
type scope struct {
	kind      object.GroupKind
	namespace string
}

func (s scope) covers(id object.ID) bool {
	return id.GroupKind == s.kind && (s.namespace == "" || s.namespace == id.Namespace)
}

// Change says how much of an object's state changed.
type Change uint8

// The changes, each more telling than the last.
const (
	// Touched is any new version.
	Touched Change = iota
	// HealthChanged is a new condition, or a new reason for it.
	HealthChanged
	// Edited is a change that may call for a repair.
	Edited
)

// NewLiveCache makes an empty cache. Its watches use the client's identity, and start when a store asks for a kind.
func NewLiveCache(client *Client, selection Selection) *LiveCache {
	return &LiveCache{
		client:        client,
		selection:     selection,
		watches:       watchSet{running: map[scope]*runningWatch{}},
		states:        map[object.ID]*cached{},
		stores:        map[string]*Store{},
		listed:        map[scope]bool{},
		podChecks:     map[object.ID]podCheck{},
		podCheckAdded: pace.NewTrigger(),
	}
}

// Client is the one that makes the watches.
func (c *LiveCache) Client() *Client { return c.client }

// follows reports whether an object's kind could be listed when that was last tried. The caller holds mu.
func (c *LiveCache) follows(id object.ID) bool {
	return c.listed[scope{id.GroupKind, ""}] || c.listed[scope{id.GroupKind, id.Namespace}]
}

// setListed records whether the last list of a scope was whole. The caller holds mu.
func (c *LiveCache) setListed(s scope, whole bool) {
	if c.listed[s] != whole {
		c.listed[s] = whole
		c.epoch++
	}
}

// notice is news for a store, which is delivered once the lock is released.
type notice struct {
	// store is nil if no app has the route.
	store  *Store
	id     object.ID
	change Change
}

func deliver(notices ...notice) {
	for _, n := range notices {
		if n.store != nil {
			n.store.changed(n.id, n.change)
		}
	}
}

// markDirty notes a change in the store of a route. The caller holds mu.
func (c *LiveCache) markDirty(route string, id object.ID, change Change) notice {
	store := c.stores[route]
	if store != nil {
		store.dirty.add(id)
	}
	return notice{store, id, change}
}

// put stores a version unless a newer one is there. It gives the news for the object's owner, and for the one that has
// lost it. A list that began at clock since overrules whatever is older than itself, so the cache recovers even if the
// server's versions go back, as after a restore.
func (c *LiveCache) put(id object.ID, route string, state State, since uint64) (owner, former notice) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, existed := c.states[id]
	if !existed {
		entry = &cached{route: route}
		c.states[id] = entry
	}
	old := *entry
	order, err := resourceversion.CompareResourceVersion(old.Version, state.Version)
	if err == nil && order > 0 && old.at >= since {
		return notice{}, notice{}
	}
	state = state.after(old.State)
	if state.unready != nil {
		c.schedulePodCheck(id)
	}
	c.clock++
	entry.State, entry.at = state, c.clock
	if old.route != route {
		entry.route = route
		return c.markDirty(route, id, Edited), c.markDirty(old.route, id, Edited)
	}
	if !existed {
		return c.markDirty(route, id, Edited), notice{}
	}
	return c.markDirty(route, id, changeBetween(old.State, state)), notice{}
}

func changeBetween(old, next State) Change {
	edited := old.Fingerprint != next.Fingerprint || old.ByHand != next.ByHand
	switch {
	case edited, old.Gone != next.Gone, old.Ignored != next.Ignored:
		return Edited
	case old.Health != next.Health, old.Current != next.Current:
		return HealthChanged
	}
	return Touched
}
