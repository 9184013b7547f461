package daemon

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/status"
)

func TestOnlyALoopThatMakesNoProgressIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock is not real, so these sleeps take no time
		d, current := &Daemon{source: &source.Source{Repo: &source.Repo{}}}, &session{}
		d.session.Store(current)
		time.Sleep(24 * time.Hour)
		for done := range 100 {
			if err := d.Healthy(); err != nil {
				t.Fatalf("an idle or slow loop: %v", err)
			}
			current.writing.set(&status.Step{Name: "applying", Done: done})
			time.Sleep(time.Minute)
		}
		time.Sleep(time.Hour)
		if err := d.Healthy(); err == nil || !strings.Contains(err.Error(), "applying") {
			t.Errorf("a wedged loop: %v", err)
		}
	})
}
