package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Controls are the suspensions, pin, freeze and permits that people have put on a source. Their JSON is also the stored form.
type Controls struct {
	Suspensions []Suspension `json:"suspensions,omitempty"`
	Pin         Pin          `json:"pin,omitzero"`
	Freeze      Freeze       `json:"freeze,omitzero"`
	// Approval and Override are the last of each.
	Approval Permit `json:"approval,omitzero"`
	Override Permit `json:"override,omitzero"`
}

// Note says who put a control on, when and why.
type Note struct {
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since"`
}

// Suspension stops every write to one namespace, or with none, to the cluster.
type Suspension struct {
	Namespace string `json:"namespace,omitempty"`
	Note
	Until time.Time `json:"until,omitzero"`
}

// Uninstalling is the reason of the suspension that weir uninstall begins with.
const Uninstalling = "it is being uninstalled"

// Pin holds the cluster at a commit.
type Pin struct {
	Commit string `json:"commit"`
	// Hooks has the commit's hooks run as the app goes back to it.
	Hooks bool `json:"hooks,omitempty"`
	Note
}

// At leaves out the suspensions, and the freeze, that have run out.
func (c Controls) At(now time.Time) Controls {
	c.Suspensions = slices.DeleteFunc(slices.Clone(c.Suspensions), func(s Suspension) bool { return s.over(now) })
	if !c.Freeze.Until.IsZero() && !now.Before(c.Freeze.Until) {
		c.Freeze = Freeze{}
	}
	return c
}

// Any reports whether there is a suspension or a pin.
func (c Controls) Any() bool { return len(c.Suspensions) > 0 || c.Pin.Commit != "" }

// OfWholeApps keeps the freeze, and the suspensions that are not of one namespace.
func (c Controls) OfWholeApps() Controls {
	whole := slices.DeleteFunc(slices.Clone(c.Suspensions), func(s Suspension) bool { return s.Namespace != "" })
	return Controls{Suspensions: whole, Freeze: c.Freeze}
}

// Join gives the suspensions of both, the first pin, and the longer freeze.
func (c Controls) Join(other Controls) Controls {
	if len(other.Suspensions) > 0 {
		c.Suspensions = slices.Concat(c.Suspensions, other.Suspensions)
	}
	if c.Pin.Commit == "" {
		c.Pin = other.Pin
	}
	if other.Freeze.outlasts(c.Freeze) {
		c.Freeze = other.Freeze
	}
	return c
}

func (s Suspension) over(now time.Time) bool { return !s.Until.IsZero() && !now.Before(s.Until) }

// Suspends finds the suspension that covers an object. The zero ID is covered only by one of the whole cluster.
func (c Controls) Suspends(id object.ID, now time.Time) (Suspension, bool) {
	namespace := id.Namespace
	if id.GroupKind == object.Namespace {
		namespace = id.Name
	}
	for _, s := range c.Suspensions {
		if !s.over(now) && (s.Namespace == "" || s.Namespace == namespace) {
			return s, true
		}
	}
	return Suspension{}, false
}

func (s Suspension) String() string {
	text := "suspended"
	if s.Namespace != "" {
		text = "namespace " + s.Namespace + " is suspended"
	}
	return text + until(s.Until) + s.tail()
}

const shownTime = "2006-01-02 15:04:05 UTC"

func until(end time.Time) string {
	if end.IsZero() {
		return ""
	}
	return " until " + end.UTC().Format(shownTime)
}

func (p Pin) String() string { return "pinned at " + Revision{Commit: p.Commit}.Short() + p.tail() }

func (n Note) tail() (text string) {
	if n.By != "" {
		text = " by " + n.By
	}
	if n.Reason != "" {
		text += ": " + n.Reason
	}
	return text
}

// ControlChange is a request to put a control on, or take some off. One field is set.
type ControlChange struct {
	Suspend *Suspend `json:"suspend,omitempty"`
	// Pin may name its commit in any way that the receiver can resolve.
	Pin      *Pin         `json:"pin,omitempty"`
	Resume   *Resume      `json:"resume,omitempty"`
	Freeze   *StartFreeze `json:"freeze,omitempty"`
	Unfreeze bool         `json:"unfreeze,omitempty"`
	// These two come only from the daemon itself, which has checked the commit and the caller's right.
	Approve  *Permit `json:"-"`
	Override *Permit `json:"-"`
}

// note is that of the control which the change puts on, if it does.
func (c ControlChange) note() *Note {
	switch {
	case c.Suspend != nil:
		return &c.Suspend.Note
	case c.Pin != nil:
		return &c.Pin.Note
	case c.Freeze != nil:
		return &c.Freeze.Note
	case c.Approve != nil:
		return &c.Approve.Note
	case c.Override != nil:
		return &c.Override.Note
	}
	return &Note{}
}

// Check reports a change that makes no sense.
func (c ControlChange) Check() error {
	const maxNote = 1000
	given := []bool{
		c.Suspend != nil, c.Pin != nil, c.Resume != nil, c.Freeze != nil, c.Unfreeze, c.Approve != nil, c.Override != nil,
	}
	if len(slices.DeleteFunc(given, func(is bool) bool { return !is })) != 1 {
		return errors.New("give exactly one of suspend, pin, resume, freeze and unfreeze")
	}
	note := *c.note()
	if len(note.Reason)+len(note.By) > maxNote {
		return fmt.Errorf("the reason is longer than %d bytes", maxNote)
	}
	switch {
	case c.Suspend != nil:
		return cmp.Or(checkTimed("suspension", note, c.Suspend.Seconds), checkNamespace(c.Suspend.Namespace))
	case c.Freeze != nil:
		return checkTimed("freeze", note, c.Freeze.Seconds)
	case c.Resume != nil:
		return c.Resume.check()
	case c.Override != nil && strings.TrimSpace(note.Reason) == "":
		return errors.New("an override needs a reason, for the history")
	}
	return nil
}

