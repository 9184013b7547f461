package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// model is what git holds: ConfigMaps that come, change and go.
type model struct {
	*rand.Rand
	values map[string]string
	next   int
}

func newModel(seed uint64) *model {
	return &model{Rand: rand.New(rand.NewPCG(seed, seed)), values: map[string]string{}}
}

func (m *model) names() []string { return slices.Sorted(maps.Keys(m.values)) }

// mutate adds, changes and removes some, and moves the others between files.
func (m *model) mutate() files {
	for _, name := range m.names() {
		switch m.IntN(4) {
		case 0:
			delete(m.values, name)
		case 1:
			m.values[name] = fmt.Sprint(m.IntN(2)) // often a value that it has had before
		}
	}
	for range 3 {
		m.next++
		m.values[fmt.Sprint("c", m.next)] = "0"
	}
	contents := files{"0.yaml": stay, "1.yaml": ""}
	for _, name := range m.names() {
		contents[fmt.Sprint(m.IntN(2), ".yaml")] += configMap(name, m.values[name])
	}
	return contents
}

// bystanders makes objects that weir must never touch, and returns a check of that.
func (w *world) bystanders() (untouched func()) {
	w.byHand(configMap("foreign", "1")+withMetadata(configMap("labelled", "1"), "labels: {weir.dev/owner: $NS.default}"),
		"create")
	versions := func() string {
		return w.get("configmap/foreign").Text("metadata", "resourceVersion") + " " +
			w.get("configmap/labelled").Text("metadata", "resourceVersion")
	}
	before := versions()
	return func() { equal(w.t, "versions of the foreign objects", versions(), before) }
}

func (d *running) awaitEqual(m *model) {
	d.w.t.Helper()
	want := maps.Clone(m.values)
	want["stay"], want["foreign"], want["labelled"] = "1", "1", "1"
	defer func() {
		if d.w.t.Failed() {
			d.w.t.Logf("git has %v\nthe cluster has %v", want, d.w.values())
		}
	}()
	d.await("the cluster equals git", func(s status.Source) bool {
		return s.Leading && maps.Equal(d.w.values(), want) && s.Applied.Commit == s.Fetched.Commit &&
			len(s.Problems)+len(s.Held)+len(s.Waiting) == 0
	})
}

// killAt starts a daemon, and kills it at one of its writes: before the server
// has it, or before the answer is back. It reports whether there were that many.
func (w *world) killAt(write int32, delivered bool, commit string) bool {
	var writes atomic.Int32
	reached, killed := make(chan struct{}), make(chan struct{})
	w.proxy.Set(testbed.Only(testbed.Request.Writes, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		n := writes.Add(1)
		if n < write {
			next.ServeHTTP(rw, r)
			return
		}
		if n == write {
			if delivered {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			close(reached)
		}
		<-killed
	}))
	d := w.launch("", "--lease-duration", "2s")
	hit := false
	d.await("the write is reached", func(s status.Source) bool {
		select {
		case <-reached:
			hit = true
		default:
		}
		return hit || s.Leading && s.Synced.Commit == commit
	})
	d.Stop(syscall.SIGKILL)
	close(killed)
	w.proxy.Set(nil)
	return hit
}

func TestKillAtAnyPointOrphansNothingAndDeletesNothingWrongly(t *testing.T) {
	const seeds, killsEach = 4, 5
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, m := newWorld(t), newModel(seed)
			untouched := w.bystanders()
			w.push(m.mutate())
			uids := map[string]types.UID{}
			for kills := 0; kills < killsEach; {
				// Each commit comes before the last has been made good.
				commit := w.commit(m.mutate())
				killed := w.killAt(1+m.Int32N(10), m.IntN(2) == 0, commit)
				if killed {
					kills++
				}
				seen := map[string]types.UID{}
				for _, c := range w.configMaps() {
					seen[c.Name] = c.UID
				}
				for name := range m.values {
					if uids[name] != "" && seen[name] != uids[name] {
						t.Fatalf("%s was deleted while it was in git", name)
					}
				}
				uids = seen
			}
			w.launch("", "--lease-duration", "2s").awaitEqual(m)
			untouched()
		})
	}
}

func TestRandomWalkEndsEqualToGit(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, m := newWorld(t), newModel(seed)
			untouched := w.bystanders()
			w.commit(m.mutate())
			d := w.start("--git-poll-interval", "100ms", "--prune-limit", "1000")
			live := cluster.Client.CoreV1().ConfigMaps(w.ns)
			for range 60 {
				// The object may not exist yet, or any more, which is part of the walk.
				name := m.names()[m.IntN(len(m.values))]
				switch m.IntN(10) {
				case 0, 1, 2:
					w.commit(m.mutate())
				case 3, 4:
					_, _ = live.Patch(t.Context(), name, types.MergePatchType, []byte(`{"data":{"key":"edited"}}`),
						metav1.PatchOptions{FieldManager: "kubectl-edit"})
				case 5:
					_ = live.Delete(t.Context(), name, metav1.DeleteOptions{})
				case 6:
					w.proxy.Set(m.fault())
				case 7:
					w.proxy.ResetWatches()
					w.commit(files{"broken.yaml": []string{"kind: [broken", deleted}[m.IntN(2)]})
				case 8:
					w.proxy.Set(nil)
					d.weir("sync") // it may fail, or find the daemon still starting
				case 9:
					d = d.restart([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[m.IntN(2)])
				}
			}
			w.proxy.Set(nil)
			w.commit(files{"broken.yaml": deleted})
			d.awaitEqual(m)
			untouched()
		})
	}
}

// fault spoils a third of the requests, but for those of the Lease.
func (m *model) fault() testbed.Fault {
	faults := []testbed.Fault{
		testbed.LoseAnswer, testbed.Answer(http.StatusServiceUnavailable), testbed.Answer(http.StatusTooManyRequests),
		testbed.Answer(http.StatusForbidden),
	}
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(m.Uint64(), 0))
	return testbed.Only(func(r testbed.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return !r.IsLease() && !r.IsWatch() && dice.IntN(3) == 0
	}, faults[m.IntN(len(faults))])
}
