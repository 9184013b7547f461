package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func showHistory(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.History, error) {
		query := r.URL.Query()
		id, errID := patternIn(query)
		commit, errCommit := commitIn(query, "commit")
		since, errSince := timeIn(query, "since")
		until, errUntil := timeIn(query, "until")
		if err := errors.Join(errID, errCommit, errSince, errUntil); err != nil {
			return status.History{}, badRequest{err}
		}
		return d.History(r.Context(), status.HistoryQuery{
			ID: id, Namespace: query.Get("namespace"), Commit: commit, Since: since, Until: until,
		})
	})
}

func showChanges(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.Changes, error) {
		query := r.URL.Query()
		id, errID := patternIn(query)
		commit, errCommit := commitIn(query, "commit")
		from, errFrom := commitIn(query, "from")
		if commit == "" && errCommit == nil {
			errCommit = errors.New("commit is missing")
		}
		if err := errors.Join(errID, errCommit, errFrom); err != nil {
			return status.Changes{}, badRequest{err}
		}
		return d.Changes(r.Context(), status.ChangesQuery{
			Commit: commit, From: from, ID: id, Namespace: query.Get("namespace"),
		})
	})
}

// patternIn gives nil for a query that has no ID.
func patternIn(query url.Values) (id *object.Pattern, err error) {
	if text := query.Get("id"); text != "" {
		id = new(object.Pattern)
		*id, err = object.ParsePattern(text)
	}
	return id, err
}

func commitIn(query url.Values, key string) (string, error) {
	commit := strings.ToLower(query.Get(key))
	if commit != "" && !git.IsCommitID(commit) {
		return "", fmt.Errorf("%s must be the ID of a commit, such as 4f2a9c1", key)
	}
	return commit, nil
}

func timeIn(query url.Values, key string) (time.Time, error) {
	if query.Get(key) == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, query.Get(key))
	if err != nil {
		return at, fmt.Errorf("%s must be a time such as 2030-01-02T08:00:00Z", key)
	}
	return at, nil
}

// History gets the records that a query asks for.
func (c *Client) History(ctx context.Context, q status.HistoryQuery) (status.History, error) {
	return call[status.History](ctx, c, quick, http.MethodGet, "history?"+historyValues(q).Encode(), nil)
}

// Changes gets the difference between the renders of two commits. App may be empty, for the client's own.
func (c *Client) Changes(ctx context.Context, app string, q status.ChangesQuery) (status.Changes, error) {
	query := historyValues(q.Objects())
	query.Set("commit", q.Commit)
	query.Set("from", q.From)
	if app != "" {
		query.Set("app", app)
	}
	return call[status.Changes](ctx, c, slow, http.MethodGet, "changes?"+query.Encode(), nil)
}

func historyValues(q status.HistoryQuery) url.Values {
	query := url.Values{"namespace": {q.Namespace}, "commit": {q.Commit}}
	if q.ID != nil {
		query.Set("id", q.ID.String())
	}
	for key, at := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !at.IsZero() {
			query.Set(key, at.Format(time.RFC3339Nano))
		}
	}
	return query
}
