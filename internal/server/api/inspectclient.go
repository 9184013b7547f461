package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Objects gets all the objects that fit a query's words, namespace, names and selector.
func (c *Client) Objects(ctx context.Context, q controller.ObjectQuery) (status.ObjectPage, error) {
	query := url.Values{"all": {"true"}, "q": {q.Words}, "namespace": {q.Namespace}, "name": q.Names}
	if q.Selector != nil {
		query.Set("selector", q.Selector.String())
	}
	return call[status.ObjectPage](ctx, c, quick, http.MethodGet, "objects?"+query.Encode(), nil)
}

// Namespaces gets the namespaces that have an object.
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

// Tree gets the tree of one object, or with none, of the whole app.
func (c *Client) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	return call[status.Tree](ctx, c, slow, http.MethodGet, "tree?"+idQuery(of).Encode(), nil)
}

// Events has the daemon read the Events of a tree, with the client's token.
func (c *Client) Events(ctx context.Context, of *object.Pattern) (status.ClusterEvents, error) {
	return call[status.ClusterEvents](ctx, c, slow, http.MethodGet, "events?"+idQuery(of).Encode(), nil)
}

// Logs has the daemon read the logs of a tree's pods, with the client's token.
func (c *Client) Logs(ctx context.Context, of *object.Pattern, q kube.LogQuery, visit func(status.LogLine)) error {
	query := idQuery(of)
	query.Set("container", q.Container)
	query.Set("tail", strconv.Itoa(q.Tail))
	query.Set("since", q.Since.String())
	query.Set("previous", strconv.FormatBool(q.Previous))
	query.Set("follow", strconv.FormatBool(q.Follow))

	lines, err := c.openStream(ctx, http.MethodGet, "logs?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer lines.close()
	for {
		var line status.LogLine
		err := lines.next(&line)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("lost touch with the daemon: %w", err)
		case line.Pod != "": // An empty line is a heartbeat.
			visit(line)
		}
	}
}
