package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// follows checks that a daemon applies and prunes what is pushed, with nobody telling it to.
func (w *world) follows(args ...string) *running {
	w.t.Helper()
	w.commit(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1")})
	d := w.start(append(args, "--git-poll-interval", "300ms")...)
	d.awaitApplied(w.commit(files{"a.yaml": configMap("a", "2"), "b.yaml": deleted}))
	equal(w.t, "value", w.value("a"), "2")
	w.awaitGone("configmap/b") // A slow apply puts the pruning off until the next pass.
	return d
}

func TestDaemonFollowsPushesOverHTTPWithARotatingToken(t *testing.T) {
	w := newWorld(t)
	server := w.overHTTP()
	server.Set(testbed.RequirePassword("first-token"))
	d := w.follows("--git-token-file", w.file("token", "first-token\n"))

	server.Set(testbed.RequirePassword("second-token"))
	commit := w.commit(files{"a.yaml": configMap("a", "3")})
	d.awaitProblem("Authentication failed")
	w.file("token", "second-token")
	d.awaitApplied(commit)
	lacks(t, d.Log(), "first-token", "second-token")
	equal(t, "exit status on SIGTERM", d.Stop(syscall.SIGTERM), 0)
	equal(t, "holder of the Lease after a clean stop", w.get("lease/weir.default.lease").Text("spec", "holderIdentity"), "")
}

func TestDaemonFollowsPushesOverSSH(t *testing.T) {
	w := newWorld(t)
	server := w.overSSH()
	mounted := w.file("key as mounted", strings.TrimSpace(contentOf(t, server.KeyFile)))
	check(t, os.Chmod(mounted, 0o644))
	w.follows("--git-key-file", mounted, "--git-known-hosts", server.KnownHosts)
}

func TestSSHChecksHostAndKey(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": stay})
	server := w.overSSH()
	otherKey := filepath.Join(w.dir, "other")
	public, err := testbed.NewKey(otherKey)
	check(t, err)
	render := func(key, hosts string) ran {
		return w.weir("render", "--git-url", w.url, "--git-key-file", key, "--git-known-hosts", hosts)
	}
	render(server.KeyFile, w.file("none", "")).exits(1).says("Host key verification failed", "--git-known-hosts")
	render(server.KeyFile, w.file("wrong", server.Host+" "+public)).exits(1).says("Host key verification failed")
	render(otherKey, server.KnownHosts).exits(1).says("Permission denied", "--git-key-file")

	w.env = []string{
		fmt.Sprintf("GIT_SSH_COMMAND=ssh -F /dev/null -i %s -o UserKnownHostsFile=%s", server.KeyFile, server.KnownHosts),
	}
	w.weir("render", "--git-url", w.url).exits(0).says("1 object")
}

func TestForcePushSyncsTheNewHead(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	rewrite := func(value string) string {
		w.git("update-ref", "-d", "HEAD")
		commit := w.commit(files{"a.yaml": configMap("a", value)})
		w.git("--git-dir", w.repo.Bare, "gc", "--prune=now")
		return commit
	}
	commit := rewrite("2")
	equal(t, "revision", d.sync().Revision.Commit, commit)

	d.Stop(syscall.SIGTERM)
	commit = rewrite("3")
	w.launch("").awaitApplied(commit)
	equal(t, "value", w.value("a"), "3")
}

func TestGitOutageKeepsRepairingAndRecovers(t *testing.T) {
	for _, outage := range []string{"branch deleted", "server down", "server hangs"} {
		t.Run(outage, func(t *testing.T) {
			w := newWorld(t)
			server := w.overHTTP()
			w.commit(files{"a.yaml": configMap("a", "1")})
			d := w.start("--git-branch", "main", "--cache-dir", w.dir, "--git-timeout", "5s")
			cause := "couldn't find remote ref"
			switch outage {
			case "branch deleted":
				w.git("--git-dir", w.repo.Bare, "update-ref", "-d", "refs/heads/main")
			case "server down":
				server.Set(testbed.Answer(http.StatusBadGateway))
				cause = "502"
			default:
				server.Set(testbed.Hang)
				cause = "--git-timeout"
			}
			d.weir("sync").exits(1).says("cannot fetch branch main", cause)
			equal(t, "/healthz", d.Probe("/healthz"), http.StatusOK)
			w.edit("a", "by hand")
			w.awaitValue("a", "1")

			d = d.restart(syscall.SIGTERM).awaitPass()
			w.edit("a", "after a restart")
			w.awaitValue("a", "1")

			commit := w.commit(files{"a.yaml": configMap("a", "2")})
			server.Set(nil)
			d.awaitApplied(commit)
			equal(t, "problems", fmt.Sprint(d.status().Problems), "[]")
		})
	}
}

func TestSyncThatRunsOutOfTimeNamesTheStep(t *testing.T) {
	w := newWorld(t)
	server := w.overHTTP()
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	server.Set(testbed.Hang)
	d.weir("sync", "--timeout", "1s").exits(1).says("not done after 1s: the daemon has been fetching since")
	contains(t, d.weir("status").exits(0).stdout, "Running   fetching since")
	w.edit("a", "while the fetch hangs")
	w.awaitValue("a", "1")
	equal(t, "exit status on SIGTERM", d.Stop(syscall.SIGTERM), 0)
}

func TestPasswordInTheURLIsMasked(t *testing.T) {
	w := newWorld(t)
	const password = "p@ss/w0rd:+ x"
	server := w.overHTTP()
	server.Set(testbed.RequirePassword(password))
	address, err := url.Parse(server.URL)
	check(t, err)
	address.User = url.UserPassword("ops", password)
	w.url = address.String()
	w.commit(files{"a.yaml": stay})
	d := w.start("--cache-dir", filepath.Join(w.dir, "cache"))
	w.exist("configmap/stay")

	server.Set(testbed.RequirePassword("another"))
	all := d.weir("sync").exits(1).text() + d.weir("status").text() + d.weir("doctor").exits(1).text() +
		d.weir("history", "-o", "json").text() +
		w.weir("render", "--git-url", w.url).exits(1).text() + d.Log() + d.metrics() + w.kubectl("get", "events", "-o", "yaml") +
		w.run(exec.Command("grep", "-r", "w0rd", filepath.Join(w.dir, "cache"))).stdout
	contains(t, all, "http://***@127.0.0.1")
	lacks(t, all, "w0rd")
}

// wrapGit puts a script before git, which runs for a fetch while the file that it returns exists.
func (w *world) wrapGit(script string) (trigger string) {
	git, err := exec.LookPath("git")
	check(w.t, err)
	trigger = w.file("trigger", "")
	wrapper := w.file("bin/git",
		fmt.Sprintf("#!/bin/sh\nif [ \"$2\" = fetch ] && [ -e %q ]; then\n%s\nfi\nexec %q \"$@\"\n", trigger, script, git))
	check(w.t, os.Chmod(wrapper, 0o700))
	w.env = append(w.env, "PATH="+filepath.Dir(wrapper)+":"+os.Getenv("PATH"))
	return trigger
}

func TestKilledGitNamesTheSignalAndIsRetried(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": stay})
	trigger := w.wrapGit("kill -9 $$")
	d := w.launch("")
	d.await("it leads", func(s status.Source) bool { return s.Leading })
	d.weir("sync").exits(1).says("SIGKILL", "memory")
	check(t, os.Remove(trigger))
	d.awaitApplied(commit)
}

func TestDeadlineEndsAHungGitAndItsChildren(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": stay})
	pidFile := filepath.Join(w.dir, "pid")
	w.wrapGit(fmt.Sprintf("trap '' TERM; sleep 600 & echo $! > %q; wait", pidFile))
	w.weir("render", "--git-url", w.url, "--git-timeout", "3s").exits(1).says("git fetch", "3s", "--git-timeout")
	awaitEnd(t, pidFile)
}

func TestDamagedMirrorIsFetchedAfresh(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "0")})
	d := w.start("--cache-dir", filepath.Join(w.dir, "cache"))
	for i, damage := range []string{
		`for ref in refs/weir/*; do touch "$ref.lock"; done`,
		`chmod -R u+w objects && find objects -type f -exec truncate -s 5 {} +`,
		`rm -r objects`, `echo junk > HEAD`, `rm -r "$PWD"`,
	} {
		mirrors, err := filepath.Glob(filepath.Join(w.dir, "cache", "git", "*"))
		check(t, err)
		w.run(exec.Command("sh", "-c", `cd "$0" && `+damage, mirrors[0])).exits(0)
		d.push(files{"a.yaml": configMap("a", damage), fmt.Sprint(i, ".txt"): "x"})
		equal(t, "value", w.value("a"), damage)
	}
}

