package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestResumeShowsWhatItEndsAndCanEndOne(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"a.yaml": stay})
	d := w.start()
	d.weir("suspend", "-m", "mine").exits(0)
	d.weir("suspend", "-m", "debugging", "-n", "$NS").exits(0)
	seen := d.status().Controls
	d.weir("pin", commit, "-m", "a colleague's").exits(0)

	_, err := d.client.Control(t.Context(), status.ControlChange{Resume: &status.Resume{Seen: &seen}})
	contains(t, fmt.Sprint(err), "nothing was resumed", "a colleague's")
	mine := seen.Suspensions[0].Since.Format(time.RFC3339Nano)
	d.weir("resume", "--dry-run").exits(0).says("mine", "--only "+mine, "debugging", "a colleague's", "--pin-only")

	lacks(t, d.weir("resume", "--pin-only").exits(0).text(), "it has resumed")
	d.weir("resume", "--only", mine).exits(0).says("Ended")
	left := d.status().Controls
	equal(t, "what is left", fmt.Sprint(len(left.Suspensions), left.Suspensions[0].Reason, left.Pin.Commit), "1debugging")
	d.weir("history").says("ended the pin", "ended one suspension")
}

func TestListsTellWhatRunsAndWhatDoesNotRender(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": deployment("web", "1", "") + configMap("a", "1"), "stay.yaml": stay})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	d.push(files{"a.yaml": deployment("web", testbed.MissingImage, "") + configMap("a", "1")})
	d.awaitOutput("app:missing (running 1)", "workloads")

	w.commit(files{"a.yaml": "kind: [broken"})
	d.trySync()
	d = d.restart(syscall.SIGTERM).awaitPass()
	d.weir("workloads", "-w", "deploy/web").exits(0).says("app:missing", "a.yaml does not render")
	page, err := api.Call[status.ObjectPage](t.Context(), d.client, http.MethodGet, "objects?q=a.yaml", struct{}{})
	check(t, err)
	equal(t, "objects of the broken file", page.Matching, 2)
	for _, o := range page.Objects {
		equal(t, o.ID+" is marked", o.Unrendered && strings.Contains(o.Health.Reason, "does not render"), true)
	}
}

func TestOutageIsNamedAndTheSyncThatItCutShortIsRecorded(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start("--lease-duration", "5s")
	w.beginOutageAtWriteOf("a")
	second := w.commit(files{"a.yaml": configMap("a", "2")})
	d.weir("sync").exits(1)
	cut := d.await("it is cut off", func(s status.Source) bool { return !s.Leading && s.Unreachable != nil })
	equal(t, "the last commit known", cut.Applied.Commit, first)
	lacks(t, d.weir("status").exits(0).says("cannot be reached; what follows is as of", first[:7]).text(), "Lease")

	w.proxy.Set(nil)
	d.await("it is back", func(s status.Source) bool { return s.Applied.Commit == second && s.Unreachable == nil })
	records := d.records("--commit", second)
	equal(t, "records of the commit", len(records), 2)
	equal(t, "the errors of the sync that ended it", len(records[0].Problems), 0)
	contains(t, fmt.Sprint(records[1].Problems), "cut short, since the Lease was lost")
}

func TestReleaseThatSpansARestartIsFollowedToItsEnd(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1", "web:2-slow")
	w.commit(files{"web.yaml": app("web", "web:1")})
	d := w.start()
	d.release("web", "web:2-slow").exits(0)
	eventually(t, "it is recorded as applied", func() bool { return d.stages() == "committed ok, applied ok" })
	d = d.restart(syscall.SIGKILL).awaitPass()
	eventually(t, "it is recorded as healthy", func() bool {
		w.tryReleasePods()
		return d.stages() == allStages
	})
}

func TestHeldClaimComesFirstAndIsMarked(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMaps("c", 60, "1") + claim("orders", ""), "stay.yaml": stay})
	d := w.start()
	d.push(files{"a.yaml": deleted})
	brief, err := api.Call[status.Source](t.Context(), d.client, http.MethodGet, "status?brief=true", struct{}{})
	check(t, err)
	hasData := func(h status.Hold) bool { return h.Data != "" }
	equal(t, "the first hold", brief.Held[0].Object.Name+" "+brief.Held[0].Reason, "orders over-limit")
	equal(t, "only it has data", hasData(brief.Held[0]) && !slices.ContainsFunc(brief.Held[1:], hasData), true)
	for _, command := range []string{"status", "sync"} {
		d.weir(command).says("persistentvolumeclaim/orders", "(data: it holds the data of a volume)", "and 41 more held")
	}
	firstLine, _, _ := strings.Cut(d.weir("prune", "--dry-run").exits(0).stdout, "\n")
	contains(t, firstLine, "persistentvolumeclaim/orders stays unless it is named")
}
