package app

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

func TestWhenAWaitGivesUp(t *testing.T) {
	const never = 300
	var (
		starting = object.Health{Condition: object.Progressing}
		crashed  = object.Health{Condition: object.Progressing, Retrying: true}
		retried  = object.Health{Condition: object.Failing, Retrying: true}
		failed   = object.Health{Condition: object.Failing}
		unknown  = object.Health{Condition: object.Unknown}
	)
	// during gives a health within each span of seconds, and a workload that is starting outside them.
	during := func(health object.Health, spans ...[2]int) func(int) object.Health {
		return func(second int) object.Health {
			for _, span := range spans {
				if span[0] <= second && second < span[1] {
					return health
				}
			}
			return starting
		}
	}
	// The kubelet restarts a container after 10, 20 and 40 seconds, and each time it runs for a moment.
	crashLoop := during(crashed, [2]int{0, 10}, [2]int{12, 32}, [2]int{34, 74}, [2]int{76, never})
	for _, c := range []struct {
		name    string
		at      func(second int) object.Health
		patient bool
		want    int
	}{
		{"a crash loop", crashLoop, false, 45},
		{"a crash loop, with a timeout", crashLoop, true, never},
		{"a crash that begins late", during(crashed, [2]int{100, never}), false, 145},
		{"one crash, and then a slow start", during(crashed, [2]int{0, 5}), false, never},
		{"two crashes far apart", during(crashed, [2]int{0, 5}, [2]int{100, 105}), false, never},
		{"a failure that is retried", during(retried, [2]int{0, never}), false, 45},
		{"a failure that is final", during(failed, [2]int{7, never}), true, 7},
		{"a resource that is applied late, and gets no status", during(unknown, [2]int{20, never}), false, 22},
		{"a resource that soon gets a status", during(unknown, [2]int{0, 1}), false, never},
	} {
		synctest.Test(t, func(t *testing.T) {
			var p patience
			second := 0
			for ; second < never && !p.exhausted(c.at(second), c.patient); second++ {
				time.Sleep(time.Second)
			}
			if second != c.want {
				t.Errorf("%s: the wait ended after %d s, want %d s", c.name, second, c.want)
			}
		})
	}
}
