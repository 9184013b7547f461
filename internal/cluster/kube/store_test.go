package kube

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// watched is a store of ConfigMaps with the feed of one watch. An object's fingerprint is its annotation.
type watched struct {
	*Store
	feed *feed
	// news has what the store has told of, as in "edited touched".
	news []string
}

var watchedRef = Resource{GroupKind: object.ConfigMap, Version: "v1", Namespaced: true}.At("shop", "a")

func newWatched() *watched {
	w := &watched{}
	selection := Applied()
	selection.Fingerprint = func(live *Live, _ string) string { return live.Annotations["content"] }
	w.Store = NewLiveCache(nil, selection).Open("us", func(_ object.ID, change Change) {
		w.news = append(w.news, map[Change]string{Touched: "touched", HealthChanged: "health", Edited: "edited"}[change])
	})
	w.feed = &feed{cache: w.cache, query: Query{Resource: watchedRef.Resource}}
	return w
}

func at(version, content string) *Live {
	return &Live{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "a", ResourceVersion: version,
		Labels: map[string]string{object.OwnerLabel: "us"}, Annotations: map[string]string{"content": content},
	}}
}

func theirs(live *Live) *Live {
	live.Labels[object.OwnerLabel] = "them"
	return live
}

func (w *watched) list(lives ...*Live) {
	w.feed.BeginList()
	for _, live := range lives {
		w.feed.Listed(live)
	}
	w.feed.EndList(true)
}

func TestWhatTheStoreMakesOfListsEventsAndWrites(t *testing.T) {
	for name, c := range map[string]struct {
		// Each begins with the object listed at version 10, with the content "old".
		then        func(*watched)
		state, news string
	}{
		"an edit":            {func(w *watched) { w.feed.Event(at("11", "new"), false) }, "new", "edited"},
		"a new version only": {func(w *watched) { w.feed.Event(at("11", "old"), false) }, "old", "touched"},
		"a deletion":         {func(w *watched) { w.feed.Event(at("11", "old"), true) }, "gone", "edited"},
		"the same list":      {func(w *watched) { w.list(at("10", "old")) }, "old", ""},
		"a list without it":  {func(w *watched) { w.list() }, "gone", "edited"},
		"a list that is cut": {func(w *watched) { w.feed.BeginList(); w.feed.EndList(false) }, "old", ""},
		"versions that go back, as after a restore": {func(w *watched) { w.list(at("3", "restored")) }, "restored", "edited"},
		"the echo of a write": {func(w *watched) {
			w.Observe(watchedRef, at("11", "new"))
			w.feed.Event(at("11", "new"), false)
		}, "new", ""},
		"an event that is older than a write": {func(w *watched) {
			w.Observe(watchedRef, at("100", "new"))
			w.feed.Event(at("99", "between"), false)
		}, "new", ""},
		"a write during a list that has the old version": {func(w *watched) {
			w.feed.BeginList()
			w.Observe(watchedRef, at("11", "new"))
			w.feed.Listed(at("10", "old"))
			w.feed.EndList(true)
		}, "new", ""},
		"a write during a list that lacks the object": {func(w *watched) {
			w.feed.BeginList()
			w.Observe(watchedRef, at("11", "new"))
			w.feed.EndList(true)
		}, "new", ""},
		"a write that loses the label": {func(w *watched) {
			live := at("11", "new")
			live.Labels = nil
			w.Observe(watchedRef, live)
		}, "gone", ""},
		"another owner adopts it": {func(w *watched) { w.feed.Event(theirs(at("11", "old")), false) }, "gone", "edited"},
		"another owner's write adopts it": {func(w *watched) {
			w.cache.Open("them", nil).Observe(watchedRef, theirs(at("11", "old")))
		}, "gone", "edited"},
		"another owner fails to find it": {func(w *watched) { w.cache.Open("them", nil).Forget(watchedRef.ID()) }, "old", ""},
		"another owner reads it": {func(w *watched) {
			w.cache.Open("them", nil).Observe(watchedRef, at("10", "old"))
		}, "old", ""},
		"the watch ends for good": {func(w *watched) { w.feed.drop() }, "unknown", ""},
	} {
		w := newWatched()
		w.list(at("10", "old"))
		w.news = nil
		before, _ := w.Get(watchedRef.ID())
		w.TakeDirty()
		c.then(w)

		state, known := w.Get(watchedRef.ID())
		if dirty, all := w.TakeDirty(); state != before && len(dirty) == 0 && !all {
			t.Errorf("%s: the state has changed, and is not dirty", name)
		}
		got := state.Fingerprint
		if !known {
			got = "unknown"
		} else if state.Gone {
			got = "gone"
		}
		if news := strings.Join(w.news, " "); got != c.state || news != c.news {
			t.Errorf("%s: got %q with the news %q, want %q with %q", name, got, news, c.state, c.news)
		}
	}
}

func TestAnAbsenceIsKnownOnlyWhereAListWasWhole(t *testing.T) {
	w := newWatched()
	w.feed.query.Namespace = "shop"
	_, before := w.Get(watchedRef.ID())
	w.list()
	_, after := w.Get(watchedRef.ID())
	_, elsewhere := w.Get(watchedRef.Resource.At("bank", "a").ID())
	if before || !after || elsewhere {
		t.Errorf("known before the list: %t, after it: %t, in another namespace: %t", before, after, elsewhere)
	}
}

func TestAStoreThatOpensLaterHasWhatWasListedBefore(t *testing.T) {
	w := newWatched()
	w.list(theirs(at("10", "old")))
	state, known := w.cache.Open("them", nil).Get(watchedRef.ID())
	if !known || state.Gone || len(w.news) > 0 {
		t.Errorf("got %+v, known: %t, and the other store heard %q", state, known, w.news)
	}
}
