//go:build node

package node

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	rolledOut = "kubectl -n weir rollout status deployment/weir --timeout 3m"
	leader    = `kubectl get leases -n weir -o jsonpath={..holderIdentity} | cut -d ' ' -f 1`
)

// install follows the manual up to the first sync, with more flags. It gives the command line that installs.
func (n *node) install(flags string) string {
	n.t.Helper()
	g := gettingStarted(n.t, checkoutDir)
	n.build(g, "1")
	line := g.take("3. Install", 1)[0] + " " + flags
	n.addDeployKey(n.run(line))
	n.run(rolledOut)
	n.run("weir sync --wait")
	return line
}

// startWait runs a command line that waits for a commit whose pod cannot start until the function is called.
func (n *node) startWait(line, name string) (waiting *process, unblock func()) {
	n.t.Helper()
	n.run(fmt.Sprintf(`kubectl create deployment %[1]s -n hello --image nginx:1.27 --dry-run=client -o yaml |
		kubectl patch --local -f - -o yaml --patch '{"spec": {"template": {"spec": {"nodeSelector": {"%[1]s": "yes"}}}}}' \
		>clusters/prod/%[1]s.yaml`, name))
	n.push()
	waiting = n.start(repoDir, line)
	waiting.awaitOutput("… hello:deployment/" + name)
	return waiting, func() { n.run("kubectl label node node1 " + name + "=yes") }
}

// keepAsking asks the page for the status, over and over, until the function is called. That fails if any was lost.
func (n *node) keepAsking(address string) (stop func()) {
	done := make(chan struct{})
	var asking sync.WaitGroup
	var lost error
	asking.Go(func() {
		for last := false; !last && lost == nil; {
			select {
			case <-done:
				last = true
			case <-time.After(20 * time.Millisecond):
			}
			_, lost = request(http.MethodGet, address+"api/v1/status")
		}
	})
	return func() {
		n.t.Helper()
		close(done)
		asking.Wait()
		check(n.t, lost)
	}
}

func TestCommandsFollowTheLeader(t *testing.T) {
	onNode(t, func(n *node) {
		install := n.install("")
		n.step("just after a rollout", commandsWorkJustAfterARollout)
		n.step("the page", thePageLosesNoRequest)
		n.step("an upgrade of itself under a wait", func(n *node) { upgradesItselfUnderAWait(n, install) })
	})
}

func commandsWorkJustAfterARollout(n *node) {
	for i, line := range []string{"weir status", "weir sync --wait", "weir doctor"} {
		before := n.run(leader)
		n.pushGreeting(fmt.Sprint("rollout-", i))
		out := n.run("kubectl -n weir rollout restart deployment/weir && " + rolledOut + " && " + line)
		lacks(n.t, out, "standby")
		lacks(n.t, n.run(leader), before)
	}
}

func thePageLosesNoRequest(n *node) {
	ui, address := n.openPage("weir ui --no-browser")
	for _, change := range []string{"rollout restart deployment/weir", "delete pods --all"} {
		before := n.run(leader)
		stop := n.keepAsking(address)
		n.run("kubectl -n weir " + change + " && " + rolledOut)
		n.run("kubectl -n weir wait --for=delete --timeout 3m pod/" + before)
		stop()
	}
	ui.interrupt().exits(0)
}

func upgradesItselfUnderAWait(n *node, install string) {
	n.run("buildah tag registry.example.com/weir:1 registry.example.com/weir:2 && docker push registry.example.com/weir:2")
	// The Secret stays out of git, as the manual says. Git has all the rest, with the new image.
	printed := n.run(withVersion(strings.Replace(install, "--apply", "", 1), "2") + " 2>/dev/null")
	var public []string
	for manifest := range strings.SplitSeq(printed, "\n---\n") {
		if !strings.Contains(manifest, "\nkind: Secret\n") {
			public = append(public, manifest)
		}
	}
	check(n.t, os.WriteFile(repoDir+"/clusters/prod/weir.yaml", []byte(strings.Join(public, "\n---\n")), 0o644))

	before := n.run(leader)
	waiting, unblock := n.startWait("weir sync --wait --timeout 10m", "late")
	n.run("kubectl -n weir wait --for=delete --timeout 3m pod/" + before)
	unblock()
	contains(n.t, waiting.exits(0), n.run("git rev-parse --short=7 HEAD"))
	image := n.run("kubectl get pods -n weir -o jsonpath={..containers[0].image}")
	equal(n.t, "the image", image, "registry.example.com/weir:2")
}

