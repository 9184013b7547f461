package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// smallPod gives the daemon the Go memory limit of a pod of 384 MiB, and so each worker 192 MiB.
const smallPod = "GOMEMLIMIT=288MiB"

const endlessTemplate = "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}"

// aliasBomb is 100 kB of YAML that stands for 100 MB.
var aliasBomb = "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]\n"

// busyWorker waits for a worker of Helm that is running and not idle, and gives its PID.
func (d *running) busyWorker() (pid string) {
	d.w.t.Helper()
	eventually(d.w.t, "a worker is busy", func() bool {
		// The command fails if there are no children.
		children, _ := exec.Command("ps", "--ppid", fmt.Sprint(d.PID()), "-o", "pid=,times=,args=").Output()
		for line := range strings.Lines(string(children)) {
			columns := strings.Fields(line)
			if strings.HasSuffix(line, "weir-worker helm\n") && columns[1] != "0" {
				pid = columns[0]
			}
		}
		return pid != ""
	})
	return pid
}

func TestAPatchThatOverflowsTheStackFailsOnlyItsKustomization(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1")})
	d := w.start()

	patch := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: &d {x: *d}}"
	w.commit(files{
		"k/kustomization.yaml": "resources: [a.yaml]\ntransformers: [patch.yaml]",
		"k/patch.yaml":         fmt.Sprintf("{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, patch: %q}", patch),
		"b.yaml":               configMap("b", "2"),
	})
	d.weir("sync").exits(1).says("k/kustomization.yaml", "it recurses without end")
	equal(t, "the other object", w.value("b"), "2")
	equal(t, "its own object", w.value("a"), "1")
	lacks(t, d.Log(), "goroutine ")

	d.push(files{"k/kustomization.yaml": "resources: [a.yaml]", "k/patch.yaml": deleted, "k/a.yaml": configMap("a", "2")})
	equal(t, "after the fix", w.value("a"), "2")
}

func TestAChartThatExplodesFailsOnlyItsRelease(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, smallPod)
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	hoard := `{{ $all := list }}{{ range until 9999 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}`
	d.refused(files{"charts/app/templates/more.yaml": hoard}).says("more memory than the limit of 192 MiB")
	d.refused(files{"charts/app/templates/more.yaml": aliasBomb}).
		says("templates/more.yaml: line 2 of its output: its aliases expand")
	d.refused(with(files{"charts/app/templates/more.yaml": deleted, "charts/app/big.yaml": aliasBomb},
		w.app("valuesFrom: [{chartFileRef: {path: big.yaml}}]"))).
		says("big.yaml, line 2: its aliases expand")
	d.refused(with(files{"charts/app/values.yaml": aliasBomb}, w.app(""))).says("values.yaml:2: its aliases expand")
	equal(t, "history", w.history("app"), "deployed")
}

func TestATemplateThatLoopsEndsWithItsFixAndWithTheDaemon(t *testing.T) {
	w := newWorld(t)
	loop := files{"charts/app/templates/more.yaml": endlessTemplate}
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), w.app(""), loop))
	d := w.withHelm()
	worker := d.busyWorker()
	d.released(files{"charts/app/templates/more.yaml": configMap("more", "1")})
	w.exist("configmap/more")
	awaitExit(t, worker)

	w.commit(loop)
	d = d.restart(syscall.SIGTERM)
	worker = d.busyWorker()
	equal(t, "exit code", d.Stop(syscall.SIGTERM), 0)
	awaitExit(t, worker)

	d = w.launch(d.Address, d.args...)
	worker = d.busyWorker()
	d.Stop(syscall.SIGKILL)
	awaitExit(t, worker)
	equal(t, "history", w.history("app"), "deployed")
}

func TestChartsThatLoopHoldUpNoUpgradeOrRepair(t *testing.T) {
	w := newWorld(t)
	looping := func(text string) files {
		return files{"loop.yaml": helmRelease("loop", w.ownChart("charts/loop"), "timeout: 3600, values: {text: "+text+"}")}
	}
	loop := files{"templates/loop.yaml": `{{ if eq .Values.text "loop" }}` + endlessTemplate + "{{ end }}"}
	w.commit(with(chartIn("charts/app", "1.0.0", nil), chartIn("charts/loop", "1.0.0", loop), w.app(""), looping("sound")))
	d := w.withHelm("--helm-workers", "1")
	d.weir("sync", "--wait").exits(0)

	d.push(looping("loop"))
	d.busyWorker()
	d.push(w.app("values: {text: upgraded}"))
	w.awaitValue("app", "upgraded")
	w.kubectl("delete", "configmap/loop")
	w.awaitValue("loop", "sound")
	d.released(looping("fixed"))
	equal(t, "history", w.history("loop"), "superseded deployed")
}
