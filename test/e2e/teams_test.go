package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/weir-gitops/weir/internal/status"
)

// account makes one in a namespace with some rules there, and gives its token.
func (w *world) account(namespace, name string, rules ...string) string {
	w.t.Helper()
	const rbac = "rbac.authorization.k8s.io"
	id := namespace + ":" + name
	binding := fmt.Sprintf(
		"roleRef: {apiGroup: %s, kind: Role, name: %s}\nsubjects: [{kind: ServiceAccount, name: %[2]s, namespace: %s}]",
		rbac, name, namespace)
	w.byHand(manifest("v1", "ServiceAccount", id, "")+manifest(rbac+"/v1", "RoleBinding", id, binding)+
		manifest(rbac+"/v1", "Role", id, "rules: ["+strings.Join(rules, ", ")+"]"), "apply", "--namespace=")
	token, err := cluster.Token(w.t.Context(), w.expand(namespace), name)
	check(w.t, err)
	return token
}

// getAs gives the status code and the body of a route's answer.
func (d *running) getAs(token, route string) string {
	d.w.t.Helper()
	request, err := http.NewRequestWithContext(d.w.t.Context(), http.MethodGet, d.URL+"/api/v1/"+d.w.expand(route), nil)
	check(d.w.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	check(d.w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(d.w.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestATeamSeesAndOperatesOnlyItsOwnApps(t *testing.T) {
	w := newFluxWorld(t)
	w.startNode()
	w.addTenant("a")
	w.addTenant("b")
	const apps = "{apiGroups: [weir.dev], resources: [apps], "
	operator := w.account("$NS-a", "operator", apps+"verbs: [get, update]}",
		"{apiGroups: [''], resources: [pods/log], verbs: [get]}", "{apiGroups: [''], resources: [events], verbs: [list]}")
	viewer := w.account("$NS-a", "viewer", apps+"verbs: [get]}")
	named := w.account("$NS-a", "named", apps+"verbs: [get], resourceNames: [shop]}")
	stranger := w.account("$NS-a", "stranger")
	as := func(token string) { w.env = []string{"WEIR_TOKEN=" + token} }

	commit := w.startWith(files{
		"shop/x.yaml":   talker("$NS-a:web", "1", "an order"),
		"hidden/x.yaml": talker("$NS-b:hidden", "1", "hidden") + configMap("$NS-b:hidden", "1"),
	}, kustomization("$NS-a:shop", asDeployer)+kustomization("$NS-b:hidden", asDeployer), "--api-auth", "token")
	w.ready("$NS-a:shop", commit)
	w.ready("$NS-b:hidden", commit)
	w.publish(files{"hidden/broken.yaml": "kind: ["})
	w.fails("$NS-b:hidden", "BuildFailed")
	d := w.d
	w.env = []string{
		"WEIR_TOKEN=" + w.account("$NS", "admin", "{apiGroups: [weir.dev], resources: [sources], verbs: [get, update]}"),
	}
	d.weir("suspend", "-n", "$NS-b", "-m", "a hidden incident").exits(0)

	for _, route := range []string{"status", "history", "doctor", "holds", "objects", "workloads", "preview?for=sync"} {
		answer := d.getAs(viewer, route)
		contains(t, answer, "200 {")
		lacks(t, answer, "hidden", w.ns+"-b")
		contains(t, d.getAs(stranger, route), "403 {")
	}
	for _, route := range []string{
		"explain?id=cm/hidden", "tree?id=cm/hidden", "logs?id=deploy/hidden", "events?id=deploy/hidden",
		"status?app=hidden",
	} {
		answer := d.getAs(operator, route)
		contains(t, answer, "422 {")
		lacks(t, answer, w.ns+"-b")
	}
	contains(t, d.getAs(viewer, "status"), `"kind":"GitRepository"`)
	equal(t, "an app of another team, and one that does not exist",
		strings.Replace(d.getAs(operator, "status?app=$NS-b/hidden"), "hidden", "absent", 1),
		d.getAs(operator, "status?app=$NS-b/absent"))
	contains(t, d.getAs(viewer, "whoami?app=shop"),
		`:viewer","verified":true,"may":{"read":true,"operate":false,"approve":false}`)
	contains(t, d.getAs(named, "status?app=$NS-a/shop"), "200 {")
	contains(t, d.getAs(named, "status"), "403 {")

	as(viewer)
	equal(t, "the apps", d.weir("get", "apps", "-o", "name").stdout, w.ns+"-a/shop\n")
	d.weir("sync", "--app", "shop").exits(1).says(":viewer may not update")
	eventually(t, "the pod runs", func() bool { return d.weir("status", "--app", "shop", "--exit-code").code == 0 })
	lacks(t, d.weir("logs", "app/shop").exits(1).says(`cannot get resource "pods/log"`).text(), "an order")
	d.weir("events", "app/shop").exits(1).says(`cannot list resource "events"`)

	as(operator)
	d.weir("logs", "deploy/web").exits(0).says("an order")
	d.weir("events", "app/shop").exits(0)
	for _, wide := range [][]string{{"sync"}, {"suspend", "-m", "all"}, {"freeze", "-m", "all"}, {"resume"}} {
		d.weir(wide...).exits(1).says("you may operate only some")
	}
	d.weir("suspend", "--app", "$NS-b/hidden", "-m", "theirs").exits(1).says(":operator may not update")
	d.weir("sync", "--app", "shop", "--override", "a hurry").exits(1).says("only an operator of the whole daemon")
	lacks(t, d.weir("sync", "app/shop", "--wait").exits(0).text(), "hidden")
	lacks(t, d.weir("suspend", "app/shop", "-m", "ours").exits(0).text(), "hidden")
	suspension := decode[status.Source](d.weir("status", "--app", "shop", "-o", "json")).Suspensions[0]
	equal(t, "who has suspended it", suspension.By, "system:serviceaccount:"+w.ns+"-a:operator")
}

func TestAManifestDoesNotShowAnotherTeamsRelease(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	w.startWith(with(chartIn("charts/app", "1.0.0", webTemplate), files{
		"root/app.yaml": release("app"), "shop/app.yaml": release("app"),
	}), kustomization("root")+kustomization("$NS-a:shop", asDeployer))
	w.isReleased("app")
	w.fails("$NS-a:shop", "ReconciliationFailed")
	lacks(t, w.d.weir("tree", "app/shop").exits(0).says("$NS:helmrelease/app").text(), "deployment/web")
	w.d.weir("tree", "deploy/web", "--app", "shop").exits(1)
	w.d.weir("tree", "hr/app").exits(0).says("App $NS/root", "deployment/web")
}

func TestTheAPIServesTLSFromFilesThatRotate(t *testing.T) {
	w := newWorld(t)
	write := func(name string, content []byte) string { return w.file(name, string(content)) }
	oldCert, oldKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(t, err)
	newCert, newKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(t, err)
	address := freeAddress(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start("--tls-cert-file", write("tls.crt", oldCert), "--tls-key-file", write("tls.key", oldKey),
		"--listen-tls", address)
	trusting := func(authority []byte) ran {
		w.env = []string{"WEIR_CA_FILE=" + write("ca.crt", authority)}
		return w.weir("status", "--url", "https://"+address)
	}
	trusting(oldCert).exits(0)
	trusting(newCert).exits(1).says("cannot trust the daemon", "WEIR_CA_FILE")
	w.weir("status", "--url", address).exits(1).says("takes only TLS")
	contains(t, d.getAs("", "logs"), "401 ", "who may read them in Kubernetes")

	write("tls.crt", newCert)
	eventually(t, "half a rotation is noticed", func() bool {
		trusting(oldCert).exits(0)
		return strings.Contains(d.Log(), "still serving the last good certificate")
	})
	write("tls.key", newKey)
	eventually(t, "the new certificate is served", func() bool { return trusting(newCert).code == 0 })
}
