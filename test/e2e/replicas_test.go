package e2e

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// appsOfSpokes has an app for each, named after it, whose ConfigMap of that name has a value.
func (w *hubWorld) appsOfSpokes(value string, annotations ...string) files {
	content := files{}
	for _, s := range w.spokes {
		app := kustomization(s.name, to(s.name)...)
		if len(annotations) > 0 {
			app = withMetadata(app, "annotations: {"+strings.Join(annotations, ", ")+"}")
		}
		content["root/"+s.name+".yaml"], content[s.name+"/x.yaml"] = app, configMap(s.name, value)
	}
	return content
}

func (w *hubWorld) awaitSpokes(value string) {
	w.t.Helper()
	for _, s := range w.spokes {
		w.awaitValueIn(s.name, s.name, value)
	}
}

func TestAnyReplicaAnswersForAllApps(t *testing.T) {
	w := newHubWorld(t, 2)
	first := w.startHub(3, with(w.appsOfSpokes("1"), files{"s1/web.yaml": deployment("web", "1", "") + secret("key", "1")}))
	leader, follower := w.live[0], w.live[1]
	for _, d := range w.live {
		s := d.status()
		equal(t, "the leader", w.named(s.Leader), leader)
		equal(t, "the objects", s.Objects.Applied, 6)
		d.weir("status").exits(0).says("Leader", "1 app in 1 cluster", "Follower", "3 ready")
		d.weir("get", "objects", "-A").exits(0).says("configmap/s0", "configmap/s1", "kustomization/s1")
		d.weir("history").exits(0).says("$NS/root", "$NS/s0", "$NS/s1")
		d.weir("doctor").exits(0).says("all 3 are ready")
		d.weir("workloads").exits(0).says("deployment/web")
		for _, name := range []string{"s0", "s1"} {
			d.weir("status", "--app", name).exits(0).says(first[:7])
			d.weir("explain", "configmap/"+name).exits(0).says(name + "/x.yaml")
			d.weir("tree", "configmap/"+name).exits(0).says("configmap/" + name)
		}
		d.weir("explain", "configmap/none").exits(1).says("the objects of any app")
		d.weir("status", "--app", "none").exits(1).says("there is no app none")
		contains(t, d.getAs("", "objects?offset=3&limit=1"), `"matching":6`, `"objects":[{"id":"`+w.ns+`-s1:configmap/s1"`)
	}
	// Each reports its own apps, so that a sum over the replicas is right.
	var metrics string
	for _, d := range w.live {
		metrics += d.metrics()
	}
	equal(t, "the series of apps", strings.Count(metrics, "\nweir_app_ready{"), 3)
	equal(t, "the leaders", strings.Count(metrics, "\nweir_leader 1"), 1)

	// A sync follows an app that its parent has only just added to a follower's cluster.
	second := w.commit(with(w.appsOfSpokes("2"), files{
		"root/late.yaml": kustomization("late", to("s0")...), "late/x.yaml": configMap("late", "1"),
	}))
	follower.weir("sync", "--dry-run").exits(0).says("$NS-s0:configmap/s0", "$NS-s1:configmap/s1")
	follower.weir("sync", "--wait").exits(0).says("$NS-s0:configmap/late", "$NS-s1:configmap/s1", "2 created", "2 configured")
	equal(t, "the new app's value", w.valueIn("s0", "late"), "1")
	follower.weir("history", "--commit", second[:7], "--diff", "--app", "s1").exits(0).says(`+  key: "2"`)

	follower.weir("pin", first, "--app", "s1").exits(0)
	w.awaitValueIn("s1", "s1", "1")
	follower.weir("resume", "--yes").exits(0)
	w.awaitValueIn("s1", "s1", "2")

	w.commit(files{"s1/data.yaml": claim("data", "")})
	leader.weir("sync", "--app", "s1").exits(0).says("1 created")
	w.commit(files{"s1/data.yaml": deleted, "s0/x.yaml": "kind: ["})
	leader.weir("sync").exits(1).says("s0/x.yaml", "persistentvolumeclaim/data")
	follower.weir("prune", "pvc/data", "--yes").exits(0).says("persistentvolumeclaim/data")
	w.awaitGone("$NS-s1:pvc/data")
	w.hadOneWriter()

	for _, d := range slices.Backward(w.live) {
		d.Stop(syscall.SIGTERM)
	}
	w.weir("uninstall", "-n", "$NS", "--yes").exits(0)
	lacks(t, w.kubectl("get", "leases,secrets", "-o", "name"), "follower", "cluster-", "replica-key")
}

