package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const automated = `weir.dev/automated: "true"`

func filter(pattern string) string { return fmt.Sprintf("weir.dev/tag.main: %q", pattern) }

// app is a Deployment of an image in the world's registry, for which $REG stands.
func app(name, image string, annotations ...string) string {
	return strings.Replace(deployment(name, "TAG", "", annotations...), "app:TAG", "$REG/"+image, 1)
}

// useRegistry gives the world a registry that holds some images.
func (w *world) useRegistry(images ...string) *testbed.MemoryRegistry {
	memory := startMemoryRegistry(w.t)
	w.registry = memory.Registry
	w.pushImages(images...)
	return memory
}

// useDistribution gives the world a real registry, with a password unless that is empty.
func (w *world) useDistribution(password string) { w.registry = startDistribution(w.t, password) }

// pushImages pushes each as if built a minute after the one before, and gives the digest of the last.
func (w *world) pushImages(images ...string) (digest string) {
	w.t.Helper()
	for _, image := range images {
		w.builds++
		var err error
		digest, err = w.registry.Push(w.t.Context(), image, time.Date(2024, 1, 1, 0, w.builds, 0, 0, time.UTC))
		check(w.t, err)
	}
	return digest
}

// automate starts a daemon that scans all the time.
func (w *world) automate(args ...string) *running {
	w.t.Helper()
	return w.start(append([]string{"--automation-interval", "200ms"}, args...)...)
}

// image is that of the first container of a live object, less the registry.
func (w *world) image(id string) string {
	w.t.Helper()
	if !strings.Contains(id, "/") {
		id = "deployment/" + id
	}
	for _, container := range object.PodSpec(w.find(id)).Maps("containers") {
		return strings.TrimPrefix(container.Text("image"), w.registry.Host+"/")
	}
	return ""
}

func (w *world) awaitImage(id, want string) {
	w.t.Helper()
	eventually(w.t, id+" runs "+want, func() bool { return w.image(id) == want })
}

// onServer runs git in the bare repo.
func (w *world) onServer(args ...string) string {
	w.t.Helper()
	return w.git(append([]string{"-C", w.repo.Bare}, args...)...)
}

// subjects are those of the server's commits, the newest first.
func (w *world) subjects() string {
	w.t.Helper()
	return strings.NewReplacer(w.registry.Host, "$REG", w.ns, "$NS").Replace(w.onServer("log", "--format=%s", "main"))
}

// pulled is a file as the server has it now.
func (w *world) pulled(name string) string {
	w.t.Helper()
	check(w.t, w.repo.Pull())
	return contentOf(w.t, filepath.Join(w.repo.Work, name))
}

// awaitRound waits until every image has been scanned twice more. What the first of them found has been committed by then.
func (d *running) awaitRound() {
	d.w.t.Helper()
	for range 2 {
		since := d.status().Now
		d.await("the images have been scanned", func(s status.Source) bool {
			for _, r := range s.Automation.Registries {
				if !r.Scanned.After(since) {
					return false
				}
			}
			return len(s.Automation.Registries) > 0
		})
	}
}

// stages gives how the newest release went, as "committed ok, applied error".
func (d *running) stages() string {
	d.w.t.Helper()
	history, err := d.client.History(d.w.t.Context(), status.HistoryQuery{})
	check(d.w.t, err)
	for _, record := range history.Records {
		if record.Release != nil {
			return stagesOf(record.Release.Stages)
		}
	}
	return ""
}

func stagesOf(stages []status.Stage) string {
	var parts []string
	for _, stage := range stages {
		parts = append(parts, fmt.Sprint(stage.Name, " ", stage.Verdict))
	}
	return strings.Join(parts, ", ")
}

const allStages = "committed ok, applied ok, healthy ok"

func (d *running) awaitAllStages() {
	d.w.t.Helper()
	eventually(d.w.t, "a release is "+allStages, func() bool { return d.stages() == allStages })
}
