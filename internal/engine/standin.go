package engine

import (
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// StandIn has an app apply its objects with the labels and the field manager of a tool that weir stands in for, and with
// nothing else, so that the tool's own commands go on working and the objects can be handed back.
// The manager is the one that the live cache gives for the route.
type StandIn struct {
	// Route is what the live cache makes of Labels, which are set on every object.
	Route  string
	Labels map[string]string
	// Self is the object that describes the app, which may be among its own.
	Self object.ID
	// Inherited are the objects that the tool has recorded as this app's, each with its version.
	Inherited map[object.ID]string
	// Exempt are the fields that people may add by hand even under strict drift.
	Exempt []object.Path
	// Protects gives the reason never to delete an object unless a person names it, or "".
	Protects func(object.ID) string
	Peers    Peers
	// Warrant is kept in the head of the ledger.
	Warrant string
}

// Peers are the other apps that stand in for the same tool. They run in one process, so an object moves between them
// with no mark. No method makes a request.
type Peers interface {
	// Owner names the peer whose labels an object has, or is "" if it has none or this app's.
	Owner(live *kube.Live) string
	// Claim says what that peer makes of an object which this app wants with a manifest.
	Claim(live *kube.Live, wanted *Item) PeerClaim
	// Heirs gives a function that says, of an object that the app has dropped, which peer wants it or may turn out to.
	Heirs() func(object.ID) Heir
}

// Heir is a peer that may have an object now. The zero value is none.
type Heir struct {
	// Why goes after "it", as in "has moved to …".
	Why string
	// Hold is empty if the peer will never write to the object, which is then dropped from the ledger and left as it is.
	Hold ledger.Reason
}

// PeerClaim is what an object's present owner makes of it.
type PeerClaim int

// The claims.
const (
	// PeerKeeps means that the owner still has the object, with another manifest.
	PeerKeeps PeerClaim = iota
	// PeerShares means that it has the very same manifest.
	PeerShares
	// PeerUndecided means that it has yet to build its newest revision.
	PeerUndecided
	PeerDropped
)

// route names the app's store in the live cache.
func (c Config) route() string {
	if c.StandIn != nil {
		return c.StandIn.Route
	}
	return c.Owner.Route()
}

// ownerLabels are set on every object of an app that has a name.
func (c Config) ownerLabels() map[string]string {
	switch {
	case c.StandIn != nil:
		return c.StandIn.Labels
	case c.Owner.Named():
		return map[string]string{object.OwnerLabel: c.Owner.Label()}
	}
	return nil
}

// missingLabel gives the first of the owner's labels that an object lacks or has with another value, or "".
func (c Config) missingLabel(live *kube.Live) string {
	missing := ""
	for key, value := range c.ownerLabels() {
		if live.Labels[key] != value && (missing == "" || key < missing) {
			missing = key
		}
	}
	return missing
}

// listInherited puts in the ledger what the tool has applied. Each entry is pending, so its object counts as this app's
// only if it has the app's labels and manager. It runs whenever the ledger has been loaded, since the tool may have had
// the objects back meanwhile.
func (x *run) listInherited() {
	r := x.reconciler
	if x.config.StandIn == nil || r.inheritedInto == x.ledger {
		return
	}
	r.inheritedInto = x.ledger
	if head := x.ledger.Head(); head.Origin.Repo == "" {
		head.Origin = x.pass.Origin
		x.ledger.SetHead(head)
	}
	for id, version := range x.config.StandIn.Inherited {
		if _, listed := x.ledger.Get(id); !listed {
			// A dry run changes the ledger too, and never stores it.
			x.ledger.Edit(id, func(e *ledger.Entry) { e.Version, e.Unit, e.Pending = version, x.pass.Origin.Paths[0], true })
			x.store.MarkDirty(id)
		}
	}
}

// refusePeers stops at an object that a peer still wants. Nothing but a weir source keeps a stand-in from any other,
// since the tool shares objects with Helm and the like.
func (a *application) refusePeers(peers Peers) (outcome, bool) {
	owner := peers.Owner(a.live)
	if owner == "" {
		return outcome{}, false
	}
	switch peers.Claim(a.live, a.Item) {
	case PeerDropped:
		return outcome{}, false
	case PeerUndecided:
		return waiting("needs " + owner + " to give it up").retried(), true
	case PeerShares:
		o := skipped(owner + " applies the same manifest")
		o.warnings = []warning{{"is also in " + owner + ", which applies it", "Remove it from one of them."}}
		return o, true
	case PeerKeeps:
	}
	return refused("belongs to "+owner+", which has another manifest for it", "Remove it from one of them.").retried(), true
}

// leaveToPeer holds an orphan that a peer wants, or may turn out to. It is given the verdict so far, which it returns
// for any other. A hold that would stand gives way too, since the peer takes the object whatever its hold.
func (x *run) leaveToPeer(o orphan, s successors, verdict outcome, decided bool) (outcome, bool) {
	stands := verdict.hold.Stands() && !o.entry.Hold.Reason.Stands()
	if decided && !stands || x.config.Abandon {
		return verdict, decided
	}
	switch heir := s.heirs()(o.id); {
	case heir.Hold != "":
		return held(heir.Hold, "it "+heir.Why), true
	case heir.Why != "":
		x.forget(o.id)
		return outcome{action: status.Abandoned, detail: "it " + heir.Why}, true
	}
	return verdict, decided
}

// protected gives the hold of an object that the stand-in itself depends on.
func (d *deletion) protected() (outcome, bool) {
	standIn := d.run.config.StandIn
	if standIn == nil {
		return outcome{}, false
	}
	why := standIn.Protects(d.id)
	return held(ledger.HoldsData, why), why != ""
}
