package controller

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

const rigPollInterval = time.Minute

// rig is a leadership with no cluster, whose renders only note the fetches that they are given.
// It lives in a synctest bubble, which fails the test if any goroutine outlasts it.
type rig struct {
	leadership *leadership
	passes     *pace.Queue[*session]
	ctx        context.Context
	stop       context.CancelFunc

	mu sync.Mutex
	// heard has, for each app, the commits or errors that it was given.
	heard map[*session][]string
}

func newRig(t *testing.T) *rig {
	client, err := kube.Connect(kube.Config{Context: "unused", Given: &clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"unused": {Server: "http://127.0.0.1:1"}},
		Contexts: map[string]*clientcmdapi.Context{"unused": {Cluster: "unused"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	config := Config{Client: client, PollInterval: rigPollInterval, Log: slog.New(slog.DiscardHandler)}
	l := newLeadership(&Controller{config: config, metrics: newMetrics()}, nil)
	r := &rig{leadership: l, passes: pace.NewQueue[*session](requestLimits), heard: map[*session][]string{}}
	r.ctx, r.stop = context.WithCancel(t.Context())
	go l.opens.Run(r.ctx, func(*App) {})
	go l.controls.Run(r.ctx, func(*session) {})
	go l.fetches.Run(r.ctx, func(p *poller) { p.run(r.ctx) })
	go l.renders.Run(r.ctx, r.render)
	go r.passes.Run(r.ctx, func(s *session) { s.do(s.writer.run) })
	return r
}

func (r *rig) render(s *session) {
	s.renderer.mu.Lock()
	f := s.renderer.next
	s.renderer.next = nil
	s.renderer.mu.Unlock()
	if f == nil {
		return
	}
	text := f.head.Commit
	if f.err != nil {
		text = f.err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard[s] = append(r.heard[s], text)
}

// addApp gives the session of a new app, which has not yet been added to its poller.
func (r *rig) addApp(source artifact.Source) *session {
	l := r.leadership
	spec := &app.Spec{Source: source, Renders: render.NewCache(git.NewCache(git.Options{}), render.Options{})}
	s := &session{app: newApp(l.controller, spec, Options{}), leadership: l, passes: r.passes, ctx: r.ctx}
	s.renderer, s.writer = &renderer{session: s}, newWriter(s)
	if l.pollers[source] == nil {
		l.pollers[source] = newPoller(l, source)
	}
	s.poller = l.pollers[source]
	s.app.session.Store(s)
	time.Sleep(time.Millisecond) // No fetch begins in the very instant that an app is added.
	return s
}

// take gives what an app has heard since the last call, once all is quiet.
func (r *rig) take(s *session) string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.heard, s)
	return strings.Join(r.heard[s], " ")
}

// fakeSource answers each fetch with what it had when that began.
type fakeSource struct {
	artifact.Source
	fetches atomic.Int32

	mu    sync.Mutex
	head  string
	err   error
	delay time.Duration
}

func (f *fakeSource) set(head string, err error, delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.head, f.err, f.delay = head, err, delay
}

func (*fakeSource) Repo() *artifact.Repo { return nil }

func (f *fakeSource) Fetch(ctx context.Context) (status.Revision, error) {
	f.fetches.Add(1)
	f.mu.Lock()
	head, err, delay := f.head, f.err, f.delay
	f.mu.Unlock()
	pace.Sleep(ctx, delay)
	return status.Revision{Commit: head}, err
}
