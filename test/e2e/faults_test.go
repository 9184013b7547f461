package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// That weir does not grow follows from its never being sent them. The benchmark measures it.
func TestOthersLargeObjectsAreNeverRead(t *testing.T) {
	w := newWorld(t)
	theirs := cluster.Client.CoreV1().ConfigMaps(w.ns)
	for i := range 60 {
		_, err := theirs.Create(t.Context(), &core.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("theirs-", i)},
			Data:       map[string]string{"blob": strings.Repeat("x", 1_000_000)},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	defer w.kubectl("delete", "configmaps", "--all", "--wait=false")
	var cut atomic.Bool
	w.proxy.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		whole := false
		defer func() { cut.CompareAndSwap(false, !whole && r.Context().Err() == nil) }()
		testbed.CutAfter(500_000)(rw, r, next)
		whole = true
	})
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("b", "1")})
	d := w.start()
	w.kubectl("label", "configmaps", "theirs-0", "touched=yes")
	d.push(files{"a.yaml": configMap("a", "2")})
	w.edit("a", "by hand")
	w.awaitValue("a", "2")
	equal(t, "whether any answer came near the size of one of them", cut.Load(), false)
}

func TestListIsRetriedWithSmallerPages(t *testing.T) {
	large := func(r testbed.Request) bool {
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		return limit > 20
	}
	for name, fault := range map[string]testbed.Fault{
		"cut": testbed.Only(func(r testbed.Request) bool { return !r.IsWatch() }, testbed.CutAfter(20_000)),
		"504": testbed.Only(large, testbed.Answer(http.StatusGatewayTimeout)),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.push(files{"a.yaml": configMaps("c", 70, "1")})
			w.edit("c69", "by hand")
			w.proxy.Set(fault)
			w.proxy.Take()
			equal(t, "counts", w.apply().Counts, status.Counts{Configured: 1, Unchanged: 69})
			requests := fmt.Sprint(w.proxy.Take())
			contains(t, requests, "limit=20")
			lacks(t, requests, "configmaps/c0")
		})
	}
}

func TestDuplicateAndBrokenFileStopOnlyThemselves(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1"), "c.yaml": configMap("c", "1")})
	d := w.start()
	w.commit(files{
		"twin.yaml": configMap("a", "2"), "b.yaml": configMap("b", "2") + "data:\n\tkey: tab",
		"c.yaml": configMap("c", "2"),
	})
	d.weir("sync").exits(1).says("is defined twice: a.yaml:1 and twin.yaml:1", "b.yaml:8", "1 configured")
	equal(t, "values", w.value("a")+w.value("b")+w.value("c"), "112")
}

