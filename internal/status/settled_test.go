package status

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

func TestWhatCountsAsSettled(t *testing.T) {
	ready := Resource{Ready: "True"}
	for name, c := range map[string]struct {
		change func(*Source)
		want   bool
	}{
		"nothing":              {func(*Source) {}, true},
		"a warning":            {func(s *Source) { s.Problems = []object.Problem{{Severity: object.Warning}} }, true},
		"an ignored object":    {func(s *Source) { s.Skipped = []Change{{}} }, true},
		"an added field":       {func(s *Source) { s.Drift = []Drift{{Kind: "added"}} }, true},
		"unknown health":       {func(s *Source) { s.Health.Unknown = 1 }, true},
		"a fleet":              {func(s *Source) { *s = Source{Leading: true, Apps: []Resource{ready}} }, true},
		"a standby":            {func(s *Source) { s.Leading = false }, false},
		"no sync yet":          {func(s *Source) { s.Fetched, s.Synced = Reached{}, Reached{} }, false},
		"a newer commit":       {func(s *Source) { s.Fetched.Commit = "b" }, false},
		"an error":             {func(s *Source) { s.Problems = []object.Problem{{Severity: object.Error}} }, false},
		"a crash":              {func(s *Source) { s.Health.Failed = 1 }, false},
		"a rollout":            {func(s *Source) { s.Health.Progressing = 1 }, false},
		"a wait":               {func(s *Source) { s.Waiting = []Change{{}} }, false},
		"an approval":          {func(s *Source) { s.Pending = []Pending{{}} }, false},
		"a held deletion":      {func(s *Source) { s.Held = []Hold{{}} }, false},
		"a pin":                {func(s *Source) { s.Pin.Commit = "a" }, false},
		"a suspension":         {func(s *Source) { s.Suspensions = []Suspension{{}} }, false},
		"a changed field":      {func(s *Source) { s.Drift = []Drift{{Kind: "changed"}} }, false},
		"a suspended app":      {func(s *Source) { s.Apps = []Resource{{Ready: "True", Suspended: true}} }, false},
		"a release that waits": {func(s *Source) { s.Releases = []Resource{ready, {Ready: "Unknown"}} }, false},
	} {
		head := Reached{Revision{Commit: "a"}, time.Now()}
		s := Source{Leading: true, Fetched: head, Synced: head}
		c.change(&s)
		if s.Settled() != c.want {
			t.Errorf("with %s, Settled() is %t", name, s.Settled())
		}
	}
}
