package e2e

import (
	"syscall"
	"testing"
)

// commitOnBranch pushes a commit to a new branch that starts at a revision, and goes back to main.
func (w *world) commitOnBranch(branch, from string, changes files) string {
	w.t.Helper()
	w.git("checkout", "-q", "-b", branch, from)
	defer w.git("checkout", "-q", "main")
	return w.commit(changes)
}

func TestPinRefusesACommitThatWasNeverMerged(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	unmerged := w.commitOnBranch("feature", "main", files{"a.yaml": configMap("a", "unreviewed")})
	w.git("push", "-q", "origin", unmerged+":refs/tags/v9.0.0")
	d := w.start()
	for _, revision := range []string{"feature", "v9.0.0", unmerged, unmerged[:7]} {
		d.weir("pin", revision).exits(1).says(unmerged[:7], "is not in the history of")
	}
	equal(t, "pin", d.status().Pin.Commit, "")

	// With --name, the command writes the controls itself and has no repo to ask.
	w.weir("pin", unmerged, "--name", "default").exits(0).says("only if")
	d.awaitProblem("is not in the history of")
	d = d.restart(syscall.SIGTERM)
	d.awaitProblem("is not in the history of")
	equal(t, "value", w.value("a"), "1")

	w.git("merge", "-q", "feature")
	w.commit(files{"a.yaml": configMap("a", "later")})
	d.sync()
	equal(t, "value once it is merged", w.value("a"), "unreviewed")
}

func TestPinTakesWhatAForcePushHasDropped(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	skipped := w.commit(files{"a.yaml": configMap("a", "2")})
	dropped := w.commit(files{"a.yaml": configMap("a", "3")})
	d := w.start()
	w.git("reset", "-q", "--hard", first)
	d.push(files{"a.yaml": configMap("a", "rewritten")})

	d.weir("pin", skipped).exits(0)
	w.awaitValue("a", "2")
	d.Stop(syscall.SIGTERM)
	lacks(t, w.weir("pin", dropped, "--name", "default").exits(0).text(), "only if")
	d.restart(syscall.SIGTERM)
	w.awaitValue("a", "3")
}

func TestPinTakesAnyTagOfTheFollowedRange(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1.0.0")})
	patch := w.commitOnBranch("release-1.0", first, files{"a.yaml": configMap("a", "1.0.1")})
	minor := w.commit(files{"a.yaml": configMap("a", "1.1.0")})
	major := w.commit(files{"a.yaml": configMap("a", "2.0.0")})
	w.git("push", "-q", "origin", patch+":refs/tags/v1.0.1", minor+":refs/tags/v1.1.0", major+":refs/tags/v2.0.0")
	d := w.start("--git-semver", "1.x")
	d.weir("pin", "v2.0.0").exits(1).says("is not in the history of")
	d.weir("pin", "main").exits(1).says("is not in the history of")
	d.weir("pin", "v1.0.1").exits(0)
	w.awaitValue("a", "1.0.1")
}
