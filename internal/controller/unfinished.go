package controller

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// keepInterrupted takes from a session that has ended the sync that it could not record, for want of the Lease.
// The controller keeps it, since a front end makes its apps anew each time that it leads.
func (s *session) keepInterrupted() {
	if record := s.opened.Interrupted(); record != nil {
		s.app.controller.interrupted.Store(s.app.spec.Owner, *record)
	}
}

// resumeUnfinished records what an earlier session has left open. It must come before the first pass.
func (s *session) resumeUnfinished() {
	if record, found := s.app.controller.interrupted.LoadAndDelete(s.app.spec.Owner); found {
		s.opened.NoteLate(record.(status.Record))
	}
	for _, record := range s.opened.History().Records {
		if record.AwaitsHealth() {
			s.loops.Go(func() { s.finishRelease(record) })
		}
	}
}

func (s *session) finishRelease(record status.Record) {
	ctx, cancel := context.WithTimeout(s.ctx, app.DefaultTimeout)
	defer cancel()
	if !s.awaitFirstPass(ctx) {
		return // The next leader tries again.
	}
	stage, problems := s.updates.ResumeRelease(ctx, record)
	if s.ctx.Err() != nil {
		return
	}
	// The session's end costs only the record.
	_ = s.writer.runBetweenPasses(s.ctx, func(context.Context) { s.opened.NoteStage(record.Revision.Commit, stage, problems) })
}

func (s *session) awaitFirstPass(ctx context.Context) bool {
	for s.opened.Latest() == nil {
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
	return true
}
