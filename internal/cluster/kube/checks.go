package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/version"
)

// Version asks the server for its version.
func (c *Client) Version(ctx context.Context) (string, error) {
	info, err := getJSON[version.Info](ctx, c, request{path: "/version", timeout: discoveryTimeout})
	return info.GitVersion, err
}

// TryWatch opens a watch of one second, and fails unless its end comes through on time.
func (c *Client) TryWatch(ctx context.Context, query Query) error {
	r := query.request(metadataOnly)
	r.timeout = time.Second + watchGrace
	r.query.Set("watch", "true")
	r.query.Set("timeoutSeconds", "1")
	err := c.stream(ctx, r, func(reply *http.Response) error {
		_, err := io.Copy(io.Discard, reply.Body)
		return err
	})
	if _, late := errors.AsType[deadlineError](err); late {
		return errors.New("a watch was opened and then went silent")
	}
	return err
}
