package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// Resolver gives objects their IDs.
type Resolver struct {
	DefaultNamespace string
	// Client says which kinds have a namespace. With none, the built-in ones are known.
	Client *kube.Client
	// Ledger settles the scope of a kind that the server cannot be asked about.
	Ledger *ledger.Ledger
	// Definitions are more objects to look among for CRDs. The last for a kind counts.
	Definitions []*object.Object
	// RequireNamespace faults an object that needs a namespace and gives none.
	RequireNamespace bool
	// digestSuffix stands for the marks that are sent with each manifest.
	digestSuffix string
}

type kindVersion struct {
	object.GroupKind
	version string
}

// scope is what is known of a kind.
type scope struct {
	clusterWide bool
	// err is why its objects cannot be applied, and guessed is set if clusterWide may be wrong.
	err     error
	guessed bool
	// version is set if its objects are applied in another than their own.
	version string
}

// Resolve places each object, and finds duplicates and cycles.
func (r Resolver) Resolve(ctx context.Context, objects []*object.Object) *Desired {
	d := &Desired{
		index: make(map[object.ID]int32, len(objects)), Items: make([]*Item, 0, len(objects)),
		crds: map[object.GroupKind]object.ID{}, scaled: map[object.ID]bool{}, awaited: map[object.ID]bool{},
		secrets: map[string][]object.ID{}, groups: map[string]span{},
	}
	scopes, scopeOf := r.scopes(ctx, objects)
	for kind, s := range scopes {
		d.Names.Add(kind.GroupKind)
		d.unserved = d.unserved || s.err != nil
	}
	items := make([]Item, len(objects))
	twins := map[*Item][]*object.Object{}
	for i, o := range objects {
		s := scopeOf[i]
		if s.version != "" {
			o = o.InVersion(s.version)
		}
		items[i] = Item{Object: o, ID: r.place(o.ID, s), Digest: o.Digest + r.digestSuffix}
		if first := d.Get(items[i].ID); first != nil {
			first.Duplicate = true
			twins[first] = append(twins[first], o)
			continue
		}
		d.add(&items[i], s.err)
		if r.RequireNamespace && !s.clusterWide && !s.guessed && items[i].ID.Namespace == "" {
			items[i].Faults = append(items[i].Faults, d.problem(&items[i], object.Error, "has no namespace",
				"Give it one, or set the namespace of its kustomization, or targetNamespace."))
		}
		if id := items[i].ID; id.GroupKind == object.Secret {
			d.secrets[id.Namespace] = append(d.secrets[id.Namespace], id)
		}
	}
	d.twins = len(twins) > 0
	for item, others := range twins {
		d.noteTwins(item, others)
	}
	r.placeDependencies(ctx, d)
	d.refuseCycles()
	d.arrange()
	return d
}

// scopes asks about each kind on its own, so that a slow group delays the others only once.
// It gives the scopes by kind, and for each object.
func (r Resolver) scopes(ctx context.Context, objects []*object.Object) (map[kindVersion]*scope, []*scope) {
	scopes, scopeOf := map[kindVersion]*scope{}, make([]*scope, len(objects))
	defined := map[object.GroupKind]*object.Definition{}
	define := func(o *object.Object) {
		if o.Defines != nil {
			defined[o.Defines.GroupKind] = o.Defines
		}
	}
	for i, o := range objects {
		kind := kindVersion{o.ID.GroupKind, o.Version}
		scopeOf[i] = scopes[kind]
		if scopeOf[i] == nil {
			scopeOf[i] = &scope{clusterWide: builtInClusterWide(kind.GroupKind)}
			scopes[kind] = scopeOf[i]
		}
		define(o)
	}
	for _, o := range r.Definitions {
		define(o)
	}
	var lookups sync.WaitGroup
	for kind, s := range scopes {
		if definition := defined[kind.GroupKind]; definition != nil {
			s.clusterWide, s.version = !definition.Namespaced, kind.Successor(kind.version, definition.Served)
		} else if r.Client != nil {
			lookups.Go(func() { r.discover(ctx, kind, s) })
		}
	}
	lookups.Wait()
	return scopes, scopeOf
}

// discover fills in a kind's scope from the server.
func (r Resolver) discover(ctx context.Context, kind kindVersion, s *scope) {
	resource, err := r.Client.Resource(ctx, kind.GroupKind, kind.version)
	if unserved, is := errors.AsType[*kube.NotServedError](err); is {
		s.version = kind.Successor(kind.version, unserved.Versions)
	}
	if s.version != "" {
		resource, err = r.Client.Resource(ctx, kind.GroupKind, s.version)
	}
	s.err, s.guessed = err, resource.Plural == ""
	if !s.guessed {
		s.clusterWide = !resource.Namespaced
	}
}

// place gives an object the namespace that it will have. If the server could not say whether its kind has one, an
// entry with none in the ledger decides.
func (r Resolver) place(id object.ID, s *scope) object.ID {
	namespace := cmp.Or(id.Namespace, r.DefaultNamespace)
	id.Namespace = ""
	if s.clusterWide {
		return id
	}
	if s.guessed && r.Ledger != nil {
		if _, listed := r.Ledger.Get(id); listed {
			return id
		}
	}
	id.Namespace = namespace
	return id
}

func (d *Desired) add(item *Item, unserved error) {
	d.index[item.ID] = int32(len(d.Items))
	group := d.groups[item.ID.Group]
	if group.count == 0 {
		group.first = len(d.Items)
	}
	group.count++
	d.groups[item.ID.Group] = group
	d.Items = append(d.Items, item)
	for _, note := range item.Notes {
		note.ID = d.Names.Of(item.ID)
		if note.Severity == object.Error {
			item.Faults = append(item.Faults, note)
		} else {
			d.Warnings = append(d.Warnings, note)
		}
	}
	if unserved != nil && !item.Ignore && !item.neverRuns() {
		item.unserved = true
		item.Faults = append(item.Faults, d.problem(item, object.Error, unserved.Error(), kube.Hint(unserved)))
	}
	if item.Defines != nil {
		d.crds[item.Defines.GroupKind] = item.ID
	}
	if item.Scales != nil {
		d.scaled[item.Scales.In(item.ID.Namespace)] = true
	}
	if item.Expires {
		d.awaited[item.ID] = true
	}
}

func (d *Desired) problem(item *Item, severity object.Severity, message, hint string) object.Problem {
	return object.Problem{Severity: severity, Origin: item.Origin, ID: d.Names.Of(item.ID), Message: message, Hint: hint}
}

func (d *Desired) noteTwins(item *Item, others []*object.Object) {
	places := []string{item.Origin.String()}
	identical := true
	for _, other := range others {
		identical = identical && other.Digest == item.Object.Digest
		if place := other.Origin.String(); other.Unit != item.Unit && other.Origin == item.Origin {
			places[0] = fmt.Sprintf("%s (through %s)", item.Origin, item.Unit)
			places = append(places, fmt.Sprintf("%s (through %s)", place, other.Unit))
		} else {
			places = append(places, place)
		}
	}
	times := "twice"
	if len(places) > 2 {
		times = fmt.Sprint(len(places), " times")
	}
	message := fmt.Sprintf("is defined %s: %s", times, enumerate(places))
	if identical {
		d.Warnings = append(d.Warnings,
			d.problem(item, object.Warning, message, "They are identical, so it is applied. Remove all but one."))
	} else {
		item.Faults = append(item.Faults, d.problem(item, object.Error, message, "Remove one, or give it another name."))
	}
}
