//go:build node

package node

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	kustomize "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	source "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	fluxReplicas = "kubectl get deployments -n flux-system -l control-plane=controller -o jsonpath={.items[*].spec.replicas}"
	// fluxLeases prints how many of them a controller's pod holds.
	fluxLeases = "kubectl get leases -n flux-system -o jsonpath={..holderIdentity} | grep -o -- -controller- | wc -l"
)

func TestWeirTakesOverABootstrapOfFluxAndHandsBack(t *testing.T) {
	onNode(t, func(n *node) {
		n.build(gettingStarted(t, checkoutDir), "1")
		n.bootstrapFlux()
		before := n.run(workloads)
		g := readGuide(t, checkoutDir, "migrate/flux-v2.md")
		steps := g.take("Steps", 2)

		preview := n.run(steps[0])
		contains(t, preview, "kustomize-controller", "+  replicas: 0", "4 to change")
		lacks(t, preview, "hello:", "shop:")
		n.confirm(strings.Replace(steps[1], "IMAGE", "registry.example.com/weir:1", 1))
		equal(t, "Flux's replicas", n.run(fluxReplicas), "0 0 0 0")

		commit := n.pushGreeting("by-weir")
		contains(t, n.run("flux reconcile kustomization flux-system --with-source"), commit)
		equal(t, "the greeting", n.run(greeting), "by-weir")
		n.run("weir sync --wait")
		contains(t, n.run("weir status"), "flux-system", commit[:7])
		lacks(t, n.run("flux get all -A"), "\tFalse\t")
		equal(t, "Flux's replicas, after a sync of the bootstrap", n.run(fluxReplicas), "0 0 0 0")
		equal(t, "the workloads", n.run(workloads), before)
		n.step("a webhook reaches weir through Flux's Service", webhookReachesWeir)
		n.step("a second pod takes a remote cluster", followerTakesACluster)

		n.confirm(g.take("The way back", 1)[0])
		equal(t, "Flux's replicas, after the way back", n.run(fluxReplicas), "1 1 1 1")
		n.awaitPrinted(fluxLeases, "4")
		n.awaitPrinted("kubectl get pods -n flux-system -l app.kubernetes.io/name=weir -o name", "")
		inventory := n.run("kubectl get kustomization -n flux-system flux-system -o jsonpath={.status.inventory}")
		contains(t, inventory, "hello_greeting")
		equal(t, "the workloads, after the way back", n.run(workloads), before)
		g.finished()
	})
}

// webhookReachesWeir goes through kube-proxy, which must take up the EndpointSlice that weir adds to the Service.
func webhookReachesWeir(n *node) {
	n.run(`kubectl create secret generic -n flux-system hook --from-literal token=secret &&
		flux create receiver hook --type generic --secret-ref hook --resource GitRepository/flux-system`)
	address := "http://" + n.run("kubectl get service -n flux-system webhook-receiver -o jsonpath={.spec.clusterIP}") +
		n.run("kubectl get receiver -n flux-system hook -o jsonpath={.status.webhookPath}")
	n.pushGreeting("by-webhook")
	eventually(n.t, "the webhook is taken", func() error {
		_, err := request(http.MethodPost, address)
		return err
	})
	n.awaitPrinted(greeting, "by-webhook")
}

// followerTakesACluster reaches the node's own API server at a second address, which weir takes for another cluster.
func followerTakesACluster(n *node) {
	const kubeconfig = stateDir + "/far.kubeconfig"
	const far = "kubectl get configmap far -n default -o jsonpath={.data.key}"
	server := n.run(
		"kubectl get endpointslice kubernetes -n default -o jsonpath=https://{.endpoints[0].addresses[0]}:{.ports[0].port}")
	n.run("kubectl config view --raw --flatten --minify >" + kubeconfig + " && export KUBECONFIG=" + kubeconfig +
		" && kubectl config set-cluster $(kubectl config get-clusters | tail -1) --server " + server)
	n.run("kubectl create secret generic far -n flux-system --from-file value=" + kubeconfig)
	push := func(value string) {
		n.run("mkdir -p far && kubectl create configmap far -n default --from-literal key=" + value +
			" --dry-run=client -o yaml >far/far.yaml")
		n.push()
		n.run("weir sync --wait")
	}

	n.run("kubectl scale deployment weir -n flux-system --replicas 2")
	push("1")
	n.run("flux create kustomization far --source GitRepository/flux-system --path far --kubeconfig-secret-ref far")
	n.awaitPrinted("weir status | grep -c '^Follower .* 1 app in 1 cluster$'", "1")
	push("2")
	equal(n.t, "the value", n.run(far), "2")

	n.run("kubectl scale deployment weir -n flux-system --replicas 1")
	n.awaitPrinted("kubectl get pods -n flux-system -l app.kubernetes.io/name=weir -o name | wc -l", "1")
	push("3")
	equal(n.t, "the value, with one pod again", n.run(far), "3")
}

