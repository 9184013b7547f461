package update

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

func intentFor(t *testing.T, parts string) *intent {
	t.Helper()
	o := &object.Object{ID: object.ID{GroupKind: object.Deployment, Namespace: "shop", Name: "web"}}
	return newIntent(&subject{deployment(t, parts), &engine.Item{Object: o, ID: o.ID}, "shop:deployment/web"})
}

func TestAWorkloadListsEachEditedFileOnce(t *testing.T) {
	first, second := intentFor(t, "a=web:1 b=db:1"), intentFor(t, "a=web:1 b=db:1")
	first.Files, second.Files = []string{"a.yaml", "b.yaml"}, []string{"a.yaml"}
	joined := merged([]*intent{first, second})
	if len(joined) != 1 || !slices.Equal(joined[0].Files, []string{"a.yaml", "b.yaml"}) {
		t.Errorf("got %d workloads, the first with %v", len(joined), joined[0].Files)
	}
}

func TestARequestThatMakesNoSenseIsRefused(t *testing.T) {
	web := []string{"shop:deployment/web"}
	move := func(to string) map[string]WorkloadRequest {
		return map[string]WorkloadRequest{web[0]: {Images: map[string]Move{"a": {To: to}}}}
	}
	for name, c := range map[string]struct {
		request Request
		valid   bool
	}{
		"an image":                    {Request{Workloads: web, Image: "web:2"}, true},
		"an image with no tag":        {Request{Workloads: web, Image: "web"}, false},
		"an image and the newest":     {Request{Workloads: web, Image: "web:2", Newest: true}, false},
		"no workload":                 {Request{Newest: true}, false},
		"a rollback of all":           {Request{All: true, Rollback: true}, false},
		"a dry run that waits":        {Request{All: true, Newest: true, DryRun: true, Wait: true}, false},
		"a filter":                    {Request{Workloads: web, Policy: map[string]string{"tag.a": "semver:~1"}}, true},
		"a malformed filter":          {Request{Workloads: web, Policy: map[string]string{"tag.a": "semver:x.y"}}, false},
		"an unknown policy":           {Request{Workloads: web, Policy: map[string]string{"lock": "true"}}, false},
		"a promotion out of the repo": {Request{Workloads: web, Promote: &workload.Target{Path: "../prod"}}, false},
		"a move":                      {Request{Each: move("web:2")}, true},
		"a move to no image":          {Request{Each: move("")}, false},
	} {
		if err := c.request.Check(); (err == nil) != c.valid {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatAChangeOfPolicySets(t *testing.T) {
	const locked = "a=web:1 weir.dev/locked=true weir.dev/locked_user=ann weir.dev/locked_msg=outage"
	type policy = map[string]string
	for name, c := range map[string]struct {
		workload string
		policy   policy
		want     string
	}{
		"a named filter overrules *": {
			"a=web:1 b=db:1", policy{"tag.*": "glob:x*", "tag.b": "glob:y*"}, "tag.a=glob:x* tag.b=glob:y*",
		},
		"the default filter":        {"a=web:1 weir.dev/tag.a=glob:x*", policy{"tag.a": "glob:*"}, "tag.a="},
		"a stray filter is removed": {"a=web:1 weir.dev/tag.c=glob:x*", policy{"tag.c": ""}, "tag.c="},
		"no such container":         {"a=web:1", policy{"tag.c": "glob:x*"}, "has no container c, only a"},
		"locked again":              {locked, policy{"locked": "true", "locked_user": "bob", "locked_msg": ""}, ""},
		"locked for a new reason":   {locked, policy{"locked": "true", "locked_msg": "audit"}, "locked_msg=audit"},
	} {
		in := intentFor(t, c.workload)
		(&planner{request: Request{Policy: c.policy}}).changePolicy(in)
		var set []string
		for _, u := range in.Updates {
			set = append(set, u.Policy+"="+u.To)
		}
		if in.Err != nil {
			set = append(set, in.Err.Error())
		}
		if got := strings.Join(set, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
