package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir-gitops/weir/test/testbed"
)

// served downloads the artifact that a source's status names, checks its digest, and lists its files.
func (w *fluxWorld) served(id string) string {
	w.t.Helper()
	described := w.get(id).Map("status", "artifact")
	_, data := exchange(w.t, newRequest(w.t, http.MethodGet, described.Text("url"), ""))
	equal(w.t, "the digest of the artifact", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))), described.Text("digest"))

	zipped, err := gzip.NewReader(strings.NewReader(data))
	check(w.t, err)
	var names []string
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return strings.Join(names, " ")
		}
		check(w.t, err)
		if header.Typeflag == tar.TypeReg {
			names = append(names, header.Name)
		}
	}
}

// stores waits until a source is ready at a revision.
func (w *fluxWorld) stores(id, revision string) {
	w.t.Helper()
	w.awaitCondition(id, "Ready", "True Succeeded: stored artifact for revision '"+revision)
}

func (w *fluxWorld) read(file string) string {
	w.t.Helper()
	data, err := os.ReadFile(file)
	check(w.t, err)
	return string(data)
}

func TestAGitRepositoryFollowsEveryKindOfRef(t *testing.T) {
	w := newFluxWorld(t)
	old := w.commit(files{"a.yaml": "a: 1"})
	w.git("tag", "v1.0.0")
	tagged := w.commit(files{"a.yaml": "a: 2"})
	w.git("tag", "-a", "-m", "A release", "v1.1.0")
	w.git("tag", "v1.2")
	w.git("push", "origin", "--tags", "HEAD:master", old+":refs/pull/7/head", old+":refs/heads/behind")
	head := w.commit(files{"a.yaml": "a: 3"})

	revisions := map[string][2]string{
		"branch": {"ref: {branch: main}", "main@sha1:" + head},
		"none":   {"ref:", "master@sha1:" + tagged},
		"tag":    {"ref: {branch: main, tag: v1.0.0}", "v1.0.0@sha1:" + old},
		"semver": {"ref: {tag: v1.0.0, semver: 1.x}", "v1.1.0@sha1:" + tagged},
		"name":   {"ref: {semver: 1.x, name: refs/pull/7/head}", "refs/pull/7/head@sha1:" + old},
		"commit": {"ref: {name: refs/heads/main, commit: '" + old + "'}", "sha1:" + old},
		"both":   {"ref: {branch: main, commit: '" + tagged + "'}", "main@sha1:" + tagged},
	}
	objects := w.gitRepository("off-branch", "ref: {branch: behind, commit: '"+head+"'}") +
		w.gitRepository("absent", "ref: {branch: absent}")
	for name, c := range revisions {
		objects += w.gitRepository(name, c[0])
	}
	w.declare(objects + w.gitRepository("polling", "interval: 1s"))
	w.launchFlux()
	for name, c := range revisions {
		w.stores("gitrepository/"+name, c[1])
	}
	w.awaitCondition("gitrepository/off-branch", "Ready", "False GitOperationFailed", "is not on branch behind")
	w.awaitCondition("gitrepository/absent", "FetchFailed", "True GitOperationFailed", "branch absent")
	w.stores("gitrepository/polling", "main@sha1:"+w.commit(files{"a.yaml": "a: 4"}))
}

func TestASourceThatIsRelabelledIntoTheSelectionIsFetched(t *testing.T) {
	w := newFluxWorld(t)
	commit := w.startWith(files{"a.yaml": "a: 1"}, strings.Replace(w.gitRepository("other"), "world: $NS", "world: none", 1))
	w.stores("gitrepository/repo", "main@sha1:"+commit)
	w.kubectl("label", "--overwrite", "gitrepository/other", "world=$NS")
	w.stores("gitrepository/other", "main@sha1:"+commit)
}

func TestAFirstFetchThatOutlastsItsTimeoutGetsLonger(t *testing.T) {
	w := newFluxWorld(t)
	w.server.Set(testbed.Latency(300 * time.Millisecond))
	commit := w.startWith(files{"a.yaml": "a: 1"}, w.gitRepository("slow", "timeout: 500ms"))
	w.stores("gitrepository/slow", "main@sha1:"+commit)
	contains(t, w.d.Log(), "500ms")
}

