package fluxapi

import (
	"testing"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func TestAJobFailsOnlyIfWhatWasAskedForIsNotDone(t *testing.T) {
	updated := status.Updated{ID: "shop:deployment/web"}
	locked := status.Updated{ID: "shop:deployment/db", Skipped: "locked"}
	current := status.Updated{ID: "shop:deployment/db", Skipped: status.UpToDate}
	refusal := []object.Problem{{Severity: object.Error, ID: "shop:deployment/api", Message: "refused"}}
	outage := []object.Problem{{Severity: object.Error, Message: "cannot fetch"}}
	named, all, dryRun := update.Request{}, update.Request{All: true}, update.Request{DryRun: true}
	for name, c := range map[string]struct {
		request  update.Request
		commit   string
		workload status.Updated
		problems []object.Problem
		want     string
	}{
		"a commit for some":                {named, "abc", updated, refusal, succeeded},
		"up to date":                       {named, "", current, nil, succeeded},
		"named and locked":                 {named, "", locked, nil, failed},
		"locked among all":                 {all, "", locked, nil, succeeded},
		"refused":                          {named, "", current, refusal, failed},
		"a dry run that would update one":  {dryRun, "", updated, refusal, succeeded},
		"a dry run that would update none": {dryRun, "", current, refusal, failed},
		"a dry run that cannot be made":    {dryRun, "", updated, outage, failed},
	} {
		report := status.ImageUpdate{
			Revision: status.Revision{Commit: c.commit}, Workloads: []status.Updated{c.workload}, Problems: c.problems,
		}
		if got := jobOf(Spec{}, c.request, report); got.StatusString != c.want {
			t.Errorf("%s: it %s (%s)", name, got.StatusString, got.Err)
		}
	}
}

func TestImagesAreSpeltSoThatFluxctlCanParseThem(t *testing.T) {
	for image, want := range map[string]string{
		"nginx:1":                  "nginx:1",
		"r.example.com:5000/app:1": "r.example.com:5000/app:1",
		"localhost:5000/app:1":     "localhost:5000/app:1",
		"registry:5000/team/app:1": "registry:5000/team/app:1",
		"registry:5000/app:1":      "registry:5000//app:1",
	} {
		if got := oldRef(image); got != want || newRef(got) != image {
			t.Errorf("%s: got %s, which is read back as %s", image, got, newRef(got))
		}
	}
}
