package status

import (
	"errors"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Resume ends every suspension and the pin, unless one of its first four fields narrows it.
type Resume struct {
	Namespace string `json:"namespace,omitempty"`
	KeepPin   bool   `json:"keepPin,omitempty"`
	PinOnly   bool   `json:"pinOnly,omitempty"`
	// Only ends one suspension.
	Only *SuspensionRef `json:"only,omitempty"`

	// Seen, if set, has the controls that the caller was shown. The resume is refused if any other is in force.
	// SeenApps is the same for the apps' own, in a resume of all apps. It takes what a dry run has given.
	Seen     *Controls       `json:"seen,omitempty"`
	SeenApps []EndedControls `json:"seenApps,omitzero"`
	// DryRun only says what would end.
	DryRun bool `json:"dryRun,omitempty"`
}

// SuspensionRef tells a suspension from all others.
type SuspensionRef struct {
	Namespace string    `json:"namespace,omitempty"`
	Since     time.Time `json:"since"`
}

func (r *Resume) check() error {
	switch {
	case r.PinOnly && (r.KeepPin || r.Namespace != "" || r.Only != nil):
		return errors.New("a resume of only the pin cannot keep the pin, or name a namespace or a suspension")
	case r.Only == nil:
		return checkNamespace(r.Namespace)
	case r.Namespace != "" || r.Only.Since.IsZero():
		return errors.New("only must have the time since which the suspension holds, and any namespace that it has")
	}
	return checkNamespace(r.Only.Namespace)
}

func (r *Resume) String() string {
	switch {
	case r.PinOnly:
		return "ended the pin"
	case r.Only != nil:
		return "ended one suspension" + prefixed(" of namespace ", r.Only.Namespace) + ", which began at " +
			r.Only.Since.UTC().Format(shownTime)
	case r.KeepPin:
		return "resumed" + prefixed(" namespace ", r.Namespace) + ", and kept the pin"
	}
	return "resumed" + prefixed(" namespace ", r.Namespace)
}

// prefixed gives nothing for no text.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func (r *Resume) endsSuspension(s Suspension) bool {
	if r.Only != nil {
		return s.Namespace == r.Only.Namespace && s.Since.Equal(r.Only.Since)
	}
	return !r.PinOnly && (r.Namespace == "" || r.Namespace == s.Namespace)
}

func (r *Resume) endsPin() bool { return !r.KeepPin && r.Namespace == "" && r.Only == nil }

// Ends gives those of some controls that the resume ends.
func (r *Resume) Ends(c Controls) Controls {
	var ended Controls
	for _, s := range c.Suspensions {
		if r.endsSuspension(s) {
			ended.Suspensions = append(ended.Suspensions, s)
		}
	}
	if r.endsPin() {
		ended.Pin = c.Pin
	}
	return ended
}

// OfApps is the part of a resume of all apps that is made in each one's own controls.
func (r *Resume) OfApps() *Resume {
	own := *r
	own.Seen = nil
	return &own
}

// CheckSeen returns an error if a suspension or a pin is in force that the caller was not shown.
// One that has ended meanwhile is no reason to refuse.
func (r *Resume) CheckSeen(now Controls) error {
	seen := r.SeenApps
	if r.Seen != nil {
		seen = []EndedControls{{Controls: *r.Seen}}
	} else if seen == nil {
		return nil
	}
	refuse := func(control string) error {
		return &object.HintedError{
			Err:  errors.New("nothing was resumed, since the controls have changed since they were shown: " + control),
			Hint: "Look at them again with: weir resume --dry-run",
		}
	}
	for _, s := range now.Suspensions {
		same := func(other Suspension) bool { return other.Namespace == s.Namespace && other.Since.Equal(s.Since) }
		if !slices.ContainsFunc(seen, func(c EndedControls) bool { return slices.ContainsFunc(c.Suspensions, same) }) {
			return refuse(s.String())
		}
	}
	samePin := func(c EndedControls) bool { return c.Pin.Commit == now.Pin.Commit && c.Pin.Since.Equal(now.Pin.Since) }
	if now.Pin.Commit != "" && !slices.ContainsFunc(seen, samePin) {
		return refuse(now.Pin.String())
	}
	return nil
}
