package controller

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

func TestOnlyWorkThatMakesNoProgressIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Its clock is not real, so these sleeps take no time.
		r := newRig(t)
		s := r.addApp(&fakeSource{})
		s.renderer.rendering.await()
		time.Sleep(24 * time.Hour)
		for done := range 100 {
			if err := s.app.Healthy(); err != nil {
				t.Fatalf("work that is queued or slow: %v", err)
			}
			s.writer.writing.set(&status.Step{Name: "applying", Done: done})
			time.Sleep(time.Minute)
		}
		time.Sleep(time.Hour)
		if err := s.app.Healthy(); err == nil || !strings.Contains(err.Error(), "applying") {
			t.Errorf("a wedged pass: %v", err)
		}
	})
}
