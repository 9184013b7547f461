package app

import (
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestMemoryCheckAsksForHeadroom(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		limit, inUse uint64
		objects      int
		want         status.Verdict
	}{
		{0, 0, 50_000, status.Pass}, {256 * mib, 0, 5_000, status.Pass},
		{256 * mib, 200 * mib, 5_000, status.Warn}, {256 * mib, 0, 50_000, status.Fail},
	} {
		check := checkMemory(c.limit, c.inUse, c.objects)
		if check.Verdict != c.want || (check.Hint == "") != (c.want == status.Pass) {
			t.Errorf("%+v: got %+v", c, check)
		}
	}
}
