package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/imageupdate"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const imageAPI = "image.toolkit.fluxcd.io/v1"

// imageRepository scans the image of its own name.
func imageRepository(name string, spec ...string) string {
	image := "image: $REG/" + name[strings.Index(name, ":")+1:]
	return fluxObject(imageAPI, "ImageRepository", name, withDefaults(spec, image, "interval: 1h")...)
}

// imagePolicy takes the highest version of the ImageRepository "web".
func imagePolicy(name string, spec ...string) string {
	return fluxObject(imageAPI, "ImagePolicy", name,
		withDefaults(spec, "imageRepositoryRef: {name: web}", "policy: {semver: {range: '*'}}")...)
}

// imageAutomation commits to the GitRepository "repo", with some more fields in spec.git and in its commit.
func imageAutomation(name, git, commit string, spec ...string) string {
	git = fmt.Sprintf("git: {commit: {author: {email: bot@example.com}, %s}, %s}", commit, git)
	return fluxObject(imageAPI, "ImageUpdateAutomation", name,
		withDefaults(spec, git, "interval: 1h", "sourceRef: {kind: GitRepository, name: repo, namespace: $NS}")...)
}

func policyMarker(setter string) string { return ` # {"$imagepolicy": "$NS:` + setter + `"}` + "\n" }

func markedTag(tag string) string { return "tag: v" + tag + policyMarker("web:tag") }

// followWeb starts a daemon with web:v1.0.0 in its registry and in web.yaml, and waits until the automation "auto" has run.
func (w *fluxWorld) followWeb(git, commit string) *testbed.MemoryRegistry {
	w.t.Helper()
	registry := w.useRegistry("web:v1.0.0")
	w.commit(files{"web.yaml": markedTag("1.0.0")})
	w.declare(w.gitRepository("repo") + imageRepository("web") + imagePolicy("web") + imageAutomation("auto", git, commit))
	w.launchFlux()
	w.awaitObserved("v1.0.0")
	return registry
}

func (w *fluxWorld) awaitObserved(tag string) {
	w.t.Helper()
	const id = "imageupdateautomation/auto"
	w.awaitCondition(id, "Ready", "True")
	eventually(w.t, id+" has followed "+tag, func() bool {
		return w.get(id).Text("status", "observedPolicies", "web", "tag") == tag
	})
}

// releaseWeb pushes an image of web, and has it scanned. It does not wait.
func (w *fluxWorld) releaseWeb(tag string) {
	w.t.Helper()
	w.pushImages("web:" + tag)
	w.kubectl("annotate", "--overwrite", "imagerepository/web", "reconcile.fluxcd.io/requestedAt="+tag)
}

func (w *fluxWorld) awaitImageEvent(text string) {
	w.t.Helper()
	w.awaitKubectl(w.expand(text), "get", "events", "-o", "jsonpath={range .items[*]}{.type} {.reason} {.message};{end}")
}

