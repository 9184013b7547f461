package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/pace"
)

const (
	pageSize = 500
	// pageShrink is how much smaller a page is asked for after one is cut or times out.
	pageShrink = 5

	metadataList = jsonType + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + jsonType
	metadataOnly = jsonType + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + jsonType
)

// Query selects objects of one resource. With no namespace it spans all.
type Query struct {
	Resource
	Namespace string
	Labels    string
	Name      string
	// Fields is a field selector, for a query with no Name.
	Fields       string
	MetadataOnly bool
}

func (q Query) request(accept string) request {
	r := request{path: q.path(q.Namespace, ""), query: url.Values{}, once: true}
	if q.Labels != "" {
		r.query.Set("labelSelector", q.Labels)
	}
	if q.Name != "" {
		r.query.Set("fieldSelector", "metadata.name="+q.Name)
	} else if q.Fields != "" {
		r.query.Set("fieldSelector", q.Fields)
	}
	if q.MetadataOnly {
		r.accept = accept
	}
	return r
}

// List visits the objects, page by page and one in memory at a time, until
// visit returns false. It returns the list's resourceVersion. If a page has to
// be asked for again, visit sees some objects twice.
func (c *Client) List(ctx context.Context, q Query, visit func(*Live) bool) (string, error) {
	r := q.request(metadataList)
	size, retries := pageSize, 0
	for {
		r.query.Set("limit", strconv.Itoa(size))
		var page metav1.ListMeta
		err := c.stream(ctx, r, func(reply *http.Response) (err error) {
			page, err = readPage(reply.Body, visit)
			return err
		})
		switch {
		case err == nil && page.Continue == "":
			return page.ResourceVersion, nil
		case err == nil:
			r.query.Set("continue", page.Continue)
			retries = 0
		case tooBig(err) && size > 1 && ctx.Err() == nil:
			size = max(size/pageShrink, 1)
		case transient(err) && retries < quickRetries:
			if !pace.Sleep(ctx, quickRetryDelay<<retries) {
				return "", err
			}
			retries++
		default:
			return "", err
		}
	}
}

// tooBig reports whether a smaller page might get through.
func tooBig(err error) bool {
	code := statusOf(err).Code
	return code == http.StatusGatewayTimeout || code == http.StatusBadGateway ||
		Unreachable(err) && !errors.Is(err, syscall.ECONNREFUSED)
}

// readPage decodes a list as it arrives. If visit stops it, there is no next page.
func readPage(body io.Reader, visit func(*Live) bool) (page metav1.ListMeta, err error) {
	decoder := json.NewDecoder(body)
	if _, err := decoder.Token(); err != nil {
		return page, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&page)
		case key == "items":
			var more bool
			more, err = readItems(decoder, visit)
			if err == nil && !more {
				return metav1.ListMeta{}, nil
			}
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return page, err
		}
	}
	_, err = decoder.Token() // without the closing brace, the list was cut
	return page, err
}

// readItems reports false if visit has stopped it.
func readItems(decoder *json.Decoder, visit func(*Live) bool) (bool, error) {
	open, err := decoder.Token()
	if err != nil || open == nil { // An empty list may have null for its items.
		return true, err
	}
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return false, err
		}
		live, err := parseLive(item)
		if err != nil || !visit(live) {
			return false, err
		}
	}
	_, err = decoder.Token()
	return true, err
}
