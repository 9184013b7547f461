package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/server/access"
)

// Failure is the body of every answer that is not a success.
type Failure struct {
	Message string `json:"error"`
	Hint    string `json:"hint,omitempty"`
}

type badRequest struct{ error }

func readBody[T any](r *http.Request) (body T, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBody))
	decoder.DisallowUnknownFields() // an option that a newer client asks for must not be dropped unseen
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, badRequest{fmt.Errorf("cannot read the request: %w", err)}
	}
	return body, nil
}

func answer[T any](serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := serve(r)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, value)
	}
}

func writeError(w http.ResponseWriter, err error) {
	problem, code := app.Problem(err), http.StatusUnprocessableEntity
	if idle, ok := errors.AsType[*controller.NotLeadingError](err); ok {
		problem, code = idle.Problem, http.StatusServiceUnavailable
	} else if _, ok := errors.AsType[badRequest](err); ok {
		code = http.StatusBadRequest
	} else if refusal, ok := errors.AsType[*access.Refusal](err); ok {
		code = refusal.Code
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, code, Failure{problem.Message, problem.Hint})
}

func writeJSON[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) // a real connection takes one
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // only a caller that has left can make it fail
}