func TestFluxImageAutomationDeploysANewTag(t *testing.T) {
	w := newFluxWorld(t)
	w.useDistribution("hunter2")
	digest := w.pushImages("web:1.0.0", "web:sha256-ab.sig", "web:1.1.0")
	w.newSecret("pull", map[string]string{
		".dockerconfigjson": w.expand(`{"auths": {"$REG": {"username": "builder", "password": "hunter2"}}}`),
	})
	w.byHand(manifest("v1", "ServiceAccount", "puller", "imagePullSecrets: [{name: pull}]"), "apply")
	settings := func(image, digest string) string {
		text := manifest("v1", "ConfigMap", "web", "data:   # as it was\n  key: '"+image+"'"+policyMarker("web")+
			"  digest:    \""+digest+"\""+policyMarker("pinned:digest")+"  other: x"+policyMarker("unselected"))
		return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	}
	const template = `messageTemplate: '{{ .Values.env | upper }}{{ range $file, $_ := .Changed.FileChanges }} {{ $file }}{{ end }}', ` +
		"messageTemplateValues: {env: prod}"
	w.startWith(files{"shop/web.yaml": settings("$REG/web:1.0.0", ""), "elsewhere.yaml": markedTag("0")},
		kustomization("shop")+imageRepository("web", "serviceAccountName: puller")+imagePolicy("web")+
			imagePolicy("pinned", "digestReflectionPolicy: IfNotPresent")+
			strings.Replace(imagePolicy("unselected"), "labels: {", "labels: {manual: 'true', ", 1)+
			imageAutomation("auto", "", template, "update: {path: ./shop}",
				"policySelector: {matchExpressions: [{key: manual, operator: DoesNotExist}]}"))

	// The source's interval is an hour, so only the push can have had it fetched.
	w.awaitValue("web", w.expand("$REG/web:1.1.0"))
	eventually(t, "git has the digest", func() bool {
		return w.pulled("shop/web.yaml") == w.expand(settings("$REG/web:1.1.0", digest))
	})
	equal(t, "a file outside the path", w.pulled("elsewhere.yaml"), w.expand(markedTag("0")))
	equal(t, "the commit", w.onServer("log", "-1", "--format=%s by %an <%ae>", "main"),
		"PROD web.yaml by bot@example.com <bot@example.com>")
	w.flux("reconcile", "image", "update", "auto").exits(0).says("repository up-to-date")
	equal(t, "lastPushCommit", w.get("imageupdateautomation/auto").Text("status", "lastPushCommit"),
		w.onServer("rev-parse", "main"))
	w.flux("get", "images", "all").exits(0).says("found 2 tags", "resolved to 1.1.0 with digest "+digest, "repository up-to-date")
	pushed := w.onServer("rev-parse", "--short=7", "main")
	w.awaitImageEvent("Normal Succeeded pushed commit '" + pushed + "' to branch 'main'\nPROD web.yaml")

	w.flux("suspend", "image", "update", "auto").exits(0)
	before := w.onServer("rev-parse", "main")
	w.pushImages("web:1.2.0")
	w.flux("reconcile", "image", "repository", "web").exits(0).says("3 tags")
	w.flux("reconcile", "image", "policy", "web").exits(0)
	w.awaitCondition("imagepolicy/web", "Ready", "resolved to 1.2.0 (previously $REG/web:1.1.0)")
	equal(t, "the head while suspended", w.onServer("rev-parse", "main"), before)
	w.flux("resume", "image", "update", "auto").exits(0)
	w.awaitValue("web", w.expand("$REG/web:1.2.0"))
	for _, kind := range []string{"repository", "policy"} {
		w.flux("suspend", "image", kind, "web").exits(0)
		w.flux("resume", "image", kind, "web").exits(0)
	}
	contains(t, w.d.metrics(), `gotk_reconcile_duration_seconds_count{kind="ImagePolicy",name="web"`)
	contains(t, w.d.weir("status", "-o", "json").stdout, "ImageUpdateAutomation")

	contains(t, w.kubectl("get", "imagepolicy/web", "-o", "jsonpath={.metadata.finalizers}"), "finalizers.fluxcd.io")
	w.kubectl("delete", "imagerepository/web", "imagepolicy/web")
	w.awaitCondition("imagepolicy/pinned", "Ready", "False DependencyNotReady: ImageRepository/$NS/web not found")
	w.awaitImageEvent(`Warning MarkersSkipped repository up-to-date, but for: shop/web.yaml:`)
	lacks(t, w.d.Log(), "hunter2")
}

func TestIdleFluxImageAutomationWritesNothingEvenAfterARestart(t *testing.T) {
	w := newFluxWorld(t)
	registry := w.useRegistry("web:v1.0.0", "web:v1.1.0")
	w.startWith(files{"web.yaml": markedTag("1.0.0")}, imageRepository("web", "interval: 1s")+
		imagePolicy("web", "digestReflectionPolicy: IfNotPresent")+imageAutomation("auto", "", "", "interval: 1s"))
	w.awaitObserved("v1.1.0")
	w.awaitImageEvent("pushed commit")
	head := w.onServer("rev-parse", "main")

	idle := func() {
		t.Helper()
		var scans, fetches atomic.Int32
		count := func(n *atomic.Int32, suffix string) testbed.Fault {
			return func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, suffix) {
					n.Add(1)
				}
				next.ServeHTTP(rw, r)
			}
		}
		registry.Set(count(&scans, "/tags/list"))
		w.server.Set(count(&fetches, "/info/refs"))
		eventually(t, "each has run a few times", func() bool { return scans.Load() > 2 && fetches.Load() > 3 })
	}
	idle()
	w.proxy.Take()
	registry.Take()
	idle()
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	idle()
	for _, write := range w.writes() {
		lacks(t, write.String(), "image.toolkit", "/events")
	}
	equal(t, "kinds of request to the registry", len(registry.Take()), 1)
	equal(t, "the head", w.onServer("rev-parse", "main"), head)
}