func TestAPinNeedsTheSignatureThatTheSpecNowAsksFor(t *testing.T) {
	w := newFluxWorld(t)
	public, err := testbed.NewKey(filepath.Join(w.dir, "signer"))
	check(t, err)
	w.newSecret("signers", map[string]string{"release.sshpub": public})
	earlier := w.startWith(files{"app/a.yaml": configMap("a", "1")}, kustomization("app"))
	w.ready("app", earlier)
	w.ready("app", w.publish(files{"app/a.yaml": configMap("a", "2")}))
	w.declare(w.gitRepository("repo", "verify: {secretRef: {name: signers}}"))
	w.awaitCondition("gitrepository/repo", "Ready", "False VerificationError")
	w.d.weir("pin", earlier, "--app", "app")
	w.d.weir("sync", "--app", "app").exits(1).says(earlier[:7], "is not signed")
	equal(t, "the value", w.value("a"), "2")
}

func TestAnArtifactHasTheFilesThatFluxWouldServe(t *testing.T) {
	w := newFluxWorld(t)
	library := newRepo(t)
	commitTo(t, library, files{"lib/l.yaml": configMap("l", "1"), "other.txt": "x"})
	server := serveOverHTTP(t, library)

	check(t, files{"app/a.yaml": configMap("a", "1")}.Write(w.repo.Work))
	check(t, os.Symlink("a.yaml", filepath.Join(w.repo.Work, "app/link.yaml")))
	w.git("submodule", "add", server.URL, "vendor")
	commit := w.startWith(files{"logo.png": "x", ".sops.yaml": "x", ".github/ci.yml": "x", "docs/d.md": "x"},
		sourceAt("GitRepository", "library", server.URL, "ref: {branch: main}")+kustomization("app")+
			w.gitRepository("ignoring", `ignore: "/*\n!/app\n!logo.png"`)+w.gitRepository("recursing", "recurseSubmodules: true")+
			w.gitRepository("sparse", "sparseCheckout: [docs]")+
			w.gitRepository("including", "include: [{repository: {name: library}, fromPath: lib, toPath: app/shared}]")+
			w.gitRepository("circle", "include: [{repository: {name: circle}}]"))
	for name, want := range map[string]string{
		"repo": "app/a.yaml docs/d.md", "ignoring": "app/a.yaml logo.png", "sparse": "docs/d.md",
		"recursing": "app/a.yaml docs/d.md vendor/lib/l.yaml vendor/other.txt",
		"including": "app/a.yaml app/shared/l.yaml docs/d.md",
	} {
		w.stores("gitrepository/"+name, "main@sha1:"+commit)
		equal(t, "the files of "+name, w.served("gitrepository/"+name), want)
	}
	w.awaitCondition("gitrepository/circle", "Ready", "False", "made from itself")
	w.awaitCondition("gitrepository/repo", "Ready", "it leaves out the symlinks app/link.yaml")
	w.ready("app", commit)
	w.d.weir("status").says("app/link.yaml", "is a symlink")

	url := w.get("gitrepository/repo").Text("status", "artifact", "url")
	dir := url[:strings.LastIndex(url, "/")+1]
	for _, guess := range []string{dir, dir + commit + ".tar.gz"} {
		code, _ := exchange(t, newRequest(t, http.MethodGet, guess, ""))
		equal(t, "the answer to "+guess, code, http.StatusNotFound)
	}

	// One pattern switches Flux's default ones off, and the settings of tools still break no build.
	commitTo(t, library, files{"lib/m.yaml": configMap("m", "1")})
	w.declare(kustomization("app", "path: .", "sourceRef: {kind: GitRepository, name: including}"))
	commit = w.publish(files{"docs/.sourceignore": "*.md\r\n"})
	w.ready("app", commit)
	w.awaitValue("m", "1")
	w.stores("gitrepository/repo", "main@sha1:"+commit)
	equal(t, "the files", w.served("gitrepository/repo"), ".github/ci.yml .sops.yaml app/a.yaml docs/.sourceignore logo.png")
}

