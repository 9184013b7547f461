package update

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

var (
	healthy     = object.Health{Condition: object.Healthy}
	progressing = object.Health{Condition: object.Progressing}
	crashing    = object.Health{Condition: object.Progressing, Retrying: true}
	failed      = object.Health{Condition: object.Failing}
	unknown     = object.Health{Condition: object.Unknown}
)

// sight is a change of health, some seconds after the start.
type sight struct {
	at     int
	health object.Health
}

// replay gives the second at which something is due after some sights, or -1 for never.
func replay(sights []sight, see func(object.Health, time.Time), due func() time.Time) int {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, s := range sights {
		see(s.health, start.Add(time.Duration(s.at)*time.Second))
	}
	if due().IsZero() {
		return -1
	}
	return int(due().Sub(start).Seconds())
}

func TestOnlyUnbrokenHealthCountsAsASoak(t *testing.T) {
	for name, c := range map[string]struct {
		sights []sight
		want   int
	}{
		"it begins after the rollout": {[]sight{{0, progressing}, {30, healthy}, {90, healthy}}, 1030},
		"a failure restarts it":       {[]sight{{0, healthy}, {900, failed}, {901, healthy}}, 1901},
		"a crash restarts it":         {[]sight{{0, healthy}, {900, progressing}, {902, crashing}, {903, healthy}}, 1903},
		"unknown health restarts it":  {[]sight{{0, healthy}, {900, unknown}, {901, healthy}}, 1901},
		"scaling stops the clock":     {[]sight{{0, healthy}, {500, progressing}, {510, progressing}, {520, healthy}}, 1020},
		"a long pause restarts it":    {[]sight{{0, healthy}, {500, progressing}, {700, healthy}}, 1700},
		"it does not end in a pause":  {[]sight{{0, healthy}, {2000, progressing}}, -1},
		"it never begins":             {[]sight{{0, progressing}, {2000, crashing}}, -1},
	} {
		var s soak
		if got := replay(c.sights, s.see, func() time.Time { return s.end(1000 * time.Second) }); got != c.want {
			t.Errorf("%s: it ends at %d, want %d", name, got, c.want)
		}
	}
}

func TestAFailureCountsOnceItHasLasted(t *testing.T) {
	for name, c := range map[string]struct {
		sights []sight
		want   int
	}{
		"a slow rollout":           {[]sight{{0, progressing}, {500, progressing}}, -1},
		"a failure for good":       {[]sight{{0, progressing}, {600, failed}}, 605},
		"a crash loop":             {[]sight{{10, crashing}, {500, crashing}}, 55},
		"well after each restart":  {[]sight{{10, crashing}, {30, healthy}, {35, crashing}}, 55},
		"recovered":                {[]sight{{10, crashing}, {30, healthy}}, -1},
		"again after a long quiet": {[]sight{{10, crashing}, {30, healthy}, {100, crashing}}, 145},
	} {
		var f failure
		if got := replay(c.sights, f.see, f.confirmedAt); got != c.want {
			t.Errorf("%s: it counts at %d, want %d", name, got, c.want)
		}
	}
}

// deployment has containers as "NAME=IMAGE", and annotations as "weir.dev/KEY=VALUE".
func deployment(t *testing.T, parts string) *workload.Workload {
	t.Helper()
	fields := object.Fields{"apiVersion": "apps/v1", "kind": "Deployment"}
	fields.Set("web", "metadata", "name")
	var containers []any
	for part := range strings.FieldsSeq(parts) {
		if key, value, _ := strings.Cut(part, "="); strings.HasPrefix(key, "weir.dev/") {
			fields.Set(value, "metadata", "annotations", key)
		} else {
			containers = append(containers, map[string]any{"name": key, "image": value})
		}
	}
	fields.Set(containers, "spec", "template", "spec", "containers")
	o, err := object.New(fields, object.Origin{})
	if err != nil {
		t.Fatal(err)
	}
	return workload.Read(o, workload.Spelling{})
}

var digestA, digestB = "@sha256:" + strings.Repeat("a", 64), "@sha256:" + strings.Repeat("b", 64)

