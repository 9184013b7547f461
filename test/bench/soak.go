package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// soak shows whether anything grows with the number of commits.
func soak(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		w := r.start(r.Weir)
		var syncs sample
		for commit := 1; commit <= o.commits; commit++ {
			r.bump(r.pick(commit))
			syncs = append(syncs, timed(func() { w.sync() }))
			if commit%max(o.commits/10, 1) == 0 {
				w.until(10*time.Millisecond, func() bool { return len(must(w.client.Status(ctx)).Running) == 0 })
				report(fmt.Sprint("after ", commit, " commits"), "%d MiB, %s goroutines, %s open files, mirror %.1f MiB, sync %.3f s",
					w.mebibytes("VmRSS"), w.metric("go_goroutines"), w.metric("process_open_fds"), r.mirrorSize(), syncs.median().Seconds())
				syncs = nil
			}
		}
	})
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
