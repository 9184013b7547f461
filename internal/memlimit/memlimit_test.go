package memlimit

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestGoLimitFollowsTheCgroupUnlessTheUserSetsOne(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	for _, c := range []struct {
		limit uint64
		env   string
		want  int64
	}{{0, "", math.MaxInt64}, {4 << 30, "1GiB", math.MaxInt64}, {4 << 30, "", 3 << 30}} {
		t.Setenv("GOMEMLIMIT", c.env)
		Follow(c.limit)
		if debug.SetMemoryLimit(-1) != c.want {
			t.Errorf("%+v: the limit is %d", c, debug.SetMemoryLimit(-1))
		}
	}
}
