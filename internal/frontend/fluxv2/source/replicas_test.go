package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// newSources returns sources with no cluster. A test gives them objects with declare, and calls reconcile itself.
func newSources(t *testing.T, following bool) *Sources {
	env := &toolkit.Env{
		References: toolkit.NewReferences(nil), Durations: toolkit.NewDurations(), CacheDir: t.TempDir(),
		Resources: map[object.GroupKind]kube.Resource{}, Following: new(atomic.Bool),
	}
	env.Following.Store(following)
	for _, kind := range []object.GroupKind{
		toolkit.OCIRepository, toolkit.HelmChart, toolkit.ExternalArtifact, toolkit.ArtifactGenerator,
	} {
		env.Resources[kind] = kube.Resource{GroupKind: kind, Namespaced: true}
	}
	s, err := New(env, "", Hooks{Changed: func(*Source) {}, Fetched: func(time.Duration, error) {}})
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func declare(informer kube.Sink, kind object.GroupKind, name, manifest string) object.ID {
	head := metav1.ObjectMeta{Namespace: "team", Name: name, Generation: 1}
	informer.Event(&kube.Live{ObjectMeta: head, JSON: []byte(manifest)}, false)
	return object.ID{GroupKind: kind, Namespace: "team", Name: name}
}

// giveCopy leaves a source as a follower's download does.
func giveCopy(t *testing.T, s *Sources, id object.ID) *Source {
	blobs, files := store(t, map[string]string{"a.yaml": "old"})
	copied := &Artifact{Revision: "old", isCopy: true}
	check(t, copied.setFiles(blobs, files))
	source := s.Open(id)
	s.set(source, &outcome{head: s.Head(id), artifact: copied, foreign: true})
	source.stale = false
	return source
}

const (
	generatorOfPart = `{"spec": {"sources": [{"alias": "in", "kind": "OCIRepository", "name": "in"}],
		"artifacts": [{"name": "part", "copy": [{"from": "@in/**", "to": "@artifact/"}]}]}}`
	madeBySplit = `"spec": {"sourceRef":
		{"apiVersion": "source.extensions.fluxcd.io/v1beta1", "kind": "ArtifactGenerator", "name": "split"}}`
)

func TestNothingStartsFromACopyThatANewLeaderHasYetToCheck(t *testing.T) {
	s := newSources(t, true)
	input := giveCopy(t, s, declare(s.objects.oci, toolkit.OCIRepository, "in", `{"spec": {"url": "oci://not valid"}}`))
	generator := declare(s.objects.generators, toolkit.ArtifactGenerator, "split", generatorOfPart)
	_, err := input.ArtifactToStartFrom()
	check(t, err)

	s.Promote()
	_, err = input.ArtifactToStartFrom()
	same(t, "a new app waits", errors.Is(err, ErrSettling), true)
	_, err = input.Fetch(t.Context())
	same(t, "an app that runs goes on", err, nil)
	s.reconcile(t.Context(), generator)
	same(t, "the generator has run", s.Find(generator).lastOutcome() != nil, false)

	s.reconcile(t.Context(), input.ID)
	same(t, "settling after its own try", input.Settling(), false)
}

func TestANewLeaderDropsItsCopyOfAnArtifactThatItsGeneratorCannotMake(t *testing.T) {
	s := newSources(t, true)
	generator := declare(s.objects.generators, toolkit.ArtifactGenerator, "split", `{"spec": {"unknown": true}}`)
	part := giveCopy(t, s, declare(s.objects.external, toolkit.ExternalArtifact, "part", "{"+madeBySplit+"}"))
	s.Promote()
	for _, id := range []object.ID{generator, part.ID, generator, part.ID} {
		s.reconcile(t.Context(), id)
	}
	same(t, "it has an artifact", part.Current() != nil, false)
	same(t, "settling", part.Settling(), false)
}

func TestADownloadFromTheOldLeaderEndsWithThePromotion(t *testing.T) {
	s := newSources(t, true)
	oldLeader := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.Promote()
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer oldLeader.Close()
	status := `"status": {"artifact": {"revision": "new", "digest": "sha256:0", "url": "` + oldLeader.URL + `"}}`
	part := giveCopy(t, s, declare(s.objects.external, toolkit.ExternalArtifact, "part", "{"+madeBySplit+","+status+"}"))

	// Its outcome would replace whatever the new leader's generator has made meanwhile.
	before := part.lastOutcome()
	s.reconcile(t.Context(), part.ID)
	same(t, "the outcome is untouched", part.lastOutcome() == before, true)
}

func TestASourceWhoseInputDoesNotExistGetsAFailure(t *testing.T) {
	s := newSources(t, false)
	chart := s.Open(declare(s.objects.charts, toolkit.HelmChart, "web",
		`{"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "missing"}}}`))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	s.hooks.Changed = func(*Source) {
		if chart.Failure() != nil {
			cancel()
		}
	}
	s.fetches.Run(ctx, func(id object.ID) { s.reconcile(ctx, id) })

	same(t, "the failure", fmt.Sprint(chart.Failure()), "HelmRepository/team/missing not found")
}
