//go:build node

package node

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGettingStartedWorksToTheLetter(t *testing.T) {
	onNode(t, func(n *node) {
		g := gettingStarted(t, checkoutDir)
		n.build(g, "1")

		preview := n.start(repoDir, g.take("2. Preview", 1)[0]).exits(1)
		contains(t, preview, "hello:deployment/hello", "shop:deployment/web", "ledger")
		lacks(t, n.run("kubectl get namespaces"), "hello", "weir")

		key := n.addDeployKey(n.run(g.take("3. Install", 1)[0]))

		look := g.take("5. Sync, and look", 4)
		commit := n.run("git rev-parse HEAD")
		n.run(look[0])
		contains(t, n.run(look[1]), commit[:7])
		equal(t, "ready pods", n.run("kubectl get deployment web -n shop -o jsonpath={.status.readyReplicas}"), "3")
		contains(t, n.run(look[2]), commit[:7], "healthy")

		ui, address := n.openPage(look[3])
		n.awaitPrinted("cat ~/browsed", address)
		for route, want := range map[string]string{"": "<title>", "api/v1/status": commit} {
			body, err := request(http.MethodGet, address+route)
			check(t, err)
			contains(t, body, want)
		}
		ui.interrupt().exits(0)

		contains(t, n.run("weir identity"), key)
		n.run("weir doctor")
		n.pushGreeting("pushed")
		n.awaitPrinted(greeting, "pushed")
		n.run(`kubectl patch configmap greeting -n hello --patch '{"data": {"text": "by hand"}}'`)
		n.awaitPrinted(greeting, "pushed")
		n.step("the image has the programs that the manual names", hasItsPrograms)

		before := n.run(workloads)
		contains(t, n.confirm(g.take("Uninstall", 1)[0]), "deployment/weir")
		n.awaitPrinted("kubectl get pods,deployments,secrets,leases -n weir -o name", "")
		equal(t, "the workloads", n.run(workloads), before)
		g.finished()
	})
}

func hasItsPrograms(n *node) {
	const inPod = "kubectl exec -n weir deployment/weir -- "
	equal(n.t, "the user", n.run(inPod+"id -u"), "65532")
	contains(n.t, n.run(inPod+"weir version"), "weir 1 ")
	for _, line := range []string{
		"git version", "ssh -V", "gpg --version", "git-secret --version", "kustomize version", "kubectl version --client",
		"sops --version --disable-version-check", "envsubst --version", "gawk --version", "fluxctl --help",
	} {
		n.run(inPod + line)
	}
}

func TestAnInstallOfAnEarlierVersionIsUpgradedWithNothingAppliedAgain(t *testing.T) {
	onNode(t, func(n *node) {
		earlier := gettingStarted(t, filepath.Join(os.Getenv(runVariable), earlierCommit))
		n.build(earlier, earlierCommit)
		install, look := earlier.take("3. Install", 1)[0], earlier.take("5. Sync, and look", 4)
		key := n.addDeployKey(n.run(withVersion(install, earlierCommit)))
		first := n.pushGreeting("earlier")
		n.run(look[0])
		n.run(look[1])
		n.run("kubectl set resources -n weir deployment/weir --limits memory=2Gi")
		n.run(look[0])

		const written = "kubectl get configmaps,services -n hello -o jsonpath={.items[*].metadata.resourceVersion}; " + workloads
		before := n.run(written)
		n.build(gettingStarted(t, checkoutDir), "1")
		contains(t, n.run("weir status"), first[:7])

		contains(t, n.run(install), "deployment/weir configured", key)
		contains(t, n.run("set -e\n"+strings.Join(look[:3], "\n")), first[:7])
		const container = "kubectl get pods -n weir -o jsonpath='{..containers[0].image} {.items[*].spec..limits.memory}'"
		n.awaitPrinted(container, "registry.example.com/weir:1 2Gi")
		equal(t, "the objects", n.run(written), before)
		contains(t, n.run("weir history"), first[:7], "created")

		// Only the ledger of the earlier version says that this object is weir's to prune.
		n.run("git rm --quiet clusters/prod/greeting.yaml")
		n.push()
		n.run("weir sync --wait")
		n.awaitPrinted(greeting+" --ignore-not-found", "")
	})
}