// bootstrapFlux runs the real flux bootstrap. Its controllers are stand-ins, so the test does their first reconciliation.
func (n *node) bootstrapFlux() {
	n.t.Helper()
	manifests := n.run("flux install --export")
	for _, image := range regexp.MustCompile(`image: ghcr.io/(\S+)`).FindAllStringSubmatch(manifests, -1) {
		n.pushStandIn(image[1])
	}
	// Flux would apply the examples' base as well as its overlay, and does not know weir's mark for variables.
	n.run(`cd clusters/prod && sed -i 's/\${CLUSTER.*}/Flux/' hello.yaml && mv shop ../../shop &&
		mkdir shop && echo 'resources: [../../../shop/production]' >shop/kustomization.yaml`)
	n.push()

	// The interval is long, so that only a command or a webhook explains a fetch.
	bootstrap := n.start(repoDir, "flux bootstrap git --silent --interval 1h --timeout 10m --path clusters/prod "+
		"--url ssh://git@git.example.com/run/git/ops/fleet.git --private-key-file "+stateDir+"/user-key")
	bootstrap.awaitOutput("waiting for GitRepository")
	n.run("git pull --quiet origin main")
	n.reconcileAsFlux("main@sha1:" + n.run("git rev-parse HEAD"))
	contains(n.t, bootstrap.exits(0), "all components are healthy")
	n.awaitPrinted(fluxLeases, "4")
	n.run("kubectl wait deployments --all --all-namespaces --for=condition=Available --timeout 3m")
	n.awaitPrinted("kubectl get deployment web -n shop -o jsonpath={.status.readyReplicas}", "3")
}

// reconcileAsFlux applies what flux build gives, under kustomize-controller's name, and writes the status of both objects.
func (n *node) reconcileAsFlux(revision string) {
	n.t.Helper()
	const built = stateDir + "/built.yaml"
	n.run("flux build kustomization flux-system --path clusters/prod >" + built)
	n.await("kubectl apply --server-side --force-conflicts --field-manager kustomize-controller -f " + built)

	inventory := &kustomize.ResourceInventory{}
	for doc, bad := range document.All([]byte(readFile(n.t, built))) {
		if bad != nil {
			n.t.Fatal(bad)
		}
		fields, bad := doc.Values()
		if bad != nil {
			n.t.Fatal(bad)
		}
		group, version := object.SplitAPIVersion(fields.Text("apiVersion"))
		id := []string{fields.Text("metadata", "namespace"), fields.Text("metadata", "name"), group, fields.Text("kind")}
		inventory.Entries = append(inventory.Entries, kustomize.ResourceRef{ID: strings.Join(id, "_"), Version: version})
	}

	generation, ready := n.readyCondition("gitrepository")
	setStatus(n, "gitrepository", source.GitRepositoryStatus{
		ObservedGeneration: generation, Conditions: ready,
		Artifact: &fluxmeta.Artifact{
			Revision: revision, Digest: "sha256:" + strings.Repeat("0", 64), LastUpdateTime: metav1.Now(),
			Path: "repo.tar.gz", URL: "http://source-controller.flux-system.svc.cluster.local./repo.tar.gz",
		},
	})
	generation, ready = n.readyCondition("kustomization")
	setStatus(n, "kustomization", kustomize.KustomizationStatus{
		ObservedGeneration: generation, Conditions: ready, Inventory: inventory,
		LastAttemptedRevision: revision, LastAppliedRevision: revision,
	})
}

func (n *node) readyCondition(kind string) (generation int64, conditions []metav1.Condition) {
	n.t.Helper()
	printed := n.run("kubectl get -n flux-system " + kind + " flux-system -o jsonpath={.metadata.generation}")
	_, err := fmt.Sscan(printed, &generation)
	check(n.t, err)
	return generation, []metav1.Condition{{
		Type: fluxmeta.ReadyCondition, Status: metav1.ConditionTrue, Reason: fluxmeta.SucceededReason,
		ObservedGeneration: generation, LastTransitionTime: metav1.Now(),
	}}
}

func setStatus[S source.GitRepositoryStatus | kustomize.KustomizationStatus](n *node, kind string, status S) {
	n.t.Helper()
	patch, err := json.Marshal(map[string]S{"status": status})
	check(n.t, err)
	n.run(fmt.Sprintf("kubectl patch -n flux-system %s flux-system --subresource status --type merge -p '%s'", kind, patch))
}
