package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// hubWorld is a daemon of several replicas, with clusters to deploy to.
type hubWorld struct {
	*fluxWorld
	spokes []*spoke
	// all are the replicas that have been started, and live those that have not been stopped.
	all, live []*running
	args      []string
}

// spoke is another address of the test's API server, which weir takes for another cluster. It has a namespace of its own.
type spoke struct {
	*testbed.Proxy
	name string

	mu     sync.Mutex
	writes []spokeWrite
}

// spokeWrite is one that the server has accepted.
type spokeWrite struct {
	at             time.Time
	agent, request string
}

// statusRecorder keeps the code of an answer.
type statusRecorder struct {
	http.ResponseWriter
	code int
}

func (r *statusRecorder) WriteHeader(code int) {
	r.code = code
	r.ResponseWriter.WriteHeader(code)
}

func (s *spoke) record(w http.ResponseWriter, r *http.Request, next http.Handler) {
	write, answer := spokeWrite{time.Now(), r.UserAgent(), testbed.Describe(r).String()}, &statusRecorder{ResponseWriter: w}
	next.ServeHTTP(answer, r)
	if answer.code < http.StatusMultipleChoices {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.writes = append(s.writes, write)
	}
}

// newHubWorld has the Secrets and the namespaces s0, s1 and so on. Args are those of each replica.
func newHubWorld(t *testing.T, spokes int, args ...string) *hubWorld {
	w := &hubWorld{fluxWorld: newFluxWorld(t), args: args}
	for i := range spokes {
		proxy, err := cluster.StartProxy()
		check(t, err)
		t.Cleanup(proxy.Close)
		s := &spoke{Proxy: proxy, name: fmt.Sprint("s", i)}
		s.Set(testbed.Only(func(r testbed.Request) bool { return r.Writes() && !r.URL.Query().Has("dryRun") }, s.record))
		w.byHand(namespace("$NS-"+s.name), "apply")
		w.newSecret(s.name, map[string]string{"value": w.kubeconfigOf(s)})
		w.spokes = append(w.spokes, s)
	}
	return w
}

func (w *hubWorld) kubeconfigOf(s *spoke) string {
	path := filepath.Join(w.dir, s.name)
	check(w.t, s.Access.WriteKubeconfig(path))
	return w.read(path)
}

// giveKubeconfig makes the Secret of a spoke in another namespace too.
func (w *hubWorld) giveKubeconfig(namespace string, s *spoke) {
	w.t.Helper()
	data := fmt.Sprintf("stringData: {value: %q}", w.kubeconfigOf(s))
	w.byHand(manifest("v1", "Secret", s.name, data), "apply", "-n", namespace)
}

// to gives the fields that send a Kustomization or a HelmRelease to a spoke, and some more.
func to(spoke string, more ...string) []string {
	return append(more, "kubeConfig: {secretRef: {name: "+spoke+"}}", "targetNamespace: $NS-"+spoke)
}

func (w *hubWorld) addReplica() *running {
	w.t.Helper()
	w.d = nil
	d := w.launchFlux(w.args...)
	w.all, w.live = append(w.all, d), append(w.live, d)
	return d
}

// startHub commits some files, and starts a leader and its followers. The Kustomization "root" applies the
// directory of that name.
func (w *hubWorld) startHub(replicas int, content files) (commit string) {
	w.t.Helper()
	commit = w.commit(content)
	w.declare(w.gitRepository("repo") + kustomization("root", "targetNamespace:"))
	w.addReplica().await("it leads", func(s status.Source) bool { return s.Leading })
	for range replicas - 1 {
		w.addReplica()
	}
	w.awaitShared()
	return commit
}

// awaitShared waits until each live replica has its even share of the spokes, and every app is ready.
func (w *hubWorld) awaitShared() status.Source {
	w.t.Helper()
	return w.live[0].await("the replicas share the clusters", func(s status.Source) bool {
		var loads []int
		total := 0
		for _, replica := range s.Replicas {
			loads, total = append(loads, len(replica.Clusters)), total+len(replica.Clusters)
		}
		if len(loads) != len(w.live) || total != len(w.spokes) {
			return false
		}
		loads[0]++ // The leader has weir's own cluster too.
		even := slices.Max(loads) <= slices.Min(loads)+1
		unready := func(r status.Resource) bool { return !r.IsReady() || r.Waiting }
		return even && len(s.Problems) == 0 && !slices.ContainsFunc(slices.Concat(s.Apps, s.Releases), unready)
	})
}

// named finds the replica that has an identity, or a user agent.
func (w *hubWorld) named(identity string) *running {
	w.t.Helper()
	i := slices.IndexFunc(w.all, func(d *running) bool { return strings.Contains(identity, "("+d.Address+")") })
	if i < 0 {
		w.t.Fatalf("no replica is %q", identity)
	}
	return w.all[i]
}

// valueIn is that of a ConfigMap in a spoke, or "" if there is none.
func (w *hubWorld) valueIn(spoke, name string) string {
	return w.find("$NS-"+spoke+":configmap/"+name).Text("data", "key")
}

func (w *hubWorld) awaitValueIn(spoke, name, want string) {
	w.t.Helper()
	eventually(w.t, fmt.Sprintf("%s in %s is %q", name, spoke, want), func() bool { return w.valueIn(spoke, name) == want })
}

var tookCluster = regexp.MustCompile(`time=(\S+) level=INFO msg="took a cluster" cluster=(\S+)`)

// hadOneWriter checks that each write to a spoke came from the replica that had taken it last.
func (w *hubWorld) hadOneWriter() {
	w.t.Helper()
	type taking struct {
		at time.Time
		by *running
	}
	takings := map[string][]taking{}
	for _, d := range w.all {
		for _, line := range tookCluster.FindAllStringSubmatch(d.Log(), -1) {
			at, err := time.Parse(time.RFC3339Nano, line[1])
			check(w.t, err)
			takings[line[2]] = append(takings[line[2]], taking{at, d})
		}
	}
	for _, s := range w.spokes {
		s.mu.Lock()
		writes := slices.Clone(s.writes)
		s.mu.Unlock()
		if len(writes) == 0 {
			w.t.Errorf("nothing has been written to %s", s.name)
		}
		for _, write := range writes {
			var last taking
			for _, one := range takings[s.Access.Server] {
				if one.at.After(last.at) && !one.at.After(write.at) {
					last = one
				}
			}
			if last.by != w.named(write.agent) {
				w.t.Errorf("%s made %s at %s, when %s was another's since %s",
					write.agent, write.request, write.at, s.name, last.at)
			}
		}
	}
}
