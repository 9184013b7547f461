package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestARollbackGoesToTheLastImageThatWasHealthy(t *testing.T) {
	w := newWorld(t)
	const crashing = "web:1.4-" + testbed.CrashingImage
	w.useRegistry("web:0.8", "web:0.9", "web:1.0", "web:1.2", "web:1.3", crashing)
	w.commit(files{"web.yaml": app("web", "web:0.8")})
	w.commit(files{"web.yaml": app("web", "web:0.9")})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	d.released(files{"web.yaml": app("web", "web:1.0")})

	d.refused(files{"web.yaml": strings.Replace(app("web", "web:1.3"), "spec:\n", "spec:\n  replicas: -1\n", 1)}).
		says("spec.replicas")
	d.push(files{"web.yaml": app("web", crashing)})
	d.released(files{"web.yaml": app("web", "web:1.2")})
	d = d.restart(syscall.SIGTERM).awaitPass()

	d.weir("rollback", "-w", "deployment/web", "--wait").exits(0).says("→ "+w.expand("$REG/web:1.0"), "passes over 1.4-crashes")
	equal(t, "after one", w.image("web"), "web:1.0")
	d.weir("rollback", "-w", "deployment/web").exits(0)
	equal(t, "after two", w.image("web"), "web:0.9")
	// Of the commits before its first sync, weir knows only what git says.
	d.weir("rollback", "-w", "deployment/web").exits(0)
	equal(t, "after three", w.image("web"), "web:0.8")
}

func TestARollbackOfCommitsThatWereNeverAppliedGoesToWhatRuns(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1", "web:1.2")
	w.commit(files{"web.yaml": app("web", "web:1.0")})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	d.weir("suspend", "-m", "a test").exits(0)
	w.commit(files{"web.yaml": app("web", "web:1.1")})
	w.commit(files{"web.yaml": app("web", "web:1.2")})
	d.weir("rollback", "-w", "deployment/web", "--dry-run").exits(0).says("→ " + w.expand("$REG/web:1.0"))
}
