package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

func TestResumeNamesTheAppsOfEachControlAndHowToEndItAlone(t *testing.T) {
	pinned := func(app, commit string) status.EndedControls {
		pin := status.Pin{Commit: commit, Note: status.Note{By: "bo"}}
		return status.EndedControls{App: app, Controls: status.Controls{Pin: pin}}
	}
	suspension := status.Suspension{Note: status.Note{By: "ana", Since: time.Date(2030, 1, 2, 8, 0, 0, 0, time.UTC)}}
	suspended := status.EndedControls{Controls: status.Controls{Suspensions: []status.Suspension{suspension}}}
	all := []status.EndedControls{
		suspended, pinned("shop/a", "4f2a9c1"), pinned("shop/b", "4f2a9c1"), pinned("shop/c", "77d0e3b"), pinned("ksh.shop.9e8b", "0c1d2e3"),
	}
	for count, want := range map[int][]string{
		3: {
			"suspended by ana: --only 2030-01-02T08:00:00Z",
			"pinned at 4f2a9c1 by bo (in shop/a, shop/b): --pin-only",
		},
		5: {
			"suspended by ana: --only 2030-01-02T08:00:00Z",
			"pinned at 4f2a9c1 by bo (in shop/a, shop/b): --app NAME --pin-only for each of those apps, which -o json lists",
			"pinned at 77d0e3b by bo (in shop/c): --app shop/c --pin-only",
			"pinned at 0c1d2e3 by bo (in ksh.shop.9e8b): --app NAME --pin-only for each of those apps, which -o json lists",
		},
	} {
		var got []string
		endings := endingsOf(all[:count])
		for _, e := range endings {
			got = append(got, fmt.Sprint(e, ": ", e.alone(endings)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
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