func TestNoImagePolicyMovesOnAPartialScan(t *testing.T) {
	w := newFluxWorld(t)
	registry := w.followWeb("", "")
	w.d.Stop(syscall.SIGTERM)
	registry.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.URL.Query().Has("last"):
			rw.WriteHeader(http.StatusBadGateway)
		case strings.HasSuffix(r.URL.Path, "/tags/list"):
			rw.Header().Set("Link", `</v2/web/tags/list?last=v0.9.0>; rel="next"`)
			_, _ = io.WriteString(rw, `{"tags": ["v0.9.0"]}`)
		default:
			next.ServeHTTP(rw, r)
		}
	})
	w.launchFlux()
	w.awaitCondition("imagerepository/web", "Ready", "False ReadOperationFailed", "502")
	policy := w.awaitCondition("imagepolicy/web", "Ready", "False DependencyNotReady")
	equal(t, "the tag", policy.Text("status", "latestRef", "tag"), "v1.0.0")
	w.flux("reconcile", "image", "update", "auto").exits(0)

	registry.Set(nil)
	w.awaitCondition("imagepolicy/web", "Ready", "True", "v1.0.0")
	equal(t, "commits", w.onServer("rev-list", "--count", "main"), "1")
}

func TestAnImagePolicyFollowsTheDigestOfATagThatMoves(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry("web:latest")
	w.startWith(files{"web.yaml": "image: x" + policyMarker("web")}, imageRepository("web")+imageAutomation("auto", "", "")+
		imagePolicy("web", "policy: {alphabetical: {}}", "digestReflectionPolicy: Always", "interval: 1s"))
	w.awaitObserved("latest")
	digest := w.pushImages("web:latest")
	eventually(t, "git has the digest", func() bool { return strings.Contains(w.pulled("web.yaml"), "/web:latest@"+digest+" #") })
}

func TestAFluxPushBranchIsNeverRewritten(t *testing.T) {
	w := newFluxWorld(t)
	w.followWeb("push: {branch: auto}", "")
	w.onServer("config", "receive.denyNonFastForwards", "true")
	release := func(tag string) {
		t.Helper()
		w.releaseWeb("v" + tag)
		w.awaitObserved("v" + tag)
		contains(t, w.onServer("show", "auto:web.yaml"), "v"+tag)
		w.git("fetch", "-q")
	}
	release("1.1.0")
	contains(t, w.onServer("show", "main:web.yaml"), "v1.0.0")

	theirs := w.commitOnBranch("auto", "origin/auto", files{"review.txt": "a fix"})
	w.commit(files{"later.txt": "more"})
	w.flux("reconcile", "image", "update", "auto").exits(0)
	equal(t, "the branch, with no new tag", w.onServer("rev-parse", "auto"), theirs)
	release("1.2.0")
	equal(t, "its files", strings.Fields(w.onServer("ls-tree", "--name-only", "auto"))[0], "later.txt")

	w.git("merge", "-q", "--squash", "origin/auto")
	w.commit(files{"later.txt": "squashed"})
	release("1.3.0")
	equal(t, "what it proposes after a squash", w.onServer("diff", "--name-only", "main...auto"), "web.yaml")

	w.commit(files{"web.yaml": markedTag("0.1.0")})
	release("1.4.0")
	w.onServer("merge-base", "--is-ancestor", theirs, "auto")
	contains(t, w.flux("get", "images", "update").exits(0).stdout, "branch auto conflicts with it")
}

func TestAFluxAutomationCommitsNothingWhileWeirIsSuspended(t *testing.T) {
	w := newFluxWorld(t)
	w.followWeb("", "")
	w.d.weir("suspend", "-m", "an incident").exits(0)
	w.releaseWeb("v1.1.0")
	w.awaitCondition("imageupdateautomation/auto", "Ready", "False Suspended")
	equal(t, "commits", w.onServer("rev-list", "--count", "main"), "1")
	w.d.weir("resume").exits(0)
	w.awaitObserved("v1.1.0")
}

