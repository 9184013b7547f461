package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// useTools puts kubectl on the daemon's path.
func (w *world) useTools() {
	w.env = append(w.env, "PATH="+cluster.Tools+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestTheArgumentsOfAFluxDeploymentWorkUnchanged(t *testing.T) {
	w := newWorld(t)
	server := w.overSSH()
	w.useTools()
	w.env = append(w.env, "GIT_SSH_COMMAND=ssh -F /dev/null -o UserKnownHostsFile="+server.KnownHosts)
	key, err := os.ReadFile(server.KeyFile)
	check(t, err)
	w.kubectl("create", "secret", "generic", "flux-git-deploy", "--from-literal=identity="+string(key))
	commit := w.commit(files{
		".flux.yaml":              "version: 1\npatchUpdated:\n  generators: [{command: kubectl kustomize .}]\n  patchFile: flux-patch.yaml\n",
		"kustomization.yaml":      "namePrefix: prod-\nresources:\n- " + w.url + "//base?ref=master\n",
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", "1"),
	})
	w.git("push", "-q", "origin", "main:master")
	address, err := testbed.FreeAddress()
	check(t, err)
	metrics, err := testbed.FreeAddress()
	check(t, err)

	command := exec.Command("fluxd", "--listen="+address, "--memcached-service=", "--ssh-keygen-dir="+t.TempDir(), "--git-url="+w.url, "--git-branch=master", "--git-label=flux",
		"--registry-exclude-image=*", "--manifest-generation=true", "--listen-metrics="+metrics, "--git-readonly", "--git-timeout=300s", "--sync-timeout=30m")
	command.Env = append(os.Environ(), w.environment()...)
	process, err := testbed.Start(command, filepath.Join(w.dir, "fluxd.log"))
	check(t, err)
	defer process.Stop(syscall.SIGTERM)
	check(t, process.Await(t.Context(), func() bool {
		return w.find("secret/flux-git-deploy").Text("metadata", "annotations", "flux.weave.works/sync-hwm") == commit
	}))
	equal(t, "value", w.value("prod-a"), "1")
	api, apart := &testbed.Daemon{URL: "http://" + address}, &testbed.Daemon{URL: "http://" + metrics}
	equal(t, "answers", fmt.Sprint(api.Probe("/api/flux/v6/identity.pub"), api.Probe("/metrics"), apart.Probe("/metrics")), "200 404 200")
	equal(t, "notices", strings.Count(process.Log(), "ignoring --memcached-service"), 1)
	contains(t, process.Log(), `identity.pub="ssh-ed25519 `)
	equal(t, "tags", w.server("tag"), "")
}

func TestADeployKeyIsMadeStoredAndRotated(t *testing.T) {
	w := newWorld(t)
	server := w.overSSH()
	w.env = []string{"GIT_SSH_COMMAND=ssh -F /dev/null -o UserKnownHostsFile=" + server.KnownHosts}
	w.kubectl("create", "secret", "generic", "key", "--from-literal=other=stays")
	w.commit(files{"a.yaml": configMap("a", "1")})
	stored := func(name string) string {
		data, err := base64.StdEncoding.DecodeString(w.get("secret/key").Text("data", name))
		check(t, err)
		return string(data)
	}
	authorize := func(public string) { check(t, os.WriteFile(server.KeyFile+".pub", []byte(public), 0o600)) }

	w.weir("identity").exits(1).says("no daemon answers", "--url", "weir install --apply again", "identity.pub in the Secret")
	d := w.launch("", "--k8s-secret-name=key", "--ssh-keygen-type=ed25519")
	d.awaitProblem("Permission denied")
	first := d.weir("identity").exits(0).says("ssh-ed25519 ").stdout
	equal(t, "public key", stored("identity.pub"), first)
	equal(t, "other data", stored("other"), "stays")
	d.says("GET /v6/identity.pub", "", http.StatusOK, `"md5":{"hash":"`, `"randomart":"+--[ED25519`)
	authorize(first)
	d.sync()

	d = d.restart(syscall.SIGKILL).awaitPass()
	equal(t, "key after a restart", d.weir("identity").stdout, first)

	second := d.weir("identity", "--regenerate").exits(0).stdout
	equal(t, "public key", stored("identity.pub"), second)
	d.weir("sync").exits(1).says("Permission denied")
	authorize(second)
	d.push(files{"a.yaml": configMap("a", "2")})
	lacks(t, d.Log(), "PRIVATE KEY")
}

func (w *world) keyring() *testbed.Keyring {
	ring, err := testbed.NewKeyring()
	check(w.t, err)
	w.t.Cleanup(ring.Close)
	return ring
}

// gpgKey is in a keyring of its own, and in a file.
func (w *world) gpgKey(email string) (ring *testbed.Keyring, fingerprint, file string) {
	ring = w.keyring()
	fingerprint, private, err := ring.Generate(email)
	check(w.t, err)
	return ring, fingerprint, w.file(email+"/key.asc", private)
}

// signWithGPG has the clone sign its commits from now on.
func (w *world) signWithGPG(ring *testbed.Keyring, fingerprint string) {
	program := w.file("gpg-"+fingerprint, fmt.Sprintf("#!/bin/sh\nexec gpg --homedir %q \"$@\"\n", ring.Home))
	check(w.t, os.Chmod(program, 0o700))
	w.git("config", "gpg.program", program)
	w.git("config", "user.signingKey", fingerprint)
	w.git("config", "commit.gpgSign", "true")
}

func TestOnlyCommitsSignedWithGPGAreSynced(t *testing.T) {
	w := newWorld(t)
	ring, fingerprint, file := w.gpgKey("ops@example.com")
	w.signWithGPG(ring, fingerprint)
	good := w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "")})
	w.env = []string{w.keyring().Env()}
	d := w.asFlux("--git-verify-signatures", "--git-gpg-key-import", filepath.Dir(file), "--git-signing-key", fingerprint)
	w.awaitTag("flux-sync", good)

	d.weir("lock", "-w", "deployment/web").exits(0)
	check(t, w.repo.Pull())
	equal(t, "weir's commit", w.git("log", "-1", "--format=%G? %s"), w.expand("G Locked: "+web))
	good = w.commit(files{"b.yaml": configMap("b", "1")})

	strangers, stranger, _ := w.gpgKey("stranger@example.com")
	w.signWithGPG(strangers, stranger)
	bad := w.commit(files{"b.yaml": configMap("b", "2")})
	w.signWithGPG(ring, fingerprint)
	w.commit(files{"b.yaml": configMap("b", "3")})

	job := d.job("sync", "{}")
	contains(t, job.Err, "branch HEAD in the git repo is not verified", "last verified commit was")
	equal(t, "revision", job.Result.Revision, good)
	equal(t, "value", w.value("b"), "1")
	d.weir("status").says(bad[:7] + " is signed by a key that weir does not have")
	d.weir("unlock", "-w", "deployment/web").exits(1).says(bad[:7])
	d.weir("pin", bad).exits(1).says(bad[:7])
	w.awaitTag("flux-sync", good)
	w.git("fetch", "-q", "--tags", "--force")
	w.git("verify-tag", "flux-sync")
	contains(t, d.Log(), `err="found invalid GPG signature for commit"`, "revision="+bad)

	d = d.restart(syscall.SIGTERM).awaitPass()
	d.trySync()
	equal(t, "value after a restart", w.value("b"), "1")
}