func TestTeamsAndApproversKeepTheirRightsAcrossReplicas(t *testing.T) {
	port := freeAddress(t)
	w := newHubWorld(t, 1, "--api-auth", "token")
	w.addTenant("a")
	const apps = "{apiGroups: [weir.dev], resources: [apps], "
	team := w.account("$NS-a", "team", apps+"verbs: [get, update, approve]}")
	w.giveKubeconfig("$NS-a", w.spokes[0])
	w.commit(with(w.appsOfSpokes("hidden"), files{"shop/x.yaml": configMap("shop", "1")}))
	w.declare(w.gitRepository("repo") + kustomization("root", "targetNamespace:") +
		withMetadata(kustomization("$NS-a:shop", to("s0")...), "annotations: {weir.dev/approval: manual}"))
	leader := w.addReplica()
	w.ready("s0", "")
	w.args = append(w.args, "--replica-listen", port)
	follower := w.addReplica()

	eventually(t, "the team's app is on the follower", func() bool {
		return strings.Contains(follower.getAs(team, "status"), `"replica":`)
	})
	eventually(t, "its commit waits", func() bool {
		return strings.Contains(follower.getAs(team, "status"), `"awaits":"approval"`)
	})
	for _, d := range []*running{leader, follower} {
		for _, route := range []string{"status", "history", "holds", "objects", "workloads", "preview?for=sync"} {
			answer := d.getAs(team, route)
			contains(t, answer, "200 {")
			lacks(t, answer, "hidden", w.ns+"/s0", w.ns+"/root", `"replicas"`)
		}
		contains(t, d.getAs(team, "explain?id=cm/s0"), "422 {")
		contains(t, d.getAs(team, "status?app=$NS/s0"), "403 {")
	}
	w.env = []string{"WEIR_TOKEN=" + team}
	follower.weir("approve", "--app", "shop", "--yes").exits(0)
	equal(t, "the value", w.valueIn("s0", "shop"), "1")
	leader.weir("history", "--app", "shop").exits(0).says("system:serviceaccount:$NS-a:team")

	// The port of the replicas is closed to whoever lacks their key.
	noKey := &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: noKey}}
	response, err := stranger.Post("https://"+port+"/v1/fleet/share", "application/json", strings.NewReader(`{"OwnShare": true}`))
	if err == nil {
		check(t, response.Body.Close())
		t.Errorf("a caller with no certificate got %s", response.Status)
	}
}

func TestAFollowersAppsHaveWhatTheirParentOnTheLeaderGives(t *testing.T) {
	w := newHubWorld(t, 1, "--sops-age-secret", "keys")
	w.addTenant("a")
	identity, key, err := testbed.NewAgeKey()
	check(t, err)
	w.newSecret("keys", map[string]string{"app.agekey": identity})
	w.giveKubeconfig("$NS-a", w.spokes[0])
	sealed, err := testbed.Encrypt("s.yaml", strings.TrimSuffix(secret("sealed", "hunter2"), "---\n"), "^stringData$", key)
	check(t, err)
	p := w.startProviders(httptest.NewServer)
	decrypts := "decryption: {provider: sops}"
	substitutes := "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"
	settings := func(text string) string {
		return manifest("v1", "ConfigMap", "$NS:settings", "data: {TEXT: "+text+", VALUES: 'text: "+text+"'}")
	}
	far := func(tag string) string {
		return release("far", to("s0", "releaseName: far", "storageNamespace: $NS-s0", "values: {tag: '"+tag+"'}",
			"valuesFrom: [{kind: ConfigMap, name: settings, valuesKey: VALUES}]")...)
	}
	w.startHub(2, with(chartIn("charts/app", "1.0.0", webTemplate), files{
		"root/s0.yaml":       kustomization("s0", to("s0", substitutes)...),
		"root/settings.yaml": settings("one"), "root/alert.yaml": provider("all", "generic", "address: "+p.URL) + alert("all"),
		"s0/x.yaml": configMap("s0", "${TEXT}"), "sealed/s.yaml": sealed,
	}))
	follower := w.live[1]

	// Only the app that the platform's git has gets weir's key.
	w.declare(kustomization("$NS-a:forged", to("s0", "path: sealed", decrypts, "namePrefix: forged-")...))
	w.commit(files{"root/sealed.yaml": kustomization("$NS-a:sealed", to("s0", decrypts)...), "root/far.yaml": far("1")})
	follower.weir("sync", "--wait").exits(1).says("forged")
	w.exist("$NS-s0:secret/sealed")
	w.absent("$NS-s0:secret/forged-sealed")
	w.isReleased("far", "far.v1")
	lacks(t, follower.Log(), "has no artifact")
	w.kubectl("delete", "kustomization", "forged", "-n", "$NS-a")

	// One commit to the chart, the values and the HelmRelease makes one upgrade.
	w.publish(with(chartIn("charts/app", "1.1.0", webTemplate), files{
		"root/far.yaml": far("2"), "root/settings.yaml": settings("two"),
	}))
	w.awaitValueIn("s0", "far", "two")
	w.isReleased("far", "far.v2 with chart app@1.1.0")
	// No interval is waited for when only a ConfigMap changes.
	w.publish(files{"root/settings.yaml": settings("three")})
	w.awaitValueIn("s0", "s0", "three")
	w.awaitValueIn("s0", "far", "three")
	w.isReleased("far", "far.v3")
	p.await(1, `"name":"s0"`, "ConfigMap/$NS-s0/s0 configured")
	follower.weir("tree", "app/root").exits(0).says("helmrelease/far", "deployment/web")

	// The parent's suspension holds for its release.
	follower.weir("suspend", "--app", "root", "-m", "an incident").exits(0)
	w.kubectl("patch", helmReleases, "far", "--type=merge", "-p", `{"spec": {"values": {"tag": "3"}}}`)
	w.isNotReleased("far", "Suspended", "an incident")
	w.hadOneWriter()
}