func TestAPreviewNamesTheImageObjectsThatWeirRefuses(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry()
	w.declare(imageRepository("web") + imagePolicy("web") + imageRepository("cloud", "provider: aws", "serviceAccountName: a"))
	client := connect(t, cluster.Kubeconfig())
	env := &toolkit.Env{Client: client, Preview: true, Settings: toolkit.Settings{Namespace: w.ns}}
	check(t, env.FindResources(t.Context()))
	problems := imageupdate.New(env, object.Owner{}, nil).Refusals(t.Context())
	equal(t, "problems", len(problems), 1)
	contains(t, fmt.Sprint(problems), w.expand("ImageRepository $NS/cloud"), "spec.serviceAccountName")
}

func TestAFluxAutomationSendsNoMergeForReview(t *testing.T) {
	w := newFluxWorld(t)
	w.followWeb("push: {branch: auto, refspec: 'refs/heads/auto:refs/for/main'}", "")
	for _, tag := range []string{"v1.1.0", "v1.2.0"} {
		w.commit(files{"other.txt": tag})
		w.releaseWeb(tag)
		w.awaitObserved(tag)
	}
	equal(t, "commits for review", w.onServer("rev-list", "--count", "main..refs/for/main"), "2")
}

func TestAFluxAutomationRetriesALostRaceAndAFailedRefspec(t *testing.T) {
	w := newFluxWorld(t)
	w.followWeb("push: {refspec: 'refs/heads/main:refs/review/main', options: {merge_request.create: '', topic: a b}}", "")
	w.onServer("config", "receive.advertisePushOptions", "true")
	closed, options := w.file("closed", ""), filepath.Join(w.dir, "options")
	check(t, w.repo.Hook("pre-receive", fmt.Sprintf(`if grep -q refs/review; then
	test ! -e %s || { echo reviews are closed; exit 1; }
	echo "$GIT_PUSH_OPTION_0,$GIT_PUSH_OPTION_1" > %s
fi`, closed, options)))
	w.server.Set(beforeFirstPush(t, func() (string, error) { return w.repo.Commit("Theirs", files{"theirs.txt": "first"}) }))

	w.releaseWeb("v1.1.0")
	w.awaitCondition("imageupdateautomation/auto", "Ready", "False RefspecPushFailed", "reviews are closed")
	w.d.Stop(syscall.SIGTERM)
	check(t, os.Remove(closed))
	w.launchFlux()
	w.awaitObserved("v1.1.0")
	equal(t, "subjects", w.subjects(), "Update from image update automation\nTheirs\nA change")
	equal(t, "the refspec's ref", w.onServer("rev-parse", "refs/review/main"), w.onServer("rev-parse", "main"))
	equal(t, "options", w.read(options), "merge_request.create=,topic=a b\n")
}

func TestAFluxAutomationSignsOnlyOnTopOfWhatIsTrusted(t *testing.T) {
	w := newFluxWorld(t)
	ring, _, pgp := w.gpgKey("bot@example.com")
	key := filepath.Join(w.dir, "key")
	w.run(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "hunter2", "-f", key)).exits(0)
	w.newSecret("keys", map[string]string{"git.asc": w.read(pgp), "identity": w.read(key), "password": "wrong"})
	w.newSecret("trusted", map[string]string{"bot.sshpub": w.read(key + ".pub")})
	verify := func() {
		t.Helper()
		signers := w.file("signers", "bot@example.com "+w.read(key+".pub"))
		command := exec.Command("git", "-C", w.repo.Bare, "-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", "main")
		command.Env = append(os.Environ(), ring.Env())
		w.run(command).exits(0)
	}
	w.followWeb("", "signingKey: {secretRef: {name: keys}}")
	w.releaseWeb("v1.1.0")
	w.awaitObserved("v1.1.0")
	verify()

	w.declare(imageAutomation("auto", "", "signingKey: {secretRef: {name: keys}, type: ssh}"))
	w.awaitCondition("imageupdateautomation/auto", "Ready", "True")
	w.releaseWeb("v1.2.0")
	w.awaitCondition("imageupdateautomation/auto", "Ready", "False", "cannot sign with identity of Secret keys")
	w.kubectl("patch", "secret/keys", "-p", `{"stringData": {"password": "hunter2\n"}}`)
	w.awaitObserved("v1.2.0")
	verify()

	w.declare(w.gitRepository("repo", "verify: {secretRef: {name: trusted}}"))
	w.awaitCondition("gitrepository/repo", "SourceVerified", "True")
	check(t, w.repo.Pull())
	unsigned := w.commit(files{"other.txt": "unsigned"})
	w.releaseWeb("v1.3.0")
	w.awaitCondition("imageupdateautomation/auto", "Ready", "False", "does not trust", "is not signed")
	equal(t, "the head", w.onServer("rev-parse", "main"), unsigned)
	lacks(t, w.d.Log(), "hunter2")
}

