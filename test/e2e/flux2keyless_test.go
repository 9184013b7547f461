package e2e

import (
	"net/http"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/weir-gitops/weir/test/testbed/sigstore"
)

func TestKeylessSignaturesAreVerifiedAgainstATrustedRoot(t *testing.T) {
	w := newFluxWorld(t)
	registry := startDistribution(t, "")
	private, mirrored := sigstore.New(), sigstore.New()
	repository, anchor := mirrored.Mirror()
	var asked atomic.Int32
	mirror := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		repository.ServeHTTP(w, r)
	})
	check(t, files{"root.json": string(anchor)}.Write(w.dir))
	w.env = append(w.env, "TUF_MIRROR="+mirror.URL, "TUF_ROOT_JSON="+filepath.Join(w.dir, "root.json"))

	sign := func(artifact string, s sigstore.Signature) {
		tag, err := name.NewTag(registry.Host + artifact)
		check(t, err)
		head, err := remote.Head(tag)
		check(t, err)
		s.Issuer = "https://ci.example.com"
		check(t, s.Push(tag.Digest(head.Digest.String())))
	}
	url, content := "oci://"+registry.Host, filepath.Join(w.dir, "content")
	push := func(tag string) {
		check(t, files{"a.yaml": configMap("a", tag)}.Write(content))
		w.flux("push", "artifact", url+"/shop:"+tag, "--path", content, "--source", "shop", "--revision", tag).exits(0)
	}
	const shop, stranger = "https://example.com/shop/release", "https://example.com/stranger/release"
	const identities = `matchOIDCIdentity: [{issuer: other, subject: other}, {issuer: '^https://ci\.', subject: /shop/}]`
	oci := func(name, verify string) string {
		return sourceAt("OCIRepository", name, url+"/shop", "insecure: true", "ref: {semver: 1.x}", "verify: {"+verify+"}")
	}
	push("1.0.0")
	sign("/shop:1.0.0", sigstore.Signature{Sigstore: private, Subject: shop})
	w.newSecret("root", map[string]string{"trusted_root.json": string(private.TrustedRoot())})
	w.declare(oci("shop", "trustedRootSecretRef: {name: root}, "+identities) +
		oci("rootless", "trustedRootSecretRef: {name: missing}") + oci("typo", "matchOIDCIdentity: [{issuer: a, subject: '('}]") +
		kustomization("app", "path: ./", "sourceRef: {kind: OCIRepository, name: shop}"))
	w.launchFlux()
	w.awaitValue("a", "1.0.0")
	w.awaitCondition("ocirepository/shop", "SourceVerified", "True Succeeded", "verified signature of revision 1.0.0@")
	w.awaitCondition("ocirepository/rootless", "Ready", "False VerificationError", "missing")
	w.awaitCondition("ocirepository/typo", "Stalled", "True VerificationError", "matchOIDCIdentity[0].subject")

	push("1.1.0")
	sign("/shop:1.1.0", sigstore.Signature{Sigstore: private, Subject: stranger, Bundle: true})
	w.d.weir("sync").exits(1).says("no identity matches the subject", stranger)
	equal(t, "the value", w.value("a"), "1.0.0")
	sign("/shop:1.1.0", sigstore.Signature{Sigstore: private, Subject: shop, Bundle: true})
	w.flux("reconcile", "source", "oci", "shop").exits(0)
	w.awaitValue("a", "1.1.0")
	equal(t, "the requests to the mirror while no source needs it", asked.Load(), 0)

	w.helm("push", w.serveCharts().publish("app", "1.0.0", nil), url+"/charts", "--plain-http")
	sign("/charts/app:1.0.0", sigstore.Signature{Sigstore: mirrored, Subject: shop})
	chart := func(name, verify string) string {
		return fluxObject("source.toolkit.fluxcd.io/v1", "HelmChart", name,
			"chart: app", "interval: 1h", "sourceRef: {kind: HelmRepository, name: charts}", "verify: {"+verify+"}")
	}
	w.declare(sourceAt("HelmRepository", "charts", url+"/charts", "type: oci", "insecure: true") +
		oci("foreign", "provider: cosign") +
		chart("signed", identities) + chart("refused", "matchOIDCIdentity: [{issuer: other, subject: /shop/}]"))
	w.awaitCondition("helmchart/signed", "SourceVerified", "True Succeeded", "verified signature of version 1.0.0")
	w.awaitCondition("helmchart/refused", "SourceVerified", "False VerificationError", "no identity matches")
	w.awaitCondition("ocirepository/foreign", "SourceVerified", "False VerificationError", "has no good keyless signature")

	// What the status has is not downloaded again unless it passes the check that the spec now asks for.
	w.declare(oci("shop", "trustedRootSecretRef: {name: root}, matchOIDCIdentity: [{issuer: other, subject: other}]"))
	w.awaitCondition("ocirepository/shop", "SourceVerified", "False VerificationError")
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	w.declare(kustomization("late", "path: ./", "namePrefix: late-", "sourceRef: {kind: OCIRepository, name: shop}"))
	w.awaitCondition("kustomization/late", "Ready", "False")
	w.d.weir("sync").exits(1)
	w.absent("configmap/late-a")
}