func TestSubmodulesAndRemoteBasesAreFetchedWithTheSameToken(t *testing.T) {
	w := newWorld(t)
	server := w.overHTTP()
	server.Set(testbed.RequirePassword("the-token"))
	shared := newRepo(t)
	check(t, os.Symlink(shared.Bare, filepath.Join(w.dir, "common.git")))
	publish := func(value string) string {
		return commitTo(t, shared, files{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", value)})
	}
	w.git("update-index", "--add", "--cacheinfo", "160000,"+publish("1")+",vendor")
	check(t, os.Mkdir(filepath.Join(w.repo.Work, "vendor"), 0o700))
	w.commit(files{
		".gitmodules": "[submodule \"vendor\"]\n\tpath = vendor\n\turl = ../common.git\n",
		"remote/kustomization.yaml": "namePrefix: remote-\nresources:\n- " +
			strings.Replace(w.url, "repo.git", "common.git", 1) + "//base?ref=main",
	})
	d := w.start("--git-token-file", w.file("token", "the-token"))
	equal(t, "values", w.value("a")+w.value("remote-a"), "11")
	publish("2")
	d.sync()
	equal(t, "values once the branch has moved", w.value("a")+w.value("remote-a"), "12")

	check(t, os.Remove(filepath.Join(w.dir, "common.git")))
	d.weir("sync").exits(1).says("remote/kustomization.yaml", "common.git")
	w.exist("configmap/remote-a")
}
