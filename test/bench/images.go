package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const automatedApps, tagsEach = 500, 200

// imageRig is a rig whose last apps are automated, each with a repository of its own.
type imageRig struct {
	*rig
	registry *testbed.MemoryRegistry
}

func images(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: max(o.apps, 2*automatedApps)}, func(r *rig) {
		i := imageRig{r, testbed.StartMemoryRegistry()}
		r.closers = append(r.closers, i.registry.Close)
		for tag := range tagsEach {
			i.publish(tag)
		}
		i.measureSemver()
		i.measureBuildTime()
		i.measureHang()
	})
}

// publish gives each repository a tag. They share its image, which the registry then stores once.
func (r imageRig) publish(tag int) {
	image := testbed.Image(time.Now().Add(time.Duration(tag-tagsEach-1)*24*time.Hour), "")
	must(r.registry.Put(r.ctx, "seed:1", image))
	for app := range automatedApps {
		path := fmt.Sprintf("/v2/%s/manifests/1.0.%d", nameOf(r.fleet.apps-1-app), tag)
		request := httptest.NewRequest(http.MethodPut, path, bytes.NewReader(must(image.RawManifest())))
		answer := httptest.NewRecorder()
		request.Header.Set("Content-Type", string(must(image.MediaType())))
		r.registry.Inner.ServeHTTP(answer, request)
		if answer.Code != http.StatusCreated {
			check(fmt.Errorf("the registry answered %d", answer.Code))
		}
	}
}

func (r imageRig) automate(filter string, tag int) {
	const head = "kind: Deployment\nmetadata:\n"
	annotations := "  annotations:\n    weir.dev/automated: \"true\"\n    weir.dev/tag.app: " + filter + "\n"
	files := testbed.Files{}
	for app := r.fleet.apps - automatedApps; app < r.fleet.apps; app++ {
		files[fileOf(app)] = strings.NewReplacer(
			"registry.example.com/"+nameOf(app)+":v0", fmt.Sprintf("%s/%s:1.0.%d", r.registry.Host, nameOf(app), tag),
			head, head+annotations,
		).Replace(appManifests(app, 0))
	}
	must(r.repo.Commit("Automate", files))
}

// scan starts a daemon, and reports its first scan of every image. Each has the cache of those before it.
func (r imageRig) scan(measure string, args ...string) *weir {
	r.registry.Take()
	w := r.start(r.Weir, append([]string{"--cache-dir", r.dir + "/images", "--automation-interval", "1h"}, args...)...)
	took := timed(func() {
		r.until(200*time.Millisecond, func() bool {
			return slices.ContainsFunc(w.status().Automation.Registries, func(r status.Registry) bool {
				return r.Images == automatedApps && !r.Scanned.IsZero()
			})
		})
	})
	n := r.registry.Take()
	report(measure, "%.1f s; %d tag lists, %d manifests, %d rechecks, %d blobs; peak %d MiB",
		took.Seconds(), n["GET tags"], n["GET manifests"], n["HEAD manifests"], n["GET blobs"], w.memory.mebibytes())
	return w
}

func (r imageRig) measureSemver() {
	r.automate("semver:~1", tagsEach-1)
	r.weirApply(r.Weir)
	r.scan("semver scan").Daemon.Stop(syscall.SIGTERM)

	r.publish(tagsEach)
	before := must(r.repo.Git("rev-parse", "HEAD"))
	w := r.scan("semver scan that finds 500 new tags")
	took := timed(func() {
		r.until(50*time.Millisecond, func() bool { return w.status().Applied.Commit != before })
	})
	check(r.repo.Pull())
	report("  then until they are committed and applied", "%.1f s, %s commit of %s", took.Seconds(),
		must(r.repo.Git("rev-list", "--count", before+"..HEAD")), must(r.repo.Git("diff", "--shortstat", before)))
	w.Daemon.Stop(syscall.SIGTERM)
}

func (r imageRig) measureBuildTime() {
	r.automate("glob:1.*", tagsEach)
	r.scan("first scan by build time, with no rate limit", "--registry-rps", "1000000").Daemon.Stop(syscall.SIGTERM)
	r.scan("the same again, after a restart").Daemon.Stop(syscall.SIGTERM)
}

// measureHang takes turns between a daemon that scans nothing and one whose every scan hangs.
func (r imageRig) measureHang() {
	r.registry.Set(testbed.Hang)
	var alone, hung sample
	for round := range 6 {
		into, flag := &alone, "--registry-disable-scanning"
		if round%2 == 1 {
			into, flag = &hung, "--registry-timeout=2s"
		}
		w := r.start(r.Weir, flag)
		for i := range samples / 3 {
			*into = append(*into, w.timeCommit((round*samples+i)%automatedApps))
		}
		w.Daemon.Stop(syscall.SIGTERM)
	}
	report("one-line commit, with no scanning", "%s", alone)
	report("one-line commit, while the registry hangs", "%s", hung)
}