func TestBrokenAPIGroupsStopOnlyTheirOwnObjects(t *testing.T) {
	w := newSerialWorld(t)
	down := manifest("apiregistration.k8s.io/v1", "APIService", "v1.down.example.com",
		"spec: {group: down.example.com, version: v1, service: {namespace: $NS, name: nothing}, "+
			"insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 1}")
	empty := manifest("apiregistration.k8s.io/v1", "APIService", "v1.empty.example.com",
		"spec: {group: empty.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1}")
	converted := strings.Replace(widgets(sized), "  versions:\n", `  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}
  versions:
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, 1)
	w.byHand(down+empty+converted, "create")
	defer w.byHand(down+empty, "delete")
	w.kubectl("wait", "--for=condition=Established", widgetCRD)
	defer w.kubectl("delete", widgetCRD)
	w.kubectl("wait", "--for=condition=Available=false", "apiservice/v1.down.example.com")

	w.commit(files{"a.yaml": configMap("a", "1") + configMap("b", "1")})
	d := w.start()
	equal(t, "problems while git uses none of them", fmt.Sprint(d.push(files{"a.yaml": configMap("a", "2")}).Problems), "[]")
	lacks(t, fmt.Sprint(w.proxy.Take()), "example.com")

	w.commit(files{"a.yaml": configMap("a", "3"), "uses.yaml": manifest("down.example.com/v1", "Thing", "t", "") +
		manifest("empty.example.com/v1", "Other", "o", "") + manifest("$NS.example.com/v2", "Widget", "w", "")})
	d.weir("sync").exits(1).says("API group down.example.com/v1 is unavailable", "no kind Other in empty.example.com/v1",
		"conversion webhook for "+w.ns+".example.com", "1 configured, 3 failed")
	w.edit("a", "by hand")
	w.awaitValue("a", "3")
}

func TestKindThatAppearsLaterIsApplied(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": widget("w", "")})
	d := w.start()
	d.awaitProblem("the server has no kind Widget")
	w.byHand(widgets(sized), "create")
	d.awaitApplied(commit)
}

func TestSilencedWatchIsCountedAndReplaced(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	eventually(t, "it watches", func() bool { return w.proxy.Watching("/configmaps") > 0 })
	w.proxy.SilenceWatches(true)
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	contains(t, d.metrics(), `weir_watch_stalls_total{kind="configmap",namespace=""} 1`, "weir_watch_age_seconds")
	d.weir("status").says("1 stall")
}

func TestBrokenWatchIsResumed(t *testing.T) {
	expired := func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = fmt.Fprintln(rw, `{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}`)
	}
	for name, fault := range map[string]testbed.Fault{
		"reset": nil, "410 event": expired, "410 answer": testbed.Answer(http.StatusGone),
		"502": testbed.Answer(http.StatusBadGateway),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.commit(files{"a.yaml": configMap("a", "1")})
			w.start()
			eventually(t, "it watches", func() bool { return w.proxy.Watching("/configmaps") > 0 })
			if fault != nil {
				w.proxy.Set(testbed.Only(testbed.Request.IsWatch, fault))
			}
			w.proxy.ResetWatches()
			w.edit("a", "by hand")
			w.awaitValue("a", "1")
		})
	}
}

func TestManyRequestsAreInFlightAcrossLatency(t *testing.T) {
	w := newWorld(t)
	const enough = 48
	var inFlight atomic.Int32
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	w.proxy.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch { // none is answered until enough are waiting
			if inFlight.Add(1) == enough {
				fill()
			}
			select {
			case <-full:
			case <-r.Context().Done():
			}
		}
		testbed.Latency(150*time.Millisecond)(rw, r, next)
	})
	equal(t, "counts", w.push(files{"a.yaml": configMaps("c", 150, "1")}).Counts, status.Counts{Created: 150})
}

func TestSyncConvergesThroughErrors(t *testing.T) {
	for name, fault := range map[string]testbed.Fault{
		"429": testbed.Answer(http.StatusTooManyRequests), "500": testbed.Answer(http.StatusInternalServerError),
		"503": testbed.Answer(http.StatusServiceUnavailable), "lost answers": testbed.LoseAnswer,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var n atomic.Int32
			twoInFive := func(r testbed.Request) bool { return !r.IsLease() && !r.IsWatch() && n.Add(1)%5 < 2 }
			w.proxy.Set(testbed.Only(twoInFive, fault))
			commit := w.commit(files{"a.yaml": configMaps("a", 10, "1"), "b.yaml": configMaps("b", 10, "1")})
			d := w.launch("")
			d.awaitApplied(commit)
			commit = w.commit(files{"a.yaml": configMaps("a", 12, "2"), "b.yaml": deleted})
			d.trySync()
			d.await("it has converged", func(s status.Source) bool {
				return s.Applied.Commit == commit && len(s.Problems)+len(s.Held)+len(s.Waiting) == 0
			})
			want := map[string]string{}
			for i := range 12 {
				want[fmt.Sprint("a", i)] = "2"
			}
			equal(t, "the cluster", fmt.Sprint(w.values()), fmt.Sprint(want))
		})
	}
}

func isPatch(r testbed.Request) bool { return r.Method == http.MethodPatch }

func TestRetryAfterIsObeyed(t *testing.T) {
	w := newWorld(t)
	var refused atomic.Pointer[time.Time]
	w.proxy.Set(testbed.Only(isPatch, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if refused.CompareAndSwap(nil, new(time.Now())) {
			testbed.Answer(http.StatusTooManyRequests)(rw, r, next)
			return
		}
		if waited := time.Since(*refused.Load()); waited < time.Second {
			t.Errorf("it came back after %s", waited)
		}
		next.ServeHTTP(rw, r)
	}))
	w.push(files{"a.yaml": stay})
}

func TestDeadServerEndsASyncWithOneCause(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMaps("c", 500, "1")})
	w.proxy.Set(testbed.Only(isPatch, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }))
	w.try().exits(1).says("no answer from the API server")
	lacks(t, fmt.Sprint(w.proxy.Take()), "/c499")
}

func TestRotatedTokenIsPickedUp(t *testing.T) {
	w := newWorld(t)
	w.restrict()
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start("--k8s-allow-namespace", "$NS")
	fresh := strings.TrimSpace(w.kubectl("create", "token", "narrow", "--duration", "2h"))
	w.proxy.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "Bearer "+fresh {
			r.Header.Set("Authorization", "Bearer expired")
		}
		next.ServeHTTP(rw, r)
	})
	commit := w.commit(files{"a.yaml": configMap("a", "2")})
	d.weir("sync").exits(1).says("does not accept weir's credentials")
	w.useToken(fresh)
	d.awaitApplied(commit)
}

func TestAPIServerRestartNeedsNoRestartOfWeir(t *testing.T) {
	w := newSerialWorld(t)
	direct := cluster.Weir
	direct.Namespace = w.ns
	check(t, direct.WriteKubeconfig(w.kubeconfig))
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("b", "1")})
	d := w.start()
	commit := w.commit(files{"a.yaml": configMap("a", "2")})

	cluster.KillAPIServer()
	during, alive := d.weir("sync"), d.Probe("/healthz")
	check(t, cluster.StartAPIServer(t.Context()))
	during.exits(1).says("no answer from the API server", "connection refused")
	equal(t, "/healthz", alive, http.StatusOK)
	d.awaitApplied(commit)
	w.absent("configmap/b")
	w.edit("a", "by hand")
	w.awaitValue("a", "2")
}

// breakGroup has every request for an API group fail, as it does while its server is down.
func (w *world) breakGroup(group string) {
	inGroup := func(r testbed.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/"+group) }
	w.proxy.Set(testbed.Only(inGroup, testbed.Answer(http.StatusServiceUnavailable)))
}

// beginOutageAtWriteOf has the next write of a ConfigMap hang, and the API server be unreachable from then on.
func (w *world) beginOutageAtWriteOf(name string) {
	var down atomic.Bool
	w.proxy.Set(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/"+name):
			down.Store(true)
			testbed.Hang(reply, r, next)
		case down.Load():
			testbed.Answer(http.StatusBadGateway)(reply, r, next)
		default:
			next.ServeHTTP(reply, r)
		}
	})
}