func TestAFluxAutomationReportsWhatItCannotFollow(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry("web:v1.1.0")
	_, ageKey := newAgeKey(t)
	sealed := encrypt(t, "sealed.yaml", w.expand(markedTag("1.0.0")+"data: {a: b}\n"), "^data$", ageKey)
	check(t, files{"common/web.yaml": w.expand(markedTag("1.0.0"))}.Write(w.repo.Work))
	check(t, os.Mkdir(filepath.Join(w.repo.Work, "apps"), 0o700))
	check(t, os.Symlink("../common/web.yaml", filepath.Join(w.repo.Work, "apps/link.yaml")))
	automation := func(name, commit, path string) string {
		return imageAutomation(name, "", commit, "update: {path: "+path+"}")
	}
	w.startWith(
		files{"apps/typo.yml": "a: b\ntag: x" + policyMarker("wbe"), "apps/sealed.yaml": sealed, "one.yaml": markedTag("1.0.0")},
		imageRepository("web")+imagePolicy("web")+automation("auto", "", "apps")+automation("lost", "", "nowhere")+
			automation("loops", "messageTemplate: '{{ range 999999999999 }}{{ end }}'", "one.yaml")+
			imageRepository("tagged", "image: $REG/web:1")+imageRepository("cloud", "provider: aws", "serviceAccountName: a"))

	w.awaitCondition("imageupdateautomation/auto", "Ready", "True",
		`apps/sealed.yaml:1: the marker "$NS:web:tag" is in a file whose SOPS checksum`,
		`apps/typo.yml:2: the marker "$NS:wbe" names no ImagePolicy`)
	equal(t, "what has changed", w.onServer("diff", "--name-only", "main~", "main"), "common/web.yaml")
	w.awaitCondition("imageupdateautomation/lost", "Ready", "False UpdateFailed: spec.update.path: the repo has no nowhere")
	w.awaitCondition("imagerepository/tagged", "Stalled", "True ImageURLInvalid")
	w.awaitCondition("imagerepository/cloud", "Stalled", "True NotImplemented", "spec.serviceAccountName")
	w.awaitCondition("imageupdateautomation/loops", "Stalled", "spec.git.commit.messageTemplate: it did not finish in")
}

