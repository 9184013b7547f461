package controller

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// pair is two apps on one source, which have had their first fetch.
func pair(t *testing.T) (r *rig, source *fakeSource, one, other *session) {
	r, source = newRig(t), &fakeSource{head: "a"}
	one, other = r.addApp(source), r.addApp(source)
	one.poller.add(one)
	expect(t, "the first app at its start", r.take(one), "a")
	other.poller.add(other)
	expect(t, "the second app at its start", r.take(other), "a")
	expect(t, "fetches for both", source.fetches.Swap(0), 1)
	return r, source, one, other
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestOnePollServesAllAppsOfASource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source, one, other := pair(t)
		time.Sleep(3*rigPollInterval + time.Second)
		expect(t, "one app", r.take(one), "a a a")
		expect(t, "the other", r.take(other), "a a a")
		expect(t, "fetches", source.fetches.Load(), 3)
	})
}

func TestOthersHearOfAnAppsFetchOnlyIfItHasNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source, one, other := pair(t)
		for _, c := range []struct {
			head         string
			err          error
			asker, other string
		}{
			{head: "a", asker: "a"},
			{head: "b", asker: "b", other: "b"},
			{err: errors.New("down"), asker: "down", other: "down"},
			{err: errors.New("down"), asker: "down"},
			{head: "b", asker: "b", other: "b"},
		} {
			source.set(c.head, c.err, 0)
			one.requestFetch()
			expect(t, "the app that asked", r.take(one), c.asker)
			expect(t, "the other", r.take(other), c.other)
		}
	})
}

func TestAnAppThatKeepsAskingDoesNotPutOffTheOthersPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _, one, other := pair(t)
		for range 5 {
			time.Sleep(rigPollInterval / 4)
			one.requestFetch()
			synctest.Wait()
		}
		expect(t, "the other", r.take(other), "a")
	})
}

func TestARequestDuringAFetchGetsALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source, one, _ := pair(t)
		source.set("a", nil, time.Second)
		one.requestFetch()
		synctest.Wait()
		source.set("b", nil, time.Second)
		for range 100 {
			one.requestFetch()
		}
		time.Sleep(10 * time.Second)
		expect(t, "what it heard", r.take(one), "a b")
	})
}

func TestAnAppThatIsAddedLaterIsNotGivenAnOlderHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source, _, _ := pair(t)
		source.set("b", nil, 0)
		late := r.addApp(source)
		late.poller.add(late)
		expect(t, "what it heard", r.take(late), "b")
	})
}

func TestARetryIsDroppedOnceAFetchHasComeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, source, one, _ := pair(t)
		one.poller.pollBy(time.Now().Add(time.Second))
		source.set("b", nil, 0)
		one.requestFetch()
		time.Sleep(rigPollInterval - time.Second)
		expect(t, "before the next poll", r.take(one), "b")
		time.Sleep(2 * time.Second)
		expect(t, "at the next poll", r.take(one), "b")
	})
}

func TestSourcesThatHangDelayNoOtherForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _, one, _ := pair(t)
		for range requestLimits.Workers {
			hung := r.addApp(&fakeSource{delay: time.Hour})
			hung.poller.add(hung)
		}
		one.requestFetch()
		time.Sleep(time.Second)
		expect(t, "the app whose source answers", r.take(one), "a")
	})
}

func TestASourceWithNoAppIsNoLongerFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, source, one, other := pair(t)
		source.set("a", nil, time.Hour)
		one.requestFetch()
		synctest.Wait()
		one.poller.remove(one)
		one.poller.remove(other)
		synctest.Wait()
		expect(t, "the fetch that hung", one.poller.fetching.current(), nil)
		time.Sleep(24 * time.Hour)
		expect(t, "fetches", source.fetches.Load(), 1)
	})
}
