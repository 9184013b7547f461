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

func jsonReply[T any](value T) reply {
	body, _ := json.Marshal(value) // all the shapes encode
	return reply{http.StatusOK, body}
}

// failure is an error of a type other than the user's.
type failure struct {
	code int
	kind string
	error
}

func (f failure) Unwrap() error { return f.error }

func missing(err error) error { return failure{http.StatusNotFound, "missing", err} }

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
		if refusal.Code == http.StatusUnauthorized { // for which fluxctl would show only its own words, of Weave Cloud
			class.code = http.StatusForbidden
		}
	} else if idle, ok := errors.AsType[*controller.NotLeadingError](err); ok {
		problem, class = idle.Problem, failure{code: http.StatusInternalServerError, kind: "server"}
	}
	help := strings.TrimSpace(problem.Message+"\n"+problem.Hint) + "\n"
	switch {
	case strings.Contains(accept, "application/json"):
		return reply{
			class.code, jsonReply(map[string]string{"type": class.kind, "help": help, "error": problem.Message}).body,
		}, "application/json; charset=utf-8"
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