func TestFluxImageObjectsKeepToTheirTenant(t *testing.T) {
	w := newFluxWorld(t)
	w.useRegistry("web:v1.1.0")
	w.addTenant("a")
	theirs := strings.ReplaceAll(markedTag("1.0.0"), "$NS:", "$NS-a:")
	w.commit(files{"theirs.yaml": theirs, "ours.yaml": markedTag("1.0.0")})
	w.commitOnBranch("unreviewed", "main", files{"unreviewed.txt": "x"})
	w.declare(w.gitRepository("repo") + imageRepository("web") + imagePolicy("web") +
		imagePolicy("$NS-a:web", "imageRepositoryRef: {name: web, namespace: $NS}") +
		imageRepository("$NS-a:cloud", "provider: gcp") +
		imageAutomation("$NS-a:auto", "checkout: {ref: {branch: unreviewed}}, push: {branch: main}", "") +
		imageAutomation("$NS-a:refspec", "push: {refspec: 'main:refs/heads/prod'}", ""))
	w.launchFlux()
	w.awaitCondition("$NS-a:imagepolicy/web", "Ready", "False AccessDenied", "spec.accessFrom")
	w.awaitCondition("$NS-a:imagerepository/cloud", "Ready", "False AuthenticationFailed", "--lend-rights-to=$NS-a")
	w.awaitCondition("$NS-a:imageupdateautomation/refspec", "Ready", "False AccessDenied", "spec.git.push.refspec")

	w.declare(imageRepository("web", "accessFrom: {namespaceSelectors: [{matchLabels: {kubernetes.io/metadata.name: $NS-a}}]}"))
	eventually(t, "the tenant's marker is followed", func() bool { return strings.Contains(w.pulled("theirs.yaml"), "v1.1.0") })
	equal(t, "what has changed",
		w.onServer("diff", "--name-only", w.onServer("rev-list", "--max-parents=0", "main"), "main"), "theirs.yaml")

	w.d.Stop(syscall.SIGTERM)
	w.launchFlux("--no-cross-namespace-refs")
	for _, id := range []string{"$NS-a:imagepolicy/web", "$NS-a:imageupdateautomation/auto"} {
		w.awaitCondition(id, "Stalled", "True AccessDenied", "cross-namespace references have been blocked")
	}
}

func TestATenantsHungRegistryAndGitHostDelayNoOther(t *testing.T) {
	w := newFluxWorld(t)
	w.followWeb("", "")
	w.addTenant("a")
	hung := startMemoryRegistry(t)
	var waiting atomic.Int32
	hung.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		waiting.Add(1)
		testbed.Hang(rw, r, next)
	})
	objects := sourceAt("GitRepository", "$NS-a:hung", "http://"+hung.Host+"/repo.git", "ref: {branch: main}", "timeout: 10m")
	for i := range 40 {
		name := fmt.Sprint("$NS-a:n", i)
		objects += imageRepository(name, "image: "+hung.Host+"/web", "timeout: 10m") +
			imageAutomation(name, "", "", "sourceRef: {kind: GitRepository, name: hung}")
	}
	w.declare(objects)
	eventually(t, "the tenant's requests hang", func() bool { return waiting.Load() > 16 })

	w.releaseWeb("v1.1.0")
	w.awaitObserved("v1.1.0")
	w.d.await("the tenant's objects still wait", func(s status.Source) bool {
		return slices.ContainsFunc(s.Sources, func(r status.Resource) bool { return r.Kind == "ImageRepository" && r.Waiting })
	})
}

func TestAnImageRepositoryUsesItsCertificateAndProxy(t *testing.T) {
	w := newFluxWorld(t)
	registry := w.useRegistry("web:v1.0.0", "web:v2.0.0")
	secure := httptest.NewTLSServer(registry.Gated)
	t.Cleanup(secure.Close)
	// The proxy takes every name for the registry's.
	proxy := serve(t, func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			registry.Gated.ServeHTTP(rw, r)
			return
		}
		server, err := net.Dial("tcp", registry.Host)
		if err != nil {
			rw.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = server.Close() }()
		client, _, _ := http.NewResponseController(rw).Hijack()
		defer func() { _ = client.Close() }()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	})
	w.newSecret("proxy", map[string]string{"address": proxy.URL})
	ca := certificateOf(secure)
	w.newSecret("ca", map[string]string{"ca.crt": string(ca)})
	const proxied, plain = "proxySecretRef: {name: proxy}", "image: registry.invalid:5000/web"
	overTLS := "image: " + secure.Listener.Addr().String() + "/web"
	w.declare(imageRepository("trusted", overTLS, "certSecretRef: {name: ca}", "exclusionList: [^v2]") +
		imageRepository("untrusted", overTLS, "insecure: true") +
		imageRepository("insecure", plain, proxied, "insecure: true") + imageRepository("secure", plain, proxied))
	w.launchFlux()
	w.awaitCondition("imagerepository/trusted", "Ready", "True", "found 1 tags")
	w.awaitCondition("imagerepository/untrusted", "Ready", "False", "unknown authority")
	w.awaitCondition("imagerepository/insecure", "Ready", "True", "found 2 tags")
	w.awaitCondition("imagerepository/secure", "Ready", "False", "set spec.insecure")
}
