package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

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
	for suffix, says := range map[string]string{
		"-untrusted": "does not trust its own --git-signing-key", "-missing": "cannot sign with --git-signing-key",
	} {
		d = w.start(append(flags, "--git-verify-signatures-mode=first-parent", "--git-signing-key", key+suffix)...)
		d.weir("unlock", "-w", "deployment/web").exits(1).says(says)
		d.Stop(syscall.SIGTERM)
	}
	equal(t, "head", w.onServer("rev-parse", "main"), report.Revision.Commit)
}