func TestAnObjectThatMovesOnAFollowerKeepsItsUID(t *testing.T) {
	w := newHubWorld(t, 1)
	w.startHub(2, with(chartIn("charts/app", "1.0.0", nil), w.appsOfSpokes("1"), files{"s0/moves.yaml": configMap("moves", "1")}))
	uid := w.uid("$NS-s0:configmap/moves")

	// The follower has the commit long before the leader has applied the Kustomization that takes the object.
	applies := make(chan struct{})
	held := func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-applies:
			next.ServeHTTP(out, r)
		case <-r.Context().Done():
		}
	}
	w.proxy.Set(testbed.Only(func(r testbed.Request) bool { return r.Writes() && strings.HasSuffix(r.URL.Path, "/heir") }, held))
	commit := w.publish(files{
		"s0/moves.yaml": deleted, "heir/moves.yaml": configMap("moves", "2"),
		"root/heir.yaml": kustomization("heir", to("s0")...),
	})
	w.live[0].await("the deletion waits for the leader", func(s status.Source) bool {
		return len(s.Held) == 1 && strings.Contains(s.Held[0].Detail, "whose change Kustomization "+w.ns+"/root has yet to apply")
	})
	close(applies)
	w.ready("heir", commit)
	w.awaitValueIn("s0", "moves", "2")
	equal(t, "the UID", w.uid("$NS-s0:configmap/moves"), uid)

	w.publish(files{"heir/moves.yaml": configMap("stays", "1")})
	w.awaitGone("$NS-s0:configmap/moves")
}

func TestAKubeconfigThatLeadsElsewhereMovesItsAppsToThatReplica(t *testing.T) {
	w := newHubWorld(t, 2)
	w.startHub(3, w.appsOfSpokes("1"))
	replicaOf := func(s status.Source, app string) string {
		return s.Apps[slices.IndexFunc(s.Apps, func(r status.Resource) bool { return r.BareName() == app })].Replica
	}
	leader := w.live[0]
	w.newSecret("s0", map[string]string{"value": w.kubeconfigOf(w.spokes[1])})
	leader.weir("sync").exits(1).says("the ledger was written for another cluster")
	w.commit(w.appsOfSpokes("2", "weir.dev/cluster: '"+w.spokes[1].Access.Server+"'"))
	leader.weir("sync").exits(0)
	w.awaitSpokes("2")
	leader.await("one replica has both", func(s status.Source) bool { return replicaOf(s, "s0") == replicaOf(s, "s1") })

	// The leader reports one that cannot be read.
	w.kubectl("delete", "secret", "s0")
	leader.weir("sync").exits(1).says("cannot read Secret/$NS/s0")
	leader.await("the leader has it", func(s status.Source) bool { return replicaOf(s, "s0") == "" })
	w.hadOneWriter()
}

func TestNoClusterHasTwoWritersThroughKillsAndPauses(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newHubWorld(t, 5, "--lease-duration", "5s")
			w.startHub(3, w.appsOfSpokes("0"))
			random := rand.New(rand.NewPCG(seed, 1))
			signals := []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGTERM}
			// The first two go to the leader, and the rest to followers.
			for round, i := range random.Perm(len(signals)) {
				replicas := w.awaitShared().Replicas
				victim := w.named(replicas[0].Name)
				if i >= 2 {
					victim = w.named(replicas[1+random.IntN(2)].Name)
				}
				t.Logf("round %d: %s to %s, of %v", round, signals[i], victim.Address, replicas)
				w.disturb(victim, signals[i], fmt.Sprint(round))
			}
			w.awaitShared()
			w.hadOneWriter()
		})
	}
}

