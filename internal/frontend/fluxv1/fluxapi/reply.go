package fluxapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/server/access"
)

type handler func(*http.Request) (reply, error)

type reply struct {
	code int
	body []byte
}

func jsonReply[T any](value T) reply { return reply{http.StatusOK, encode(value)} }

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // all the types of this package encode
	return text
}

// failure is an error with its HTTP status, and its type in Flux v1's API. Any other error counts as the user's.
type failure struct {
	code int
	kind string
	error
}

func (f failure) Unwrap() error { return f.error }

func missing(err error) error { return failure{http.StatusNotFound, "missing", err} }

func serverError(err error) error { return failure{http.StatusInternalServerError, "server", err} }

func malformed(err error) error {
	return failure{http.StatusBadRequest, "user", fmt.Errorf("cannot read the request: %w", err)}
}

func (serve handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const maxBody = 8 << 20
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	answer, err := serve(r)
	contentType := "application/json; charset=utf-8"
	if err != nil {
		answer, contentType = explain(err, r.Header.Get("Accept"))
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(answer.code)
	_, _ = w.Write(answer.body) // only a caller that has left can make it fail
}

func explain(err error, accept string) (answer reply, contentType string) {
	problem, class := app.Problem(err), failure{code: http.StatusUnprocessableEntity, kind: "user"}
	if known, ok := errors.AsType[failure](err); ok {
		class = known
	} else if refusal, ok := errors.AsType[*access.Refusal](err); ok {
		class.code = refusal.Code
		// For a 401, fluxctl drops the message and prints its own advice about Weave Cloud.
		if refusal.Code == http.StatusUnauthorized {
			class.code = http.StatusForbidden
		}
	} else if idle, ok := errors.AsType[*controller.NotLeadingError](err); ok {
		problem, class = idle.Problem, failure{code: http.StatusInternalServerError, kind: "server"}
	}
	help := strings.TrimSpace(problem.Message+"\n"+problem.Hint) + "\n"
	switch {
	case strings.Contains(accept, "application/json"):
		body := encode(map[string]string{"type": class.kind, "help": help, "error": problem.Message})
		return reply{class.code, body}, "application/json; charset=utf-8"
	case strings.Contains(accept, "text/plain"):
		return reply{class.code, []byte(help)}, "text/plain; charset=utf-8"
	}
	return reply{class.code, []byte(problem.Message)}, "text/plain; charset=utf-8"
}

func decode[T any](r *http.Request) (body T, err error) {
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return body, malformed(err)
	}
	return body, nil
}