// checkTimed is for a control that lasts for a time.
func checkTimed(what string, note Note, seconds float64) error {
	const maxSeconds = 100 * 365 * 24 * 3600
	switch {
	case strings.TrimSpace(note.Reason) == "":
		return fmt.Errorf("a %s needs a reason, for whoever finds it: give one with -m", what)
	case seconds < 0 || seconds > maxSeconds:
		return fmt.Errorf("a %s must last for a positive time, of at most 100 years", what)
	}
	return nil
}

func checkNamespace(namespace string) error {
	if err := object.CheckName(namespace); namespace != "" && err != nil {
		return fmt.Errorf("the namespace %w", err)
	}
	return nil
}

func (c ControlChange) String() string {
	switch {
	case c.Suspend != nil:
		return "suspended" + prefixed(" namespace ", c.Suspend.Namespace) + ": " + c.Suspend.Reason
	case c.Pin != nil:
		return Pin{Commit: c.Pin.Commit, Note: Note{Reason: c.Pin.Reason}}.String()
	case c.Freeze != nil:
		return "frozen: " + c.Freeze.Reason
	case c.Unfreeze:
		return "ended the freeze"
	case c.Approve != nil:
		return "approved " + Revision{Commit: c.Approve.Commit}.Short() + Note{Reason: c.Approve.Reason}.tail()
	case c.Override != nil:
		return "let " + Revision{Commit: c.Override.Commit}.Short() +
			" through a closed window or a freeze: " + c.Override.Reason
	}
	return c.Resume.String()
}

// Sign names the caller in a new control, and gives that name.
func (c ControlChange) Sign(ctx context.Context) string {
	note := c.note()
	note.By = AskedBy(ctx, note.By)
	return note.By
}

// Suspend asks for a suspension, which never shortens another: that may be a colleague's.
type Suspend struct {
	Namespace string `json:"namespace,omitempty"`
	Note
	// Seconds is how long it lasts. Zero is until it is ended.
	Seconds float64 `json:"seconds,omitempty"`
}

// With returns the controls after a change that is made at a given time.
func (c Controls) With(change ControlChange, now time.Time) Controls {
	c = c.At(now)
	switch {
	case change.Suspend != nil:
		s := Suspension{Namespace: change.Suspend.Namespace, Note: change.Suspend.Note}
		s.Since, s.Until = now, endAfter(now, change.Suspend.Seconds)
		outlasted := func(old Suspension) bool {
			return old.Namespace == s.Namespace && (s.Until.IsZero() || old.over(s.Until))
		}
		c.Suspensions = append(slices.DeleteFunc(c.Suspensions, outlasted), s)
	case change.Pin != nil:
		c.Pin = *change.Pin
		c.Pin.Since = now
		// The commit that the pin goes back from must be approved again.
		c.Approval, c.Override = Permit{}, Permit{}
	case change.Freeze != nil:
		freeze := Freeze{Note: change.Freeze.Note, Until: endAfter(now, change.Freeze.Seconds)}
		freeze.Since = now
		if !c.Freeze.outlasts(freeze) {
			c.Freeze = freeze
		}
	case change.Unfreeze:
		c.Freeze = Freeze{}
	case change.Approve != nil:
		c.Approval = *change.Approve
		c.Approval.Since = now
	case change.Override != nil:
		c.Override = *change.Override
		c.Override.Since = now
	case change.Resume != nil:
		c.Suspensions = slices.DeleteFunc(c.Suspensions, change.Resume.endsSuspension)
		if change.Resume.endsPin() {
			c.Pin = Pin{}
		}
	}
	return c
}

// endAfter gives the zero time for no seconds, which is no end.
func endAfter(now time.Time, seconds float64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	return now.Add(time.Duration(seconds * float64(time.Second)))
}

// ResumeCommand is the command line that ends the controls of an app, or with no name, all that there are.
func ResumeCommand(app string) string {
	if app == "" {
		return "weir resume"
	}
	return "weir resume --app " + app
}

// UnpinCommand is the command line that ends an app's pin, and none of its suspensions.
func UnpinCommand(app string) string { return ResumeCommand(app) + " --pin-only" }

// EndCommand is the command line that ends this suspension of an app, and no other control.
func (s Suspension) EndCommand(app string) string { return ResumeCommand(app) + " " + s.OnlyFlags() }

// OnlyFlags narrow a resume to this suspension.
func (s Suspension) OnlyFlags() string {
	return "--only " + s.Since.UTC().Format(time.RFC3339Nano) + prefixed(" -n ", s.Namespace)
}

// ControlResult is the controls of a source, before and after a change.
type ControlResult struct {
	object.Owner
	// App is set if they are those of one app of a fleet. They then include the suspensions of all apps.
	App     string   `json:"app,omitempty"`
	Before  Controls `json:"before"`
	After   Controls `json:"after"`
	Warning string   `json:"warning,omitempty"`
	// Ended has what a resume has ended, or in a dry run would: one entry for each app, and one for what all share.
	Ended []EndedControls `json:"ended,omitempty"`
}

// EndedControls are those of one owner that a resume ends.
type EndedControls struct {
	// App is set if they are an app's own, and the resume is for all apps.
	App string `json:"app,omitempty"`
	Controls
}

// Changed reports whether the controls differ from those before.
func (r ControlResult) Changed() bool {
	a, b := r.Before, r.After
	return a.Pin != b.Pin || !slices.Equal(a.Suspensions, b.Suspensions) ||
		a.Freeze != b.Freeze || a.Approval != b.Approval || a.Override != b.Override
}
