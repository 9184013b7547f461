package engine

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

func TestAnObjectIsOutdatedWhileTheSourceMayStillWriteIt(t *testing.T) {
	intact := &kube.Live{ObjectMeta: metav1.ObjectMeta{UID: "1"}}
	replaced := &kube.Live{ObjectMeta: metav1.ObjectMeta{UID: "2"}}
	paused := &kube.Live{ObjectMeta: metav1.ObjectMeta{UID: "2", Annotations: map[string]string{object.IgnoreAnnotation: "true"}}}
	entry := ledger.Entry{Digest: "a", Fingerprint: intact.Fingerprint("weir")}
	inGit := func(digest string) Wanted {
		return Wanted{Known: true, Listed: true, Entry: entry, Item: &Item{Object: &object.Object{}, Digest: digest}}
	}
	unrendered := Wanted{Known: true, Listed: true, Entry: entry}
	left := unrendered
	left.Left = true
	for name, c := range map[string]struct {
		wanted Wanted
		live   *kube.Live
		drift  DriftMode
		want   bool
	}{
		"as applied":                        {inGit("a"), intact, Repair, false},
		"changed in git":                    {inGit("b"), intact, Repair, true},
		"deleted":                           {inGit("a"), nil, Repair, true},
		"deleted, with no repairs":          {inGit("a"), nil, Report, true},
		"edited":                            {inGit("a"), replaced, Repair, true},
		"edited, with no repairs":           {inGit("a"), replaced, Report, false},
		"edited while paused":               {inGit("a"), paused, Repair, false},
		"intact while its file is broken":   {unrendered, intact, Repair, false},
		"deleted while its file is broken":  {unrendered, nil, Repair, true},
		"deleted after it left git":         {left, nil, Repair, false},
		"absent, and not in git":            {Wanted{Known: true}, nil, Repair, false},
		"absent before git has been read":   {Wanted{}, nil, Repair, true},
		"made by hand, before git was read": {Wanted{}, intact, Repair, false},
	} {
		if got := (Config{Drift: c.drift}).Outdated(c.wanted, c.live); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