// disturb signals a replica while it is at work, and sees that the others go on with a newer commit. It then brings that
// replica back, or replaces it.
func (w *hubWorld) disturb(victim *running, signal syscall.Signal, round string) {
	w.t.Helper()
	w.publish(w.appsOfSpokes(round + " before"))
	w.awaitValueIn("s0", "s0", round+" before")
	if signal == syscall.SIGSTOP {
		victim.Signal(signal)
	} else {
		victim.Stop(signal)
	}
	w.publish(w.appsOfSpokes(round + " after"))
	w.awaitSpokes(round + " after")

	if signal == syscall.SIGSTOP {
		// As it wakes, it finds every object changed from the commit that it has.
		victim.Signal(syscall.SIGCONT)
		return
	}
	w.live = slices.DeleteFunc(w.live, func(d *running) bool { return d == victim })
	w.addReplica()
}

func TestAFollowerThatLacksTheNewestArtifactOfAnotherAppDeletesNothing(t *testing.T) {
	w := newHubWorld(t, 1)
	other, err := w.repo.ServeOverHTTP()
	check(t, err)
	t.Cleanup(other.Close)
	w.declare(sourceAt("GitRepository", "other", other.URL, "ref: {branch: main}"))
	w.startHub(2, with(w.appsOfSpokes("1"), files{
		"s0/moves.yaml": configMap("moves", "1"), "heir/x.yaml": configMap("heir", "1"),
		"root/heir.yaml": kustomization("heir", to("s0", "sourceRef: {kind: GitRepository, name: other}")...),
	}))
	uid, follower := w.uid("$NS-s0:configmap/moves"), w.live[1]

	// The leader fetches both sources, and the follower only that of the app which the object leaves.
	follower.Signal(syscall.SIGSTOP)
	commit := w.publish(files{"s0/moves.yaml": deleted, "heir/moves.yaml": configMap("moves", "2")})
	w.awaitCondition("gitrepository/other", "Ready", commit)
	other.Set(testbed.Answer(http.StatusBadGateway))
	follower.Signal(syscall.SIGCONT)
	w.fails("heir", "ArtifactFailed")
	w.awaitCondition("kustomization/s0", "Ready", commit)
	equal(t, "the UID while the other source fails", w.uid("$NS-s0:configmap/moves"), uid)

	other.Set(nil)
	w.awaitValueIn("s0", "moves", "2")
	equal(t, "the UID", w.uid("$NS-s0:configmap/moves"), uid)
}

func TestAFollowerWithNoLeaderRepairsAndDoesNotAnswerForAll(t *testing.T) {
	w := newHubWorld(t, 1, "--lease-duration", "10m")
	commit := w.startHub(2, w.appsOfSpokes("1"))
	follower := w.live[1]
	w.live[0].Stop(syscall.SIGKILL)

	w.kubectl("delete", "configmap", "s0", "-n", "$NS-s0")
	w.awaitValueIn("s0", "s0", "1")
	for _, command := range [][]string{
		{"pin", commit}, {"sync", "--dry-run"}, {"history"}, {"prune", "--dry-run"}, {"get", "apps"}, {"doctor"},
	} {
		follower.weir(command...).exits(1).says("this replica cannot reach the leader")
	}
}

func TestFollowersStopWhileFluxHasItsLease(t *testing.T) {
	w := newHubWorld(t, 2)
	w.startHub(3, w.appsOfSpokes("1"))
	leader := w.live[0]
	leader.Signal(syscall.SIGSTOP)
	w.kubectl("patch", "lease", "kustomize-controller-leader-election", "--type=merge",
		"-p", `{"spec": {"holderIdentity": "flux", "leaseDurationSeconds": 3600}}`)
	leader.Stop(syscall.SIGKILL)
	w.kubectl("delete", "lease", "weir.default.lease")

	w.live[1].awaitProblem("nothing is applied while flux holds the Lease")
	eventually(t, "no cluster is lent", func() bool {
		return !strings.Contains(w.kubectl("get", "leases", "-o", "name"), "cluster-")
	})
}

func TestTheAppsOfAFollowerThatDoesNotAnswerAreNotShownAsReady(t *testing.T) {
	w := newHubWorld(t, 1, "--lease-duration", "10m")
	w.startHub(2, w.appsOfSpokes("1"))
	leader := w.live[0]
	w.live[1].Stop(syscall.SIGKILL)

	leader.weir("get", "apps").exits(0).says("waiting", "its replica does not answer; the last status was: Applied revision")
	leader.weir("doctor").exits(1).says("does not answer")
	leader.weir("history").exits(1).says("does not answer")
	leader.weir("suspend", "--app", "s0", "-m", "meanwhile").exits(0)
	leader.weir("history", "--app", "s0").exits(0).says("meanwhile")
}