func TestAStandbyTakesOverAndItsRolesHold(t *testing.T) {
	onNode(t, func(n *node) {
		g := gettingStarted(t, checkoutDir)
		n.build(g, "1")
		n.addDeployKey(n.run(g.take("3. Install", 1)[0] + " --replicas 2 --approval manual --api-auth token"))
		n.run(rolledOut)
		n.step("each role may do its part", eachRoleMayDoItsPart)
		n.step("an approval is followed to the standby", anApprovalIsFollowedToTheStandby)
	})
}

// as gives what a command line begins with, to run with the token of an account that has one of the install's Roles.
func (n *node) as(role string) string {
	n.t.Helper()
	return "WEIR_TOKEN=" + n.run("kubectl create token -n default "+role) + " "
}

func eachRoleMayDoItsPart(n *node) {
	for _, role := range []string{"viewer", "operator", "approver"} {
		n.run(fmt.Sprintf(`kubectl create serviceaccount -n default %[1]s &&
			kubectl create rolebinding -n weir %[1]s --role weir.%[1]s --serviceaccount default:%[1]s`, role))
	}
	viewer, operator, approver := n.as("viewer"), n.as("operator"), n.as("approver")
	n.pushGreeting("approved")
	n.await(operator + "weir sync")

	contains(n.t, n.run(viewer+"weir status"), "approval")
	contains(n.t, n.start(repoDir, viewer+"weir sync").exits(1), "viewer may not update")
	contains(n.t, n.start(repoDir, operator+"weir approve --yes").exits(1), "operator may not approve")
	lacks(n.t, n.run("kubectl get namespaces"), "hello")

	n.run(approver + "weir approve --yes --wait")
	equal(n.t, "the greeting", n.run(greeting), "approved")
	contains(n.t, n.run(viewer+"weir history"), "system:serviceaccount:default:approver")
}

func anApprovalIsFollowedToTheStandby(n *node) {
	before := n.run(leader)
	waiting, unblock := n.startWait(n.as("approver")+"weir approve --yes --wait --timeout 10m", "late")
	n.run("kubectl -n weir delete pod " + before)
	unblock()
	waiting.exits(0)
	lacks(n.t, n.run(leader), before)
	equal(n.t, "ready pods", n.run("kubectl get deployment late -n hello -o jsonpath={.status.readyReplicas}"), "1")
}

func TestAPodThatIsKilledForMemoryIsNamed(t *testing.T) {
	onNode(t, func(n *node) {
		install := n.install("")
		// A rolling update would keep the old pod for as long as the new one fails.
		n.run(`kubectl -n weir patch deploy weir -p '{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'`)
		n.step("during a command", killedDuringACommand)
		n.step("as it starts", killedAsItStarts)

		n.run("kubectl -n weir set resources deployment/weir --limits memory=2Gi")
		n.run(install)
		n.run(rolledOut + " && weir sync --wait")
		equal(t, "the limit", n.run("kubectl get pods -n weir -o jsonpath={.items[*].spec..limits.memory}"), "2Gi")
	})
}

func killedDuringACommand(n *node) {
	n.run("kubectl -n weir set resources deployment/weir --limits memory=256Mi && " + rolledOut)
	waiting, unblock := n.startWait("weir sync --wait --timeout 10m", "late")
	pod := n.run(leader)
	// The kernel kills the container's largest process, and each of these is smaller than the daemon.
	const fill = `for i in $(seq 64); do gawk "BEGIN { a = sprintf(\"%4000000s\", 1); system(\"sleep 600\") }" & done; wait`
	n.start(repoDir, "kubectl -n weir exec "+pod+" -- sh -c '"+fill+"'")

	out := waiting.exits(1)
	contains(n.t, out, pod, "OOMKilled", "256Mi", "Raise the memory limit")
	lacks(n.t, out, "EOF", "the right to")
	unblock()
}

func killedAsItStarts(n *node) {
	n.run("kubectl -n weir set resources deployment/weir --requests memory=12Mi --limits memory=12Mi")
	n.awaitPrinted("kubectl get pods -n weir -o jsonpath='{.items[*].spec..limits.memory} {..state.waiting.reason}'",
		"12Mi CrashLoopBackOff")
	out := n.start(repoDir, "weir status").exits(1)
	contains(n.t, out, n.run("kubectl get pods -n weir -o jsonpath={.items[0].metadata.name}"), "OOMKilled", "12Mi")
	lacks(n.t, out, "EOF", "the right to")
}
