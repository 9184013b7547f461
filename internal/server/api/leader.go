package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// maxRepeats ends a request that no leader lives long enough to answer.
const maxRepeats = 5

// Leader is the way to whichever replica leads. Several goroutines may use it at once.
type Leader interface {
	// Address is the HOST:PORT at which the leader was last reached.
	Address() string
	// Renew returns the same address if that still leads to the leader. Otherwise it waits for the next leader, and
	// returns a new one. Its error says what has become of the daemon.
	Renew(ctx context.Context, address string) (string, error)
}

// Follow has the client send each request to the leader of the moment.
func (c *Client) Follow(leader Leader) { c.leader = leader }

// at gives a client that stays at one address.
func (c *Client) at(address string) *Client {
	fixed, base := *c, *c.base
	base.Host = address
	fixed.base, fixed.leader = &base, nil
	return &fixed
}

// errFailed makes repeat look for a new leader after a report that has errors, since a daemon that stops during a
// sync answers with one. It never reaches the caller.
var errFailed = errors.New("the report has errors")

// lost is the error for a daemon that went away during a request.
// It is no UnreachableError, since the daemon may have acted.
func lost(gone error) error {
	problem := app.Problem(gone)
	return &object.HintedError{Err: errors.New(problem.Message), Hint: problem.Hint}
}

// repeat makes a request, and makes it again each time that it has failed and the leader has changed.
func (c *Client) repeat(ctx context.Context, request func(*Client) error) error {
	if c.leader == nil {
		return request(c)
	}
	address := c.leader.Address()
	for repeats := 0; ; repeats++ {
		err := request(c.at(address))
		if err == nil || ctx.Err() != nil || repeats == maxRepeats {
			return err
		}
		next, gone := c.leader.Renew(ctx, address)
		if gone != nil {
			return lost(gone)
		}
		if next == address {
			return err
		}
		address = next
	}
}

// once is for a request that must not be made twice. It first makes sure of the leader, since the user may have taken
// long over a question.
func (c *Client) once(ctx context.Context, request func(*Client) error) error {
	if c.leader == nil {
		return request(c)
	}
	address, err := c.leader.Renew(ctx, c.leader.Address())
	if err != nil {
		return err
	}
	err = request(c.at(address))
	if err == nil || ctx.Err() != nil {
		return err
	}
	if _, gone := c.leader.Renew(ctx, address); gone != nil {
		return lost(gone)
	}
	return err
}

// send repeats only a request that changes nothing.
func (c *Client) send(ctx context.Context, method string, request func(*Client) error) error {
	if method == http.MethodGet || method == http.MethodHead {
		return c.repeat(ctx, request)
	}
	return c.once(ctx, request)
}

// followSync takes a sync from one leader to the next, and joins their reports.
func (c *Client) followSync(
	ctx context.Context, timeout float64, request func(c *Client, timeout float64) (status.Event, error),
) (status.Sync, error) {
	var report *status.Sync
	began := time.Now()
	err := c.repeat(ctx, func(c *Client) error {
		last, err := request(c, timeLeft(timeout, began))
		if last.Report == nil {
			return err
		}
		if report != nil {
			*last.Report = report.Merge(*last.Report)
		}
		report = last.Report
		if report.Failed() {
			return errFailed
		}
		return nil
	})
	if report == nil || err != nil && !errors.Is(err, errFailed) {
		return status.Sync{}, err
	}
	return *report, nil
}

// timeLeft is what the next leader gets of a timeout in seconds. Zero, which is the daemon's default, stays zero.
func timeLeft(timeout float64, began time.Time) float64 {
	return max(timeout-time.Since(began).Truncate(time.Second).Seconds(), min(timeout, 1))
}

// continuedRelease takes a release from one leader to the next, as when weir releases its own image.
type continuedRelease struct {
	request  update.Request
	observer status.Observer
	began    time.Time
	// observed is the last report that the observer has had. The later ones only add to its stages and problems.
	observed status.ImageUpdate
	// report and err are how the last request ended.
	report status.ImageUpdate
	err    error
}

// ask repeats only the release of a given image that has been committed. The next leader finds that git has it, and
// goes on to the other stages. A rollback, or a request for the newest image, could make a second commit.
func (r *continuedRelease) ask(ctx context.Context, c *Client) error {
	committed := r.observed.Revision.Commit != "" && !r.observed.Review
	if r.err != nil && (r.request.Image == "" || !committed) {
		return r.err
	}
	request := r.request
	request.TimeoutSeconds = timeLeft(request.TimeoutSeconds, r.began)
	earlier := r.observed
	observe := func(event status.Event) {
		if event.Release != nil {
			if len(event.Release.Stages) <= len(earlier.Stages) && committed {
				return
			}
			r.observed = continued(earlier, *event.Release)
			*event.Release = r.observed
		}
		r.observer(event)
	}

	var last status.Event
	last, r.err = follow(ctx, c, "release", request, observe, "It may have been committed, and gone on. See: weir history")
	if r.err != nil {
		return r.err
	}
	r.report = continued(earlier, *cmp.Or(last.Release, &status.ImageUpdate{}))
	if r.report.Failed() {
		r.err = errFailed
	}
	return r.err
}

// continued adds to a report the stages that it lacks. The next one's last stage is always among them, since that may
// be a failure.
func continued(report, next status.ImageUpdate) status.ImageUpdate {
	if len(report.Stages) == 0 {
		return next
	}
	known := min(len(report.Stages), max(len(next.Stages)-1, 0))
	report.Stages = slices.Concat(report.Stages, next.Stages[known:])
	report.Problems = slices.Clip(report.Problems)
	for _, problem := range next.Problems {
		if !slices.Contains(report.Problems, problem) {
			report.Problems = append(report.Problems, problem)
		}
	}
	report.Done = next.Done
	return report
}

// leaderTransport holds a browser's request during a change of leader, so that the page loses none.
type leaderTransport struct{ client *Client }

func (t leaderTransport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	err = t.client.send(request.Context(), request.Method, func(c *Client) error {
		routed := request.Clone(request.Context())
		routed.URL.Host = c.base.Host
		response, err = c.http.Transport.RoundTrip(routed) //nolint:bodyclose // the caller closes it
		return err
	})
	return response, err
}
