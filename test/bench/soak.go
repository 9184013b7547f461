package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// soak shows whether anything grows with the number of commits.
func soak(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		commits := r.prepareCommits(o.commits)
		w := r.start(r.Weir)
		var syncs sample
		for commit := 1; commit <= o.commits; commit++ {
			must(r.repo.Git("--git-dir", r.repo.Bare, "update-ref", "refs/heads/main", commits[commit-1]))
			syncs = append(syncs, timed(func() { w.sync() }))
			if commit%max(o.commits/10, 1) == 0 {
				w.until(10*time.Millisecond, func() bool { return len(must(w.client.Status(ctx)).Running) == 0 })
				report(fmt.Sprint("after ", commit, " commits"),
					"%d MiB, %s goroutines, %s open files, mirror %.1f MiB, sync %.3f s",
					w.mebibytes("VmRSS"), w.metric("go_goroutines"), w.metric("process_open_fds"), r.mirrorSize(),
					syncs.median().Seconds())
				syncs = nil
			}
		}
	})
}

// prepareCommits makes one-line commits on a side branch, all at once, and returns them in order.
func (r *rig) prepareCommits(n int) []string {
	var stream strings.Builder
	stream.WriteString("reset refs/heads/soak\nfrom refs/heads/main\n")
	for i := 1; i <= n; i++ {
		content := appManifests(r.pick(i), i)
		fmt.Fprintf(&stream,
			"commit refs/heads/soak\ncommitter testbed <testbed@localhost> now\ndata 11\nA new image\nM 644 inline %s\ndata %d\n%s\n",
			fileOf(r.pick(i)), len(content), content)
	}
	command := exec.CommandContext(r.ctx, "git", "--git-dir", r.repo.Bare, "fast-import", "--quiet", "--date-format=now")
	command.Stdin, command.Stderr = strings.NewReader(stream.String()), os.Stderr
	check(command.Run())
	return strings.Fields(must(r.repo.Git("--git-dir", r.repo.Bare, "rev-list", "--reverse", "main..soak")))
}

func (w *weir) metric(name string) string {
	response, err := http.Get(w.URL + "/metrics")
	check(err)
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (r *rig) mirrorSize() float64 {
	var size int64
	for _, cache := range must(filepath.Glob(filepath.Join(r.dir, "cache-*"))) {
		check(fs.WalkDir(os.DirFS(cache), ".", func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				size += must(entry.Info()).Sys().(*syscall.Stat_t).Blocks * 512
			}
			return err
		}))
	}
	return float64(size) / (1 << 20)
}
