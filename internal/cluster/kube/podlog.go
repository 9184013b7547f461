package kube

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// LogQuery selects a part of a container's log.
type LogQuery struct {
	Container string
	// Tail is how many of the last lines to begin with. A negative number is all.
	Tail int
	// Since, unless it is zero, leaves out the lines that are older.
	Since time.Duration
	// Previous is for the container's run before its last restart, and Follow goes on until the container ends.
	Previous, Follow bool
}

// ReadLog passes on each line of a pod's log. A very long line comes in parts.
func (c *Client) ReadLog(ctx context.Context, pod Ref, q LogQuery, visit func(line string)) error {
	const longestLine, longestRead, longestFollow = 64 << 10, 10 * time.Minute, 24 * time.Hour
	r := request{path: pod.url() + "/log", accept: "*/*", once: true, timeout: longestRead, query: url.Values{
		"container": {q.Container}, "previous": {strconv.FormatBool(q.Previous)}, "follow": {strconv.FormatBool(q.Follow)},
	}}
	if q.Tail >= 0 {
		r.query.Set("tailLines", strconv.Itoa(q.Tail))
	}
	if q.Since > 0 {
		r.query.Set("sinceSeconds", strconv.Itoa(max(int(q.Since.Seconds()), 1)))
	}
	if q.Follow {
		r.timeout = longestFollow
	}
	return c.stream(ctx, r, func(reply *http.Response) error {
		lines := bufio.NewReaderSize(reply.Body, longestLine)
		for {
			line, _, err := lines.ReadLine()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			visit(string(line))
		}
	})
}
