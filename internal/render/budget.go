package render

import (
	"fmt"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/object"
)

// objectOverhead is what the daemon holds of an object besides its JSON, at the height of a first sync.
const objectOverhead = 3 << 10

// memoryBudget is the memory that the objects of one render may take. Files that are each within the limits could otherwise
// add up to more than the process has.
type memoryBudget struct {
	// limit is 0 if there is none.
	limit uint64
	taken atomic.Uint64
}

// newMemoryBudget leaves half of the Go memory limit to the next render, to workers and to the garbage collector.
func newMemoryBudget(goLimit uint64) *memoryBudget { return &memoryBudget{limit: goLimit / 2} }

func (b *memoryBudget) take(u *unit) {
	var size uint64
	for _, o := range u.objects {
		size += uint64(len(o.JSON)) + objectOverhead
	}
	b.taken.Add(size)
}

func (b *memoryBudget) exceeded() bool { return b.limit > 0 && b.taken.Load() > b.limit }

// refuse fails the whole of a render, so that nothing is applied or pruned.
func (b *memoryBudget) refuse(result Result) Result {
	result.Failed = append(result.Failed, ".")
	result.Problems = append(result.Problems, object.Problem{
		Severity: object.Error,
		Message: fmt.Sprintf("the paths hold more objects than fit in %d MiB, which is half of weir's Go memory limit",
			b.limit>>20),
		Hint: "Raise the pod's memory limit, or give some of the paths to another daemon.",
	})
	return result
}
