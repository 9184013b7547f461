package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Objects gets all that fit a query's words, namespace, names and selector.
func (c *Client) Objects(ctx context.Context, q controller.ObjectQuery) (status.ObjectPage, error) {
	query := url.Values{"all": {"true"}, "q": {q.Words}, "namespace": {q.Namespace}, "name": q.Names}
	if q.Selector != nil {
		query.Set("selector", q.Selector.String())
	}
	return call[status.ObjectPage](ctx, c, quick, http.MethodGet, "objects?"+query.Encode(), nil)
}

// Namespaces gets those that have an object.
func (c *Client) Namespaces(ctx context.Context) (names []string, err error) {
	page, err := call[status.ObjectPage](ctx, c, quick, http.MethodGet, "objects?limit=0", nil)
	for _, namespace := range page.Namespaces {
		names = append(names, namespace.Name)
	}
	return names, err
}

func idQuery(of *object.Pattern) url.Values {
	if of == nil {
		return url.Values{}
	}
	return url.Values{"id": {of.String()}}
}

// Tree gets that of one object, or with none, of the whole app.
func (c *Client) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	return call[status.Tree](ctx, c, slow, http.MethodGet, "tree?"+idQuery(of).Encode(), nil)
}

// Events has the daemon read those of a tree, with the client's token.
func (c *Client) Events(ctx context.Context, of *object.Pattern) (status.ClusterEvents, error) {
	return call[status.ClusterEvents](ctx, c, slow, http.MethodGet, "events?"+idQuery(of).Encode(), nil)
}

// Logs has the daemon read those of a tree's pods, with the client's token.
func (c *Client) Logs(ctx context.Context, of *object.Pattern, q kube.LogQuery, visit func(status.LogLine)) error {
	query := idQuery(of)
	query.Set("container", q.Container)
	query.Set("tail", strconv.Itoa(q.Tail))
	query.Set("since", q.Since.String())
	query.Set("previous", strconv.FormatBool(q.Previous))
	query.Set("follow", strconv.FormatBool(q.Follow))

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("it has said nothing for %s", silence)) })
	defer watchdog.Stop()
	answer, err := c.open(ctx, http.MethodGet, "logs?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer answer.Close()
	for decoder := json.NewDecoder(answer); ; watchdog.Reset(silence) {
		var line status.LogLine
		if err := decoder.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("lost touch with the daemon: %w", cause(ctx, err))
		}
		watchdog.Stop() // A pager may keep the next call waiting.
		if line.Pod != "" {
			visit(line)
		}
	}
}