func TestThePolicyNeverMovesATargetBackwards(t *testing.T) {
	const forwards, undecided = "forwards", "undecided"
	for _, c := range []struct{ target, to, want string }{
		{"c=web:1.9", "web:1.10", forwards},
		{"c=web:1.4.1", "web:1.4.0", "has 1.4.1, and 1.4.0 is not newer"},
		{"c=web:v2.0.0-rc.1", "web:v1.9.0", "is not newer"},
		{"c=web:1.0.0-ffffff", "web:1.0.0-aaaaaa", undecided},
		{"c=web:1234567", "web:7654321", undecided},
		{"c=web:main-9", "web:main-10", undecided},
		{"c=web:main-9 weir.dev/tag.c=natural:main-*", "web:main-10", forwards},
		{"c=web:main-11 weir.dev/tag.c=natural:main-*", "web:main-10", "is not newer"},
		{"c=web:hotfix weir.dev/tag.c=semver:*", "web:1.0.0", undecided},
		{"c=web:stable" + digestA, "web:stable" + digestB, undecided},
		{"c=web:1.0 weir.dev/tag.c=semver:~1", "web:2.0", "does not take 2.0"},
		{"c=web:1.0 weir.dev/rolled-back.c=1.2", "web:1.2", "was rolled back from 1.2"},
		{"c=web:1.0 weir.dev/rolled-back.c=1.2", "web:1.2" + digestA, "was rolled back from 1.2"},
		{"c=web:1.0 weir.dev/rolled-back.c=1.2", "web:1.1", "was rolled back from 1.2, and 1.1 is not newer"},
		{"c=web:1.0 weir.dev/rolled-back.c=1.2", "web:1.3", forwards},
		{"c=web:1.0 weir.dev/rolled-back.c=2.0 weir.dev/tag.c=semver:~1", "web:1.1", forwards},
	} {
		container, to := deployment(t, c.target).Container("c"), image.Split(c.to)
		got, known := whyNotNewer(container, image.Filter{}, to)
		switch barred := whyBarred(container, to); {
		case barred != "":
			got = barred
		case got == "" && known:
			got = forwards
		case got == "":
			got = undecided
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s to %s: %q, want %q", c.to, c.target, got, c.want)
		}
	}
}

func TestHistoryOrdersTagsByWhenTheyFirstCame(t *testing.T) {
	for newestFirst, want := range map[string]bool{"new old": true, "old": true, "new old new": false, "new": false, "": false} {
		var history []image.Ref
		for tag := range strings.FieldsSeq(newestFirst) {
			history = append(history, image.Ref{Tag: tag})
		}
		if got := cameFirst(history, image.Ref{Tag: "old"}, image.Ref{Tag: "new"}); got != want {
			t.Errorf("%q: %t, want %t", newestFirst, got, want)
		}
	}
}

func TestContainersAreMatchedByRepository(t *testing.T) {
	for _, c := range []struct{ source, target, want string }{
		{"a=nginx:2 b=own:2", "x=docker.io/library/nginx:1 y=other:1", "[x=docker.io/library/nginx:2]"},
		{"a=web:2", "a=web:1 b=web:1", "[a=web:2 b=web:2]"},
		{"a=web:2 b=web:3", "b=web:1", "[b=web:3]"},
		{"a=web:2 b=web:3", "c=web:1", "could take the image of a or of b"},
		{"a=web:2", "a=web:2" + digestA, "[a=web:2" + digestA + "]"},
		{"a=one.example.com/web:2", "a=two.example.com/web:1", "no image in common"},
		{"a=one.example.com/web:2", "a=" + object.Placeholder("R") + "/web:1", "[a=${…}/web:2]"},
		{"a=web:2", "a=web:" + object.Placeholder("T"), "comes from a variable"},
	} {
		target := deployment(t, c.target)
		moves, err := matchContainers(deployment(t, c.source), target, "")
		var moved []string
		for _, container := range target.Containers {
			if m, found := moves[container.Name]; found {
				moved = append(moved, container.Name+"="+readable(m.to.String()))
			}
		}
		if got := fmt.Sprint(moved, err); !strings.Contains(got, c.want) {
			t.Errorf("%s to %s: %s, want %s", c.source, c.target, got, c.want)
		}
	}
}

func TestACounterpartIsFoundAcrossNamespaces(t *testing.T) {
	in := func(namespace string) object.ID {
		return object.ID{GroupKind: object.Deployment, Namespace: namespace, Name: "web"}
	}
	for _, c := range []struct {
		ids      []object.ID
		to, want string
	}{
		{[]object.ID{in("other"), in("staging")}, "", "staging:deployment/web"},
		{[]object.ID{in("prod")}, "", "prod:deployment/web"},
		{[]object.ID{in("eu"), in("us")}, "", "could mean"},
		{[]object.ID{in("eu"), in("us")}, "us:deployment/web", "us:deployment/web"},
		{[]object.ID{in("eu")}, "us:deployment/web", "is not among"},
		{[]object.ID{in("")}, "us:deployment/web", "<cluster>:deployment/web"},
	} {
		id, err := pickCounterpart(c.ids, in("staging"), workload.Target{Path: "prod", ID: c.to})
		if got := fmt.Sprint(id, err); !strings.Contains(got, c.want) {
			t.Errorf("%q among %v: %s, want %s", c.to, c.ids, got, c.want)
		}
	}
}

