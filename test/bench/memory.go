package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// peakMemory is the highest proportional set size that a process and all its descendants had together.
// That measure counts a page which they share only once.
type peakMemory struct{ kibibytes atomic.Int64 }

// samplePeakMemory samples until the process has gone.
func samplePeakMemory(pid int) *peakMemory {
	const every = 200 * time.Millisecond
	peak := &peakMemory{}
	go func() {
		for {
			now := treeKibibytes(fmt.Sprint(pid), childrenByParent())
			if now == 0 {
				return
			}
			peak.kibibytes.Store(max(peak.kibibytes.Load(), now))
			time.Sleep(every)
		}
	}()
	return peak
}

func (p *peakMemory) mebibytes() int { return int(p.kibibytes.Load() / 1024) }

func treeKibibytes(pid string, children map[string][]string) int64 {
	total := readKibibytes("/proc/"+pid+"/smaps_rollup", "Pss")
	own, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	for _, child := range children[pid] {
		// Until a child runs its own program, its memory is the parent's very own.
		command, _ := os.ReadFile("/proc/" + child + "/cmdline")
		if !bytes.Equal(command, own) {
			total += treeKibibytes(child, children)
		}
	}
	return total
}

// childrenByParent lists all processes.
func childrenByParent() map[string][]string {
	children := map[string][]string{}
	for _, entry := range must(os.ReadDir("/proc")) {
		pid := entry.Name()
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + pid + "/stat") // It may have ended.
		afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(afterName) > 1 {
			children[afterName[1]] = append(children[afterName[1]], pid)
		}
	}
	return children
}

// readKibibytes reads one figure from a file of the kernel's. It is 0 for a process that has ended.
func readKibibytes(file, key string) (n int64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// mebibytes reads a figure of the daemon alone, such as RssAnon.
func (w *weir) mebibytes(key string) int {
	return int(readKibibytes(fmt.Sprintf("/proc/%d/status", w.PID()), key) / 1024)
}
