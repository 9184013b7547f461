package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Controls are the brakes that people have put on a source. They are stored as they are here.
type Controls struct {
	Suspensions []Suspension `json:"suspensions,omitempty"`
	Pin         Pin          `json:"pin,omitzero"`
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
	Note
}

// At leaves out the suspensions that have run out.
func (c Controls) At(now time.Time) Controls {
	c.Suspensions = slices.DeleteFunc(slices.Clone(c.Suspensions), func(s Suspension) bool { return s.over(now) })
	return c
}

// Any reports whether there is a suspension or a pin.
func (c Controls) Any() bool { return len(c.Suspensions) > 0 || c.Pin.Commit != "" }

// Join gives the suspensions of both, and the first pin.
func (c Controls) Join(other Controls) Controls {
	if len(other.Suspensions) > 0 {
		c.Suspensions = slices.Concat(c.Suspensions, other.Suspensions)
	}
	if c.Pin.Commit == "" {
		c.Pin = other.Pin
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
	if !s.Until.IsZero() {
		text += " until " + s.Until.UTC().Format("2006-01-02 15:04:05 UTC")
	}
	return text + s.tail()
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
	Pin    *Pin    `json:"pin,omitempty"`
	Resume *Resume `json:"resume,omitempty"`
}

// Check reports a change that makes no sense.
func (c ControlChange) Check() error {
	const maxNote, maxSeconds = 1000, 100 * 365 * 24 * 3600
	var note Note
	var namespace string
	switch {
	case c.Suspend != nil && c.Pin == nil && c.Resume == nil:
		note, namespace = c.Suspend.Note, c.Suspend.Namespace
		if strings.TrimSpace(note.Reason) == "" {
			return errors.New("a suspension needs a reason, for whoever finds it: give one with -m")
		} else if c.Suspend.Seconds < 0 || c.Suspend.Seconds > maxSeconds {
			return errors.New("a suspension must last for a positive time, of at most 100 years")
		}
	case c.Pin != nil && c.Suspend == nil && c.Resume == nil:
		note = c.Pin.Note
	case c.Resume != nil && c.Suspend == nil && c.Pin == nil:
		namespace = c.Resume.Namespace
	default:
		return errors.New("give exactly one of suspend, pin and resume")
	}
	if len(note.Reason)+len(note.By) > maxNote {
		return fmt.Errorf("the reason is longer than %d bytes", maxNote)
	}
	if err := object.CheckName(namespace); namespace != "" && err != nil {
		return fmt.Errorf("the namespace %w", err)
	}
	return nil
}

func (c ControlChange) String() string {
	scope := func(namespace string) string {
		if namespace == "" {
			return ""
		}
		return " namespace " + namespace
	}
	switch {
	case c.Suspend != nil:
		return "suspended" + scope(c.Suspend.Namespace) + ": " + c.Suspend.Reason
	case c.Pin != nil:
		return Pin{Commit: c.Pin.Commit, Note: Note{Reason: c.Pin.Reason}}.String()
	case c.Resume.KeepPin:
		return "resumed" + scope(c.Resume.Namespace) + ", and kept the pin"
	}
	return "resumed" + scope(c.Resume.Namespace)
}

// Sign names the caller in a new control, and gives that name.
func (c ControlChange) Sign(ctx context.Context) string {
	note := &Note{}
	if c.Suspend != nil {
		note = &c.Suspend.Note
	} else if c.Pin != nil {
		note = &c.Pin.Note
	}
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

// Resume ends the suspension of one namespace, or with none, every control.
type Resume struct {
	Namespace string `json:"namespace,omitempty"`
	KeepPin   bool   `json:"keepPin,omitempty"`
}

// With makes a change.
func (c Controls) With(change ControlChange, now time.Time) Controls {
	c = c.At(now)
	switch {
	case change.Suspend != nil:
		s := Suspension{Namespace: change.Suspend.Namespace, Note: change.Suspend.Note}
		s.Since = now
		if change.Suspend.Seconds > 0 {
			s.Until = now.Add(time.Duration(change.Suspend.Seconds * float64(time.Second)))
		}
		c.Suspensions = append(slices.DeleteFunc(c.Suspensions, func(old Suspension) bool {
			return old.Namespace == s.Namespace && (s.Until.IsZero() || old.over(s.Until))
		}), s)
	case change.Pin != nil:
		c.Pin = *change.Pin
		c.Pin.Since = now
	case change.Resume != nil && change.Resume.Namespace != "":
		c.Suspensions = slices.DeleteFunc(c.Suspensions, func(s Suspension) bool {
			return s.Namespace == change.Resume.Namespace
		})
	case change.Resume != nil && change.Resume.KeepPin:
		c.Suspensions = nil
	case change.Resume != nil:
		c = Controls{}
	}
	return c
}

// ResumeCommand ends the controls of an app, or with no name, all that there are.
func ResumeCommand(app string) string {
	if app == "" {
		return "weir resume"
	}
	return "weir resume --app " + app
}

// ControlResult is the controls of a source, before and after a change.
type ControlResult struct {
	object.Owner
	// App is set if they are those of one app of a fleet. They then include the suspensions of all apps.
	App     string   `json:"app,omitempty"`
	Before  Controls `json:"before"`
	After   Controls `json:"after"`
	Warning string   `json:"warning,omitempty"`
}

// Changed reports whether they differ.
func (r ControlResult) Changed() bool {
	return r.Before.Pin != r.After.Pin || !slices.Equal(r.Before.Suspensions, r.After.Suspensions)
}
