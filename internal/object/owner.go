package object

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// Owner is a source's identity: its state namespace and its name.
// The zero Owner is an apply with no name, which keeps no ledger and claims nothing.
type Owner struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// CheckName returns an error if text cannot name a source or a namespace.
func CheckName(text string) error {
	if !dnsLabel.MatchString(text) {
		return fmt.Errorf("%q must be at most 63 lower-case letters, digits and hyphens, "+
			"and begin and end with a letter or digit", text)
	}
	return nil
}

// Named reports whether the source keeps a ledger.
func (o Owner) Named() bool { return o.Name != "" }

func (o Owner) String() string { return o.Namespace + "/" + o.Name }

// Label is the value of OwnerLabel. Neither part can hold a dot, so it is unique.
func (o Owner) Label() string {
	const maxLabel = 63
	label := o.Namespace + "." + o.Name
	if len(label) <= maxLabel {
		return label
	}
	return fmt.Sprintf("%s_%.8x", label[:maxLabel-17], sha256.Sum256([]byte(label)))
}

// Manager is the source's field manager.
func (o Owner) Manager() string { return ManagerOf(o.Route()) }

// Route is the key by which the live cache finds the owner's objects: its label, or "" if it has no name.
func (o Owner) Route() string {
	if !o.Named() {
		return ""
	}
	return o.Label()
}

// ManagerOf gives the field manager of the owner that has a route.
func ManagerOf(route string) string {
	if route == "" {
		return "weir"
	}
	return "weir:" + route
}

// IsWeirManager reports whether a field manager is that of any weir source.
func IsWeirManager(manager string) bool {
	return manager == "weir" || strings.HasPrefix(manager, "weir:")
}

// InstallNamespace is where weir install puts a daemon unless it is told otherwise.
const InstallNamespace = "weir"

// StateLabel has a source's name, on the objects in which it keeps its state.
const StateLabel = "weir.dev/state-of"

// LeaseOfLabel is set beside StateLabel on the Leases by which the replicas of a daemon share their work.
const LeaseOfLabel = "weir.dev/lease-of"

// StateName names one of the objects in which the source keeps its state.
func (o Owner) StateName(part string) string { return "weir." + o.Name + "." + part }
