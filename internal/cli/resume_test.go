package cli

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestResumeCountsOnePinOfManyAppsOnce(t *testing.T) {
	pinned := status.Controls{Pin: status.Pin{Commit: "4f2a9c1", Note: status.Note{By: "bo"}}}
	suspended := status.Controls{Suspensions: []status.Suspension{{Note: status.Note{By: "ana"}}}}
	all := []status.Controls{suspended, pinned, pinned}
	if got := fmt.Sprint(endingsOf(all)); got != "[suspended by ana pinned at 4f2a9c1 by bo (in 2 apps)]" {
		t.Errorf("got %s", got)
	}
	if one, two := len(settersOf(all[1:])), len(settersOf(all)); one != 1 || two != 2 {
		t.Errorf("they were set by %d and %d people", one, two)
	}
}

// failingControls is a backend whose controls cannot be read.
type failingControls struct {
	backend
	err error
}

func (f failingControls) Control(context.Context, status.ControlChange) (status.ControlResult, error) {
	return status.ControlResult{}, f.err
}

func TestResumeStopsIfItCannotSeeWhoseControlsItWouldEnd(t *testing.T) {
	timeout := errors.New("the API server timed out")
	err := confirmResume(t.Context(), testUI(t), failingControls{err: timeout}, &status.Resume{})
	if !errors.Is(err, timeout) {
		t.Errorf("got %v, want %v", err, timeout)
	}
}
