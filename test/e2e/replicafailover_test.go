package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// loseLeader ends the leader of two replicas, and waits until the follower has taken its place.
func (w *hubWorld) loseLeader(signal syscall.Signal) (next *running) {
	w.t.Helper()
	w.live[0].Stop(signal)
	w.live = w.live[1:]
	w.live[0].await("the follower leads", func(s status.Source) bool { return s.Leading })
	return w.live[0]
}

// refuseListsOfKustomizations leaves the watches alone, so only a replica that starts afterwards is affected.
func (w *hubWorld) refuseListsOfKustomizations() {
	isList := func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "/kustomizations") && !r.IsWatch() }
	w.proxy.Set(testbed.Only(isList, testbed.Answer(http.StatusForbidden)))
}

func TestAFollowerThatBecomesTheLeaderKeepsItsAppsRunning(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			w := newHubWorld(t, 1, "--lease-duration", "8s")
			p := w.startProviders(httptest.NewServer)
			charts := with(chartIn("charts/app", "1.0.0", nil), chartIn("charts/web", "1.0.0", webTemplate))
			w.startHub(2, with(charts, w.appsOfSpokes("1"), files{
				"root/home.yaml":  release("home"),
				"root/alert.yaml": provider("all", "generic", "address: "+p.URL) + alert("all"),
			}))
			w.publish(files{"root/far.yaml": release("far", to("s0", "releaseName: far", gitChart("web", ""), "timeout: 1h",
				"values: {tag: '"+testbed.SlowImage+"'}")...)})
			eventually(t, "the install waits for a pod", func() bool {
				return w.kubectl("get", "pods", "-n", "$NS-s0", "-o", "name") != ""
			})

			leader := w.loseLeader(signal)
			w.publish(with(w.appsOfSpokes("2"), files{"root/home.yaml": release("home", "values: {text: two}")}))
			w.awaitSpokes("2")
			w.isReleased("home", "home.v2 ")
			equal(t, "the release during the change of leader", w.history("far"), "pending-install")
			w.kubectl("label", "pods", "--all", "-n", "$NS-s0", testbed.Released+"=yes")
			w.isReleased("far", "far.v1 ")

			// It is a leader like any other: it has the Alerts, needs no Lease for its cluster, and lends that again.
			p.await(1, `"name":"s0"`, "ConfigMap/$NS-s0/s0 configured")
			equal(t, "the times that it took a cluster", len(tookCluster.FindAllString(leader.Log(), -1)), 1)
			eventually(t, "the follower's Leases are gone", func() bool {
				leases := w.kubectl("get", "leases", "-o", "name")
				return !strings.Contains(leases, "cluster-") && !strings.Contains(leases, "follower-")
			})
			w.addReplica()
			w.awaitShared()
			w.publish(w.appsOfSpokes("3"))
			w.awaitSpokes("3")
			equal(t, "the release on the next follower", w.history("far"), "deployed")
			w.hadOneWriter()
		})
	}
}

func TestSourcesMadeFromOthersWorkOnAFollowerAndAfterItsPromotion(t *testing.T) {
	w := newHubWorld(t, 1)
	generator := fluxObject("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
		"sources: [{alias: repo, kind: GitRepository, name: repo}]",
		`artifacts: [{name: part, copy: [{from: "@repo/part/**", to: "@artifact/"}]}]`)
	w.declare(generator + w.gitRepository("including", "include: [{repository: {name: repo}, fromPath: lib, toPath: shared}]"))
	values := func(value string) files {
		return files{"part/x.yaml": configMap("generated", value), "lib/x.yaml": configMap("included", value)}
	}
	await := func(value string) {
		t.Helper()
		w.awaitValueIn("s0", "generated", value)
		w.awaitValueIn("s0", "included", value)
	}
	w.startHub(2, with(values("1"), files{
		"root/part.yaml":   kustomization("part", to("s0", "path: .", "sourceRef: {kind: ExternalArtifact, name: part}")...),
		"root/shared.yaml": kustomization("shared", to("s0", "sourceRef: {kind: GitRepository, name: including}")...),
	}))
	uids := w.uid("$NS-s0:configmap/generated") + w.uid("$NS-s0:configmap/included")
	w.publish(values("2"))
	await("2")

	w.loseLeader(syscall.SIGTERM)
	w.publish(values("3"))
	await("3")
	w.allReady(3)
	equal(t, "the UIDs", w.uid("$NS-s0:configmap/generated")+w.uid("$NS-s0:configmap/included"), uids)
}

func TestClustersAreSharedThoughTheLeadersFirstListHasFailed(t *testing.T) {
	w := newHubWorld(t, 1)
	w.commit(w.appsOfSpokes("1"))
	w.declare(w.gitRepository("repo") + kustomization("root", "targetNamespace:"))
	w.refuseListsOfKustomizations()
	w.addReplica().awaitProblem("cannot list the Kustomizations")

	w.proxy.Set(nil)
	w.awaitSpokes("1")
	w.addReplica()
	w.awaitShared()
}

func TestAFollowerDeletesNothingWhileTheLeaderCannotListTheApps(t *testing.T) {
	w := newHubWorld(t, 1, "--lease-duration", "10m")
	w.startHub(2, with(w.appsOfSpokes("1"), files{"s0/moves.yaml": configMap("moves", "1")}))
	uid := w.uid("$NS-s0:configmap/moves")

	// The leader restarts at its own address, so it takes its Lease back at once.
	w.live[0].Stop(syscall.SIGKILL)
	w.refuseListsOfKustomizations()
	w.d = w.live[0]
	leader := w.launchFlux(w.args...)
	leader.awaitProblem("cannot list the Kustomizations")
	w.publish(with(w.appsOfSpokes("2"), files{
		"s0/moves.yaml": deleted, "heir/moves.yaml": configMap("moves", "2"),
		"root/heir.yaml": kustomization("heir", to("s0")...),
	}))
	leader.await("the deletion waits for the leader", func(s status.Source) bool {
		return len(s.Held) == 1 && strings.Contains(s.Held[0].Detail, "the leader cannot be asked")
	})

	w.proxy.Set(nil)
	w.awaitValueIn("s0", "moves", "2")
	equal(t, "the UID", w.uid("$NS-s0:configmap/moves"), uid)
}

func TestASyncThatIsCutShortByTheLeadersStopFails(t *testing.T) {
	w := newHubWorld(t, 1)
	w.startHub(2, with(w.appsOfSpokes("1"), files{"root/home.yaml": kustomization("home"), "home/x.yaml": configMap("x", "1")}))
	leader := w.live[0]
	w.commit(files{"home/web.yaml": deployment("web", testbed.SlowImage, "")})
	ended := background(func() ran { return leader.weir("sync", "--wait") })
	leader.await("the sync waits for the Deployment", func(s status.Source) bool { return s.Health.Progressing > 0 })

	leader.Stop(syscall.SIGTERM)
	ended().exits(1).says("the daemon stopped")
}