func TestAGitRepositoryLogsInWithItsOwnSecret(t *testing.T) {
	w := newFluxWorld(t)
	commit := w.commit(files{"a.yaml": "a: 1"})
	key, private := newRSAKey(t)
	github := serve(t, func(out http.ResponseWriter, r *http.Request) {
		_, err := jwt.Parse(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
			func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithIssuer("12"), jwt.WithExpirationRequired())
		switch request := r.Method + " " + r.URL.Path; {
		case err == nil && request == "GET /users/someone/installation":
			_, _ = io.WriteString(out, `{"id": 34}`)
		case err == nil && request == "POST /app/installations/34/access_tokens":
			_, _ = fmt.Fprintf(out, `{"token": "hunter2", "expires_at": %q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
		default:
			http.NotFound(out, r)
		}
	})
	w.server.Set(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") == "Bearer hunter2-bearer" {
			next.ServeHTTP(out, r)
			return
		}
		testbed.RequirePassword("hunter2")(out, r, next)
	})
	ssh := serveOverSSH(t, w.repo)

	w.newSecret("password", map[string]string{"username": "git", "password": "hunter2\n"})
	w.newSecret("wrong", map[string]string{"username": "git", "password": "hunter2-wrong"})
	w.newSecret("bearer", map[string]string{"bearerToken": "hunter2-bearer"})
	w.newSecret("ssh", map[string]string{"identity": w.read(ssh.KeyFile), "known_hosts": w.read(ssh.KnownHosts)})
	w.newSecret("app", map[string]string{
		"githubAppID": "12", "githubAppInstallationOwner": "someone", "githubAppPrivateKey": private,
		"githubAppBaseURL": github.URL,
	})
	w.declare(w.gitRepository("password", "secretRef: {name: password}") +
		w.gitRepository("bearer", "secretRef: {name: bearer}") +
		w.gitRepository("app", "provider: github", "secretRef: {name: app}") +
		w.gitRepository("wrong", "secretRef: {name: wrong}") +
		sourceAt("GitRepository", "ssh", ssh.URL, "ref: {branch: main}", "secretRef: {name: ssh}") +
		w.gitRepository("anonymous") + w.gitRepository("lacking", "secretRef: {name: absent}"))
	w.launchFlux()
	for _, name := range []string{"password", "bearer", "app", "ssh"} {
		w.stores("gitrepository/"+name, "main@sha1:"+commit)
	}
	for _, name := range []string{"wrong", "anonymous", "lacking"} {
		w.awaitCondition("gitrepository/"+name, "Ready", "False AuthenticationFailed")
	}
	lacks(t, w.d.Log()+w.kubectl("get", "gitrepositories,events", "-o", "yaml")+w.d.weir("status").text(), "hunter2")

	w.newSecret("wrong", map[string]string{"username": "git", "password": "hunter2"})
	w.stores("gitrepository/wrong", "main@sha1:"+commit)
}

func TestOnlyASignedRevisionIsDeployed(t *testing.T) {
	w := newFluxWorld(t)
	keyFile := filepath.Join(w.dir, "signer")
	public, err := testbed.NewKey(keyFile)
	check(t, err)
	w.newSecret("signers", map[string]string{"release.sshpub": public})
	unsigned := w.commit(files{"app/a.yaml": configMap("a", "unsigned")})
	w.git("config", "gpg.format", "ssh")
	w.git("config", "user.signingKey", keyFile)
	w.git("config", "commit.gpgSign", "true")
	signed := w.commit(files{"app/a.yaml": configMap("a", "signed")})
	w.git("tag", "-s", "-m", "A release", "v1.0.0")
	w.git("tag", "-a", "-m", "A release", "v2.0.0")
	w.git("push", "origin", "--tags")

	verify := func(mode string) string { return "verify: {mode: " + mode + ", secretRef: {name: signers}}" }
	w.declare(w.gitRepository("repo", verify("HEAD")) + kustomization("app") + w.gitRepository("no-tag", verify("Tag")) +
		w.gitRepository("tag", verify("TagAndHEAD"), "ref: {tag: v1.0.0}") +
		w.gitRepository("plain-tag", verify("Tag"), "ref: {semver: 2.x}"))
	w.launchFlux()
	w.ready("app", signed)
	w.awaitCondition("gitrepository/tag", "SourceVerified", "True", "tag 'v1.0.0'", "commit '"+signed)
	w.awaitCondition("gitrepository/plain-tag", "SourceVerified", "False VerificationError", "tag v2.0.0 is not signed")
	w.awaitCondition("gitrepository/no-tag", "Ready", "False VerificationError")

	w.git("config", "commit.gpgSign", "false")
	w.publish(files{"app/a.yaml": configMap("a", "forged")})
	w.awaitCondition("gitrepository/repo", "Ready", "False VerificationError", "is not signed")
	w.d.weir("pin", unsigned, "--app", "app")
	w.d.weir("sync").exits(1).says("is not signed")
	equal(t, "the value", w.value("a"), "signed")
	w.d.weir("resume").exits(0)

	// After a restart it still has the last revision that was signed, and repairs with that.
	w.d.Stop(syscall.SIGTERM)
	w.kubectl("delete", "configmap", "a")
	w.launchFlux()
	w.awaitValue("a", "signed")
}

func TestAnOCIRepositoryIsPulledAndVerified(t *testing.T) {
	w := newFluxWorld(t)
	registry := startDistribution(t, "hunter2")
	url, login := "oci://"+registry.Host+"/apps/shop", testbed.RegistryUser+":hunter2"
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Host, base64.StdEncoding.EncodeToString([]byte(login)))
	check(t, files{".docker/config.json": config}.Write(w.dir))
	push := func(tag string) (digest string) {
		check(t, files{"a.yaml": configMap("a", tag), "logo.png": "x"}.Write(filepath.Join(w.dir, "content")))
		pushed := w.flux("push", "artifact", url+":"+tag, "--path", filepath.Join(w.dir, "content"),
			"--source", "https://example.com/shop", "--revision", "main@sha1:"+strings.Repeat("a", 40),
			"--ignore-paths", "none", "--creds", login, "-o", "json").exits(0)
		return decode[struct{ Digest string }](pushed).Digest
	}
	sign := func(key, digest string, args ...string) {
		w.tool("cosign", append([]string{
			"sign", "--yes", "--key", filepath.Join(w.dir, key+".key"), "--use-signing-config=false", "--tlog-upload=false",
			registry.Host + "/apps/shop@" + digest,
		}, args...)...).exits(0)
	}
	for _, key := range []string{"trusted", "other"} {
		w.tool("cosign", "generate-key-pair", "--output-key-prefix", filepath.Join(w.dir, key)).exits(0)
	}
	first, candidate, floating := push("1.0.0"), push("1.1.0-rc.1"), push("1.2")
	sign("trusted", first, "--new-bundle-format=false")

	w.newSecret("pull", map[string]string{".dockerconfigjson": config})
	w.newSecret("keys", map[string]string{"release.pub": w.read(filepath.Join(w.dir, "trusted.pub"))})
	w.byHand(manifest("v1", "ServiceAccount", "puller", "imagePullSecrets: [{name: pull}]"), "apply")
	oci := func(name string, spec ...string) string {
		return sourceAt("OCIRepository", name, url, withDefaults(spec, "insecure: true", "secretRef: {name: pull}")...)
	}
	w.declare(oci("shop", "ref: {semver: 1.x}", "verify: {provider: cosign, secretRef: {name: keys}}") +
		oci("filtered", "ref: {semver: '>=1.0.0-0', semverFilter: rc}", "secretRef:", "serviceAccountName: puller") +
		oci("copied", "ref: {digest: '"+floating+"'}", "layerSelector: {operation: copy}") +
		oci("anonymous", "secretRef:", "ref: {tag: 1.0.0}") +
		kustomization("app", "path: ./", "sourceRef: {kind: OCIRepository, name: shop}"))
	w.launchFlux()
	app := w.ready("app", "1.0.0@"+first)
	equal(t, "the origin", app.Text("status", "lastAppliedOriginRevision"), "main@sha1:"+strings.Repeat("a", 40))
	w.stores("ocirepository/filtered", "1.1.0-rc.1@"+candidate)
	equal(t, "the extracted files", w.served("ocirepository/filtered"), "a.yaml")
	w.stores("ocirepository/copied", floating)
	equal(t, "the copied layer", w.served("ocirepository/copied"), "a.yaml logo.png")
	w.awaitCondition("ocirepository/anonymous", "Ready", "False AuthenticationFailed")

	next := push("1.3.0")
	w.d.weir("sync").exits(1).says("revision 1.3.0@" + next + " is not signed")
	sign("other", next)
	w.d.weir("sync").exits(1).says("has no good signature by any of the keys")
	equal(t, "the value", w.value("a"), "1.0.0")
	sign("trusted", next)
	w.flux("reconcile", "source", "oci", "shop").exits(0)
	w.awaitValue("a", "1.3.0")
	lacks(t, w.d.Log(), "hunter2")
}

func TestAnArtifactGeneratorSplitsARepo(t *testing.T) {
	w := newFluxWorld(t)
	generator := func(artifacts string, more ...string) string {
		return fluxObject("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
			append(more, "sources: [{alias: repo, kind: GitRepository, name: repo}]", "artifacts: "+artifacts)...)
	}
	from := func(name string) string {
		return kustomization(name, "path: .", "sourceRef: {kind: ExternalArtifact, name: app-"+name+"}")
	}
	commit := w.startWith(
		files{"apps/a/x.yaml": configMap("a", "1") + configMap("moving", "1"), "apps/b/x.yaml": configMap("b", "1")},
		generator(`[{name: "app-{app}", originRevision: "@repo", copy: [{from: "@repo/apps/{app}/**", to: "@artifact/"}]}]`,
			`pathPattern: "@repo/apps/{app}"`)+from("a")+from("b"))
	equal(t, "the origin", w.ready("a", "latest@sha256:").Text("status", "lastAppliedOriginRevision"), "main@sha1:"+commit)
	w.awaitCondition("artifactgenerator/split", "Ready", "True", "generated 2 artifact(s)")
	equal(t, "the files", w.served("externalartifact/app-b"), "x.yaml")
	// Flux's source-watcher could not take the status back from any other kind of write.
	equal(t, "the writes",
		w.kubectl("get", "externalartifact/app-b", "-o", "jsonpath={.metadata.managedFields[*].operation}"), "Apply Apply")
	equal(t, "the label", w.get("externalartifact/app-b").Text("metadata", "labels", "app"), "b")
	w.flux("tree", "artifact", "generator", "split").exits(0).says("app-a", "app-b")

	uid := w.uid("configmap/moving")
	w.commit(files{"apps/a/x.yaml": configMap("a", "2"), "apps/b/y.yaml": configMap("moving", "2")})
	w.d.weir("sync", "--wait").exits(0)
	equal(t, "the values", w.value("a")+w.value("moving"), "22")
	equal(t, "the UID", w.uid("configmap/moving"), uid)

	// After a restart, one that is suspended has the artifacts that come out as they were.
	w.awaitCondition("externalartifact/app-b", "Ready", "True")
	eventually(t, "the status has the newest", func() bool { return w.served("externalartifact/app-b") == "x.yaml y.yaml" })
	w.d.Stop(syscall.SIGTERM)
	w.kubectl("annotate", "artifactgenerator/split", "source.extensions.fluxcd.io/reconcile=disabled")
	w.kubectl("delete", "configmap", "b")
	w.commit(files{"apps/a/x.yaml": configMap("a", "3")})
	w.launchFlux()
	w.awaitValue("b", "1")
	w.awaitCondition("externalartifact/app-a", "Ready", "False ArtifactFailed", "is suspended")
	equal(t, "the value", w.value("a"), "2")
	w.kubectl("annotate", "artifactgenerator/split", "source.extensions.fluxcd.io/reconcile-")
	w.awaitValue("a", "3")

	w.kubectl("delete", "externalartifact", "app-a")
	w.awaitCondition("externalartifact/app-a", "Ready", "True")
	w.publish(files{"apps/a/x.yaml": deleted})
	w.awaitGone("externalartifact/app-a")
	w.fails("a", "ArtifactFailed")
	w.exist("configmap/a")

	w.declare(generator(`[{name: app-b, copy: [{from: "@repo/absent/**", to: "@artifact/"}]}]`))
	w.awaitCondition("artifactgenerator/split", "Ready", "False BuildFailed", "copy[0] from @repo/absent/**: no file matches")
	w.exist("externalartifact/app-b")
	w.kubectl("delete", "artifactgenerator", "split")
	w.awaitGone("externalartifact/app-b")
	w.exist("configmap/b")
}

func TestTheArtifactOfAnotherControllerIsDownloaded(t *testing.T) {
	// One weir stands in for the source-controller that the other keeps.
	maker := newFluxWorld(t)
	user := inFluxWorld(newSerialWorld(t))
	first := maker.startWith(files{"app/a.yaml": configMap("a", "1")}, "")
	user.declare(kustomization("app", "sourceRef: {kind: GitRepository, name: repo, namespace: "+maker.ns+"}"))
	user.launchFlux("--keep-source-controller")
	user.ready("app", first)

	second := maker.commit(files{"app/a.yaml": configMap("a", "2")})
	user.d.weir("sync", "--app", "app").exits(0).says(second[:7])
	equal(t, "the value", user.value("a"), "2")

	maker.d.Stop(syscall.SIGTERM)
	forged := serve(t, func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, "other") })
	maker.kubectl("patch", "gitrepository", "repo", "--subresource=status", "--type=merge", "-p",
		`{"status": {"artifact": {"revision": "main@sha1:`+first+`", "url": "`+forged.URL+`"}}}`)
	user.fails("app", "ArtifactFailed", "does not have the digest that the status gives")
	equal(t, "the value", user.value("a"), "2")
}

func TestWhatWeirDoesNotImplementSaysSo(t *testing.T) {
	w := newFluxWorld(t)
	oci := func(name, verify string) string {
		return sourceAt("OCIRepository", name, "oci://127.0.0.1:1/a", "verify: "+verify)
	}
	w.startWith(files{"app/a.yaml": configMap("a", "1")},
		fluxObject("source.toolkit.fluxcd.io/v1", "Bucket", "bucket", "bucketName: b", "endpoint: 127.0.0.1:1", "interval: 1h")+
			oci("notation", "{provider: notation, secretRef: {name: x}}")+
			w.gitRepository("azure", "provider: azure")+kustomization("from-bucket", "sourceRef: {kind: Bucket, name: bucket}")+
			kustomization("app", "kubeConfig: {configMapRef: {name: cloud}}"))
	for id, text := range map[string]string{
		"bucket/bucket": "Bucket", "ocirepository/notation": "spec.verify.provider: notation",
		"gitrepository/azure": "spec.provider: azure", "kustomization/app": "spec.kubeConfig.configMapRef",
	} {
		w.awaitCondition(id, "Ready", "False NotImplemented: ", "weir does not implement "+text)
	}
	w.fails("from-bucket", "ArtifactFailed", "Bucket/$NS/bucket has no artifact", "NotImplemented")
	w.absent("configmap/a")
	w.d.weir("doctor").exits(1).says("weir does not implement Bucket")

	w.weir("run", "--flux-v2", "--git-url", w.url).exits(1).says("--git-url cannot be used with --flux-v2")
	w.weir("run", "--git-url", w.url, "--no-remote-bases").exits(1).says("--no-remote-bases needs --flux-v2")
}