func TestOnlyAReleaseOfWeirsOwnIsRolledBack(t *testing.T) {
	const released, foreign = "Ship it\n\nshop:deployment/web\n  a: web:1 → web:2\n", "is not a release of weir's"
	recorded := []status.Record{{
		Revision: status.Revision{Commit: "recorded"},
		Release:  &status.UpdateSummary{Workloads: []status.Updated{{Updates: []status.Update{{Container: "a", To: "web:2"}}}}},
	}}
	for name, c := range map[string]struct{ commit, message, after, want string }{
		"a release":               {"x", released, "a=web:2 b=db:1", "[a] <nil>"},
		"another weir's":          {"x", "  a: ${…}/web:1 → ${…}/web:2", "a=web:2 b=db:1", "[a] <nil>"},
		"in Flux v1's words":      {"recorded", "Auto-release web:2", "a=web:2 b=db:1", "[a] <nil>"},
		"a person's":              {"x", "Release web:2 to shop:deployment/web", "a=web:2 b=db:1", foreign},
		"amended in review":       {"x", released, "a=web:3 b=db:1", foreign},
		"merged with a person's":  {"x", released, "a=web:2 b=db:2", foreign},
		"a change of other parts": {"x", released, "a=web:1 b=db:1", foreign},
		"a new container":         {"x", released, "a=web:2 b=db:1 c=new:1", foreign},
		"a rollback":              {"x", released, "a=web:2 b=db:1 weir.dev/rolled-back.a=1", "is a rollback itself"},
		"a fix after a rollback":  {"x", released, "a=web:2 b=db:1 weir.dev/rolled-back.a=1.5", "[a] <nil>"},
	} {
		last := change{
			Step: git.Step{Commit: c.commit}, messages: map[string]string{c.commit: c.message},
			before: deployment(t, "a=web:1 b=db:1"), after: deployment(t, c.after),
		}
		if got := fmt.Sprint(last.ownImages(recorded)); !strings.Contains(got, c.want) {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestARepairDoesNotBeginTheRollbackWindowAgain(t *testing.T) {
	record := func(kind status.RecordKind, commit string, hour, configured int) status.Record {
		return status.Record{
			Kind: kind, Revision: status.Revision{Commit: commit}, Time: time.Time{}.Add(time.Duration(hour) * time.Hour),
			Counts: status.Counts{Configured: configured},
		}
	}
	records := []status.Record{
		record(status.RepairRecord, "later", 9, 1), record(status.SyncRecord, "later", 5, 1),
		record(status.SyncRecord, "release", 4, 1), record(status.SyncRecord, "release", 3, 0),
		record(status.UpdateRecord, "release", 2, 0), record(status.SyncRecord, "earlier", 1, 1),
	}
	if got := firstApplied(records, []string{"later", "release"}).Hour(); got != 4 {
		t.Errorf("it was first applied in hour %d, want 4", got)
	}
}

func TestAWorkloadOverrulesItsAppsDelivery(t *testing.T) {
	ofApp := workload.Delivery{To: workload.Target{Path: "prod"}, Soaks: true, Soak: time.Hour, RollsBack: true}
	for annotation, want := range map[string]string{
		"":                                      "prod true 1h0m0s true 0",
		"weir.dev/promote-to=./eu/":             "eu true 1h0m0s true 0",
		"weir.dev/promote-to=shop:deployment/b": "shop:deployment/b true 1h0m0s true 0",
		"weir.dev/promote-to=../eu":             " false 1h0m0s true 1",
		"weir.dev/promote-after=2d":             "prod true 48h0m0s true 0",
		"weir.dev/promote-after=never":          "prod false 0s true 0",
		"weir.dev/promote-after=soon":           "prod false 0s true 1",
		"weir.dev/auto-rollback=false":          "prod true 1h0m0s false 0",
		"weir.dev/auto-rollback=yes":            "prod true 1h0m0s false 1",
	} {
		w := deployment(t, "a=web:1 "+annotation)
		d := w.Delivery(ofApp)
		if got := fmt.Sprint(d.To, d.Promotes(), d.Soak, d.RollsBack, len(w.Problems(""))); got != want {
			t.Errorf("%s: %q, want %q", annotation, got, want)
		}
	}
}
