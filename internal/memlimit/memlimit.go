// Package memlimit keeps the process within the memory that its cgroup allows.
package memlimit

import (
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"

	cgroup "github.com/KimMachineGun/automemlimit/memlimit"
)

// heapShare leaves the rest of the limit to the program's own pages and to git.
const heapShare = 0.75

// Limit is the cgroup's memory limit in bytes, or 0 if there is none.
func Limit() uint64 {
	limit, err := cgroup.FromCgroup()
	if err != nil {
		return 0
	}
	return limit
}

// Follow has the garbage collector work harder as the process nears a limit, unless GOMEMLIMIT says otherwise.
func Follow(limit uint64) {
	if limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(float64(limit) * heapShare))
	}
}

// Tighten has the heap grow by less between collections, unless GOGC says otherwise. A daemon's heap is
// mostly objects that stay, so Go's default would double it for little gain.
func Tighten() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}

// GoLimit is the limit that the garbage collector works to, or 0 if there is none.
func GoLimit() uint64 {
	limit := debug.SetMemoryLimit(-1)
	if limit == math.MaxInt64 {
		return 0
	}
	return uint64(limit)
}

// InUse is the memory that the Go runtime holds, in bytes.
func InUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// Loosen has this process and its children collect garbage less often, unless GOGC is set. It is for a command that
// makes much garbage and ends soon. The memory limits still hold.
func Loosen() {
	const percent = 400
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
		_ = os.Setenv("GOGC", strconv.Itoa(percent)) // The name is valid.
	}
}
