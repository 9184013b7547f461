// Package webhook verifies webhooks, and takes the push events of GitHub, GitLab, Gitea and Bitbucket.
//
// Its Handler reads nothing from a payload. A push only asks for a fetch, so one that is replayed does no harm.
package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/weir-gitops/weir/internal/document"
)

// maxBody is the most that GitHub sends.
const maxBody = 25 << 20

// Handler answers a POST to any path.
type Handler struct {
	// SecretFile is read for each request, so that it can rotate.
	SecretFile string
	Pushed     func(context.Context) error
	Log        *slog.Logger
}

// ReadSecret reads the secret from a file. It refuses an empty one, with which anyone could sign.
func ReadSecret(file string) ([]byte, error) {
	secret, err := document.ReadLine(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read --webhook-secret-file: %w", err)
	}
	return []byte(secret), nil
}

// sender is known by the header that names its event. Gitea sends GitHub's too, so it comes first.
type sender struct {
	name, header string
	pushes       []string
	verify       Verifier
}

var senders = []sender{
	{"Gitea", "X-Gitea-Event", []string{"push", "create"}, fromGitea},
	{"GitHub", "X-GitHub-Event", []string{"push", "create"}, Signed(sha256.New, "X-Hub-Signature-256", "sha256=")},
	{"GitLab", "X-Gitlab-Event", []string{"Push Hook", "Tag Push Hook", "System Hook"}, FromGitLab},
	{
		"Bitbucket", "X-Event-Key", []string{"repo:push", "repo:refs_changed", "pr:merged", "mirror:repo_synchronized"},
		Signed(sha256.New, "X-Hub-Signature", "sha256="),
	},
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	code, text := h.serve(r)
	w.Header().Set("Allow", http.MethodPost)
	http.Error(w, text, code) // which is plain text, whatever the code
}

func (h Handler) serve(r *http.Request) (int, string) {
	i := slices.IndexFunc(senders, func(s sender) bool { return r.Header.Get(s.header) != "" })
	switch {
	case r.Method != http.MethodPost:
		return http.StatusMethodNotAllowed, "a webhook is a POST"
	case i < 0:
		return http.StatusBadRequest, "no header names an event of GitHub, GitLab, Gitea or Bitbucket"
	case r.Header.Get("X-Event-Key") == "diagnostics:ping" && r.Header.Get("X-Hub-Signature") == "":
		return http.StatusOK, "reached, and not verified: Bitbucket did not sign this test"
	}
	secret, err := ReadSecret(h.SecretFile)
	if err != nil {
		h.Log.Error(err.Error())
		return http.StatusInternalServerError, "the daemon cannot read its webhook secret"
	}
	from := senders[i]
	genuine, err := from.verify(secret, r)
	_, large := errors.AsType[*http.MaxBytesError](err)
	switch {
	case large:
		return http.StatusRequestEntityTooLarge, "the body is over 25 MiB"
	case err != nil:
		return http.StatusBadRequest, "the body is cut short"
	case !genuine:
		h.Log.Debug("refused a webhook", "sender", from.name)
		return http.StatusUnauthorized, "the signature is missing or does not match: give " + from.name +
			" the secret in --webhook-secret-file"
	case !slices.Contains(from.pushes, r.Header.Get(from.header)):
		return http.StatusOK, "verified, and not a push"
	}
	if err := h.Pushed(r.Context()); err != nil {
		h.Log.Warn("cannot pass a push on to the leader", "error", err.Error())
		return http.StatusServiceUnavailable, "this replica cannot tell the leader"
	}
	h.Log.Info("told of a push", "sender", from.name)
	return http.StatusAccepted, "fetching"
}
