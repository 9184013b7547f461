package controller

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// A follower's part of a sync stays open until the leader ends it, since an app of the leader's may yet add one to the
// follower's clusters. Each look of the leader's has the follower make one.

// abandonedAfter ends a part that the leader has stopped looking at.
const abandonedAfter = 30 * time.Second

// partRequest names a part, and has what it takes to open it.
type partRequest struct {
	ID, Only string
	Sync     approvedSync
}

type lookRequest struct {
	partRequest
	Stuck    bool
	Versions map[string]kube.Version
}

type lookAnswer struct {
	Progress progress
	Step     status.Step
	// Events are those since the last look.
	Events []status.Event
}

type finishAnswer struct {
	Part   syncPart
	Events []status.Event
}

var (
	askListen = question[partRequest, struct{}]{"listen", statusTimeout}
	askLook   = question[lookRequest, lookAnswer]{"look", 5 * time.Second}
	askFinish = question[string, finishAnswer]{"finish", abandonedAfter}
)

// followerSyncs are the followers' parts of one sync, as the leader has them.
type followerSyncs struct {
	sync *fleetSync
	part partRequest
	// begun has the followers that have opened a part, by name.
	begun map[string]remote
	// needed has how many of the sync's apps and releases each follower had at the last look.
	needed map[string]int
}

// newFollowerSyncs has the followers listen for changes. That must come before the fetch, since they apply its commit
// without being asked.
func newFollowerSyncs(ctx context.Context, s *fleetSync) *followerSyncs {
	part := partRequest{ID: rand.Text(), Only: s.only, Sync: newApprovedSync(s.request)}
	fs := &followerSyncs{sync: s, part: part, begun: map[string]remote{}}
	for _, reply := range askListen.askFollowers(ctx, s.fleet, fs.part) {
		if reply.err == nil {
			fs.begun[reply.follower.peer.Name] = reply.follower
		}
	}
	return fs
}

// look adds theirs to the leader's own. One that does not answer is waited for, until others have taken its clusters.
func (fs *followerSyncs) look(ctx context.Context, all *progress) {
	s := fs.sync
	fs.needed = maps.Clone(all.Counts)
	delete(fs.needed, "")
	unheard := maps.Clone(fs.needed)
	request := lookRequest{fs.part, s.stuck.Load(), s.fleet.whole().Versions()}
	for _, reply := range askLook.askFollowers(ctx, s.fleet, request) {
		if reply.err != nil {
			continue
		}
		name, theirs := reply.follower.peer.Name, reply.answer.Progress
		fs.begun[name] = reply.follower
		if theirs.Counts[""] == unheard[name] {
			delete(unheard, name)
		}
		s.narrator.relay(reply.answer.Events)
		if s.only != "" && theirs.Syncing {
			s.narrator.setStep(reply.answer.Step)
		}
		all.Open = append(all.Open, theirs.Open...)
		all.Covered += theirs.Covered
		all.Moving = all.Moving || theirs.Moving
		all.Syncing = all.Syncing || theirs.Syncing
	}
	for name := range unheard {
		all.Open = append(all.Open, "replica "+name)
		all.Moving = true
	}
}

// finish ends the followers' parts, and returns them. A follower that has gone is no problem once it is not needed,
// since another replica has then done its work again.
func (fs *followerSyncs) finish(ctx context.Context) (parts []syncPart) {
	for _, name := range slices.Sorted(maps.Keys(fs.begun)) {
		answer, err := askFinish.ask(ctx, fs.begun[name], fs.part.ID)
		if err != nil && fs.needed[name] > 0 {
			answer.Part.Problems = []object.Problem{app.Problem(err)}
		}
		fs.sync.narrator.relay(answer.Events)
		parts = append(parts, answer.Part)
	}
	return parts
}
