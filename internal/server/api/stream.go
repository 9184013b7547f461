package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/status"
)

// heartbeat is how often a step is sent again when it has not moved, so that a caller can tell slow from dead.
const heartbeat = time.Second

// syncStream answers with one JSON event to a line. The last has the report.
func syncStream(d controller.Target) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := readBody[controller.SyncRequest](r)
		if err != nil {
			writeError(w, err)
			return
		}
		streamSync(w, r, d, request)
	}
}

func streamSync(w http.ResponseWriter, r *http.Request, d controller.Target, request controller.SyncRequest) {
	s := &stream{w: w}
	report, err := d.Sync(r.Context(), request, s.send)
	if err != nil {
		writeError(w, err) // it comes before any event
		return
	}
	s.send(status.Event{Report: &report})
}

// approveStream answers with the sync that follows, for which an approver needs no other right.
func approveStream(d controller.Target) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := readBody[controller.ApprovalRequest](r)
		if err != nil {
			writeError(w, err)
			return
		}
		if request.Revision == "" {
			writeError(w, badRequest{errors.New("an approval names its revision")})
			return
		}
		sync, err := d.Approve(r.Context(), request)
		if err != nil {
			writeError(w, err)
			return
		}
		streamSync(w, r, d, sync)
	}
}

// releaseStream answers in the same way. Each stage brings the release's report, and the last is done.
func releaseStream(d controller.Target) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request, err := readBody[update.Request](r)
		if err != nil {
			writeError(w, err)
			return
		}
		if err := request.Check(); err != nil {
			writeError(w, badRequest{err})
			return
		}
		s := &stream{w: w}
		report, err := d.Release(r.Context(), request, s.send)
		if err == nil {
			s.send(status.Event{Release: &report})
		} else if s.sent.IsZero() { // or else the caller has left
			writeError(w, err)
		}
	}
}

// stream writes events to a caller, for one goroutine at a time. Step and sent are of the last that it wrote.
type stream struct {
	w    http.ResponseWriter
	step status.Step
	sent time.Time
}

func (s *stream) send(event status.Event) {
	if event.Step != nil {
		if *event.Step == s.step && time.Since(s.sent) < heartbeat {
			return
		}
		s.step = *event.Step
	}
	s.w.Header().Set("Content-Type", "application/x-ndjson")
	s.sent = time.Now()
	// A write that fails ends the request's context, and so the wait.
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(s.sent.Add(time.Minute))
	_ = json.NewEncoder(s.w).Encode(event)
	if event.Change == nil { // changes come in bursts, and a step follows each
		_ = control.Flush()
	}
}