func TestASignedMergeVouchesOnlyInFirstParentMode(t *testing.T) {
	w := newWorld(t)
	key := filepath.Join(w.dir, "signer")
	public, err := testbed.NewKey(key)
	check(t, err)
	w.env = []string{w.keyring().Env()}
	unsigned := w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "")})
	flags := []string{"--git-allowed-signers", w.file("signers", "* "+public), "--git-signing-key", key}
	d := w.launch("", append(flags, "--git-verify-signatures-mode=all")...)
	d.awaitProblem(unsigned[:7] + " is not signed, so nothing is synced")
	w.absent("configmap/a")
	d.Stop(syscall.SIGTERM)

	w.git("config", "gpg.format", "ssh")
	w.git("config", "user.signingKey", key)
	w.git("switch", "-q", "-c", "side")
	check(t, files{"b.yaml": configMap("b", "1")}.Write(w.repo.Work))
	w.git("add", ".")
	w.git("commit", "-q", "-m", "Unsigned")
	w.git("switch", "-q", "main")
	w.git("merge", "-q", "-S", "--no-ff", "side")
	w.git("push", "-q", "origin", "main")
	flags = append(flags, "--git-trust-commit", unsigned)

	d = w.start(append(flags, "--git-verify-signatures-mode=all")...)
	w.exist("configmap/a")
	w.absent("configmap/b")
	d.Stop(syscall.SIGTERM)

	d = w.start(append(flags, "--git-verify-signatures-mode=first-parent")...)
	w.awaitValue("b", "1")
	report := decode[status.ImageUpdate](d.weir("lock", "-w", "deployment/web", "-o", "json").exits(0))
	d.awaitApplied(report.Revision.Commit)
	d.Stop(syscall.SIGTERM)

	_, err = testbed.NewKey(key + "-untrusted")
	check(t, err)
	for suffix, says := range map[string]string{"-untrusted": "does not trust its own --git-signing-key", "-missing": "cannot sign with --git-signing-key"} {
		d = w.start(append(flags, "--git-verify-signatures-mode=first-parent", "--git-signing-key", key+suffix)...)
		d.weir("unlock", "-w", "deployment/web").exits(1).says(says)
		d.Stop(syscall.SIGTERM)
	}
	equal(t, "head", w.server("rev-parse", "main"), report.Revision.Commit)
}
