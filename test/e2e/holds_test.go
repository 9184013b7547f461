package e2e

import (
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestConfirmingANamespaceShowsAllThatWouldGo(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": namespace("$NS-a") + configMap("$NS-a:a", "1"), "stay.yaml": stay})
	w.byHand(claim("$NS-a:theirs", ""), "create", "-n", "$NS-a")
	w.kubectl("annotate", "configmap/a", "-n", "$NS-a", "weir.dev/ignore=true")
	w.push(files{"a.yaml": deleted})
	w.prune("--yes", "namespace/$NS-a").exits(1).says("configmap/a is paused")

	w.kubectl("annotate", "configmap/a", "-n", "$NS-a", "weir.dev/ignore-")
	w.apply("--prune=false")
	w.exist("namespace/$NS-a")
	w.prune("--yes", "namespace/$NS-a").exits(0).
		says(w.expand("$NS-a:persistentvolumeclaim/theirs and $NS-a:configmap/a"), "1 deleted")
}

func TestConfigOfAPausedWorkloadIsHeld(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": consumer("web", "v1") + configMap("v1", "1") + configMap("unused", "1")})
	w.kubectl("annotate", "deployment/web", "weir.dev/ignore=true")
	equal(t, "holds", holds(w.push(files{"a.yaml": consumer("web", "v2") + configMap("v2", "1")}).Outstanding),
		"configmap/v1 apply-failed")
	w.absent("configmap/unused")
	w.kubectl("annotate", "deployment/web", "weir.dev/ignore-")
	w.apply("--wait") // An old pod may still use it.
	w.absent("configmap/v1")
}

func TestObjectThatSeemsToMoveByMistakeIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		change files
		args   []string
		reason string
	}{
		"out of bounds": {
			files{"k/kustomization.yaml": "namespace: typo\nresources: [a.yaml]\nnamePrefix: k-"},
			[]string{"--k8s-allow-namespace", "$NS"}, "apply-failed",
		},
		"kustomization gone":      {files{"k/kustomization.yaml": deleted}, nil, "render-failed"},
		"other default namespace": {nil, []string{"--k8s-default-namespace", "$NS-b"}, "other-origin"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.push(files{
				"k/kustomization.yaml": "resources: [a.yaml]\nnamePrefix: k-", "k/a.yaml": configMap("a", "1"),
				"ns.yaml": namespace("$NS-b"),
			})
			equal(t, "holds", holds(w.push(c.change, c.args...).Outstanding), "configmap/k-a "+c.reason)
			w.exist("configmap/k-a")
		})
	}
}

func TestOtherPathsAreHeldWhileSuspendedToo(t *testing.T) {
	w := newWorld(t)
	w.push(files{"one/a.yaml": configMap("a", "1"), "two/b.yaml": configMap("b", "1")})
	w.weir("suspend", "-m", "moving", "--name", "default").exits(0)
	d := w.start("--git-path", "one")
	equal(t, "holds", holds(d.status().Outstanding), "configmap/b other-origin")
	d.weir("resume").exits(0)
	equal(t, "holds once it has resumed", holds(d.sync().Outstanding), "configmap/b other-origin")
	w.exist("configmap/b")
}

func TestCustomResourceThatOwnsAClaimIsHeld(t *testing.T) {
	w := newWorld(t)
	w.push(files{"crd.yaml": widgets(sized), "a.yaml": widget("db", "") + widget("plain", "")})
	w.byHand(w.ownedBy(claim("data", ""), "widget/db"), "create")
	equal(t, "holds", holds(w.push(files{"a.yaml": deleted}).Outstanding), "widget/db data")
	w.absent("widget/plain")
}

func TestMalformedMarkAgainstPruningStillKeepsTheObject(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1") + configMap("b", "1"), "stay.yaml": stay})
	w.commit(files{"a.yaml": configMap("a", "1", "weir.dev/prune: false") + configMap("b", "1", "weir.dev/prune: never")})
	w.try().exits(1)
	equal(t, "counts", w.push(files{"a.yaml": deleted}).Counts, status.Counts{Abandoned: 2, Unchanged: 1})
}
