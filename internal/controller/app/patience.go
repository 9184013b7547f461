package app

import (
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

const (
	// With no timeout from the user, what has been failing and retried for giveUpAfter ends the wait for its object.
	giveUpAfter = 45 * time.Second
	// firstReport is how long a controller gets to say something of a custom resource that weir understands.
	firstReport = 2 * time.Second
)

// patience decides when a wait for one object is over. The zero value has just begun.
type patience struct {
	// firstFailure and lastFailure span a run of failures. A container that crashes looks well for a moment after each
	// restart, so only a long quiet ends the run.
	firstFailure, lastFailure time.Time
	unknownSince              time.Time
}

// exhausted is given the object's health at each poll, and reports whether to stop waiting for it. A patient wait
// outlasts any failure that is being retried.
func (p *patience) exhausted(health object.Health, patient bool) bool {
	now := time.Now()
	if health.Condition != object.Unknown {
		p.unknownSince = time.Time{}
	} else if p.unknownSince.IsZero() {
		p.unknownSince = now
	}
	switch {
	case health.Retrying:
		if now.Sub(p.lastFailure) > giveUpAfter {
			p.firstFailure = now
		}
		p.lastFailure = now
		return !patient && now.Sub(p.firstFailure) >= giveUpAfter
	case health.Condition == object.Unknown:
		return now.Sub(p.unknownSince) >= firstReport
	}
	return health.Condition != object.Progressing
}
