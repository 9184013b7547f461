package fluxapi

import (
	"context"
	"encoding/json"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// specOf describes, as Flux v1 would, a commit that did not come through its API.
func specOf(report status.ImageUpdate) Spec {
	auto := autoSpec{}
	containers := containersSpec{Kind: "execute", ContainerSpecs: map[string][]containerUpdate{}}
	policies := policySpec{}
	for id, result := range resultsOf(report) {
		for _, u := range result.PerContainer {
			change := autoChange{WorkloadID: id, ImageID: u.Target}
			change.Container.Name, change.Container.Image = u.Container, u.Current
			auto.Changes = append(auto.Changes, change)
			containers.ContainerSpecs[id] = append(containers.ContainerSpecs[id], u)
		}
	}
	for _, w := range report.Workloads {
		update := policyUpdate{policySet{}, policySet{}}
		for _, u := range w.Updates {
			if u.To == "" {
				update.Remove[u.Policy] = "true"
			} else {
				update.Add[u.Policy] = u.To
			}
		}
		policies[oldID(w.ID)] = update
	}
	switch cause := (Cause{User: report.By}); report.Kind {
	case status.AutomaticUpdate:
		return Spec{"auto", cause, encode(auto)}
	case status.PolicyChange:
		return Spec{"policy", cause, encode(policies)}
	default:
		return Spec{"containers", cause, encode(containers)}
	}
}

// writeNote adds Flux v1's git note to a commit. It has a push of its own, so that a server which refuses notes does
// not refuse the release.
func (s *Server) writeNote(id string, spec Spec, report status.ImageUpdate) {
	if s.Flags.NotesRef == "" || report.Revision.Commit == "" {
		return
	}
	n := note{JobID: id, Spec: spec}
	if report.Kind != status.PolicyChange {
		n.Result = resultsOf(report)
	}
	s.noting.Lock()
	defer s.noting.Unlock()
	mirror, err := s.Source.Repo().Mirror()
	if err == nil {
		message := git.Message{Text: string(encode(n)), Committer: s.Committer}
		err = mirror.AddNote(context.Background(), s.Flags.NotesRef, report.Revision.Commit, message)
	}
	if err != nil {
		s.Log.Warn("cannot add the git note", "commit", report.Revision.Short(), "error", err.Error())
	}
}

func (s *Server) jobFromNote(ctx context.Context, id string) (state job, found bool) {
	mirror, err := s.Source.Repo().Mirror()
	if s.Flags.NotesRef == "" || err != nil {
		return state, false
	}
	s.noting.Lock()
	defer s.noting.Unlock()
	var n note
	commit, text, err := mirror.FindNote(ctx, s.Flags.NotesRef, `"jobID":"`+id+`"`)
	if err != nil || json.Unmarshal([]byte(text), &n) != nil {
		return state, false
	}
	state.StatusString = succeeded
	state.Result.Revision, state.Result.Spec, state.Result.Result = commit, &n.Spec, n.Result
	return state, true
}
