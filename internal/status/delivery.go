package status

import (
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Freeze keeps new commits waiting. Drift is still repaired.
type Freeze struct {
	Note
	Until time.Time `json:"until,omitzero"`
}

// InForce reports whether the freeze is set. Controls.At removes one that has run out.
func (f Freeze) InForce() bool { return !f.Since.IsZero() }

// outlasts reports whether a freeze is still in force when another ends.
func (f Freeze) outlasts(other Freeze) bool {
	return f.InForce() && (!other.InForce() || !other.Until.IsZero() && (f.Until.IsZero() || f.Until.After(other.Until)))
}

func (f Freeze) String() string { return "frozen" + until(f.Until) + f.tail() }

// StartFreeze asks for a freeze, which never shortens another.
type StartFreeze struct {
	Note
	// Seconds is how long it lasts. Zero is until it is ended.
	Seconds float64 `json:"seconds,omitempty"`
}

// Permit lets one commit through: an approval, or an override of a closed window.
type Permit struct {
	Commit string `json:"commit"`
	// From is the commit that the app was at. Once it has left that, the permit brings it back to no other.
	From string `json:"from,omitempty"`
	Note
}

// Wait is what a commit waits for.
type Wait string

// The waits.
const (
	ApprovalWait Wait = "approval"
	WindowWait   Wait = "window"
	FreezeWait   Wait = "freeze"
)

// Pending is a commit that would change an app, and is held back.
type Pending struct {
	// App is set in a report that covers several.
	App string `json:"app,omitempty"`
	Revision
	Awaits Wait   `json:"awaits"`
	Detail string `json:"detail"`
	// Opens is when it goes ahead unaided, if that is known.
	Opens time.Time `json:"opens,omitzero"`
}

func (p Pending) String() string {
	text := "commit " + p.Short() + " waits: " + p.Detail
	if !p.Opens.IsZero() {
		text += "; it goes ahead at " + p.Opens.UTC().Format(shownTime)
	}
	return text
}

// Hint gives the command that ends the wait.
func (p Pending) Hint() string {
	app := ""
	if p.App != "" {
		app = " --app " + p.App
	}
	if p.Awaits == ApprovalWait {
		return "Review it with: weir approve" + app + " " + p.Short()
	}
	return "To apply it now: weir sync" + app + " --override REASON"
}

// Problem is the wait as the error of someone who has asked for the commit to be applied.
func (p Pending) Problem() object.Problem {
	return object.Problem{Severity: object.Error, Message: p.String(), Hint: p.Hint()}
}

// Preview is the dry run of one app.
type Preview struct {
	// App is set if the daemon has many.
	App string `json:"app,omitempty"`
	Sync
	// GoesBack and LastFailure are only for a pin. The first is set if the app has been at the commit, or is past it.
	// The second is an error of the commit's last sync.
	GoesBack    bool   `json:"goesBack,omitempty"`
	LastFailure string `json:"lastFailure,omitempty"`
}

// TagPromotion is how an app moves the tag that the next stage follows.
type TagPromotion struct {
	Tag string `json:"tag"`
	// Promoted is the commit that this process last found or put the tag at.
	Promoted Reached `json:"promoted,omitzero"`
	// Next is the commit that gets the tag at Next.At, if the app stays healthy.
	Next Reached `json:"next,omitzero"`
	// Waiting is why no commit is on its way to the tag.
	Waiting string `json:"waiting,omitempty"`
}
