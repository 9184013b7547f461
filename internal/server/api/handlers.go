package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Holds is the list of held deletions.
type Holds struct {
	Held []status.Hold `json:"held"`
}

// Confirmations is a request to make held deletions.
type Confirmations struct {
	Confirm []status.Confirmation `json:"confirm"`
}

// Checks is what the doctor found.
type Checks struct {
	Checks []status.Check `json:"checks"`
}

// Previews has a dry run for each app.
type Previews struct {
	Previews []status.Preview `json:"previews"`
}

// Workloads is the answer of the routes workloads and images.
type Workloads struct {
	Workloads []status.Workload `json:"workloads"`
}

func showStatus(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.Source, error) {
		s := d.Status(r.Context())
		s.Held = status.DataFirst(s.Held) // Those of many apps come app by app.
		if r.URL.Query().Get("brief") == "true" {
			s = s.Brief()
		}
		return s, nil
	})
}

func runDoctor(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (Checks, error) { return Checks{d.Doctor(r.Context())}, nil })
}

func listWorkloads(d controller.Target, scan bool) http.HandlerFunc {
	return answer(func(r *http.Request) (Workloads, error) {
		query := r.URL.Query()
		only, err := object.ParsePatterns(query["id"])
		if err != nil {
			return Workloads{}, badRequest{err}
		}
		limit, err := strconv.ParseUint(cmp.Or(query.Get("limit"), "0"), 10, 0)
		if err != nil {
			return Workloads{}, badRequest{errors.New("the limit must be a whole number")}
		}
		workloads, err := d.Workloads(r.Context(), update.Listing{
			Only: only, Namespace: query.Get("namespace"), Scan: scan, Limit: uint(limit),
		})
		return Workloads{workloads}, err
	})
}

func listObjects(d controller.Target) http.HandlerFunc {
	const most = 1000
	return answer(func(r *http.Request) (status.ObjectPage, error) {
		query := r.URL.Query()
		offset, errOffset := strconv.ParseUint(cmp.Or(query.Get("offset"), "0"), 10, 31)
		limit, errLimit := strconv.ParseUint(cmp.Or(query.Get("limit"), "100"), 10, 31)
		if errOffset != nil || errLimit != nil || limit > most {
			err := fmt.Errorf("the offset and the limit must be whole numbers, the limit at most %d", most)
			return status.ObjectPage{}, badRequest{err}
		}
		if query.Get("all") == "true" {
			offset, limit = 0, math.MaxInt32
		}
		selector, err := labels.Parse(query.Get("selector"))
		if err != nil {
			return status.ObjectPage{}, badRequest{err}
		}
		return d.Objects(r.Context(), controller.ObjectQuery{
			Names: query["name"], Selector: selector,
			Words: query.Get("q"), Namespace: query.Get("namespace"), Kind: query.Get("kind"),
			Health: object.Condition(query.Get("health")), Offset: int(offset), Limit: int(limit),
		})
	})
}

func preview(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (Previews, error) {
		query := r.URL.Query()
		request := controller.PreviewRequest{For: controller.Purpose(query.Get("for")), Revision: query.Get("revision")}
		if err := request.Check(); err != nil {
			return Previews{}, badRequest{err}
		}
		previews, err := d.Preview(r.Context(), request)
		return Previews{previews}, err
	})
}

func explain(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.Explanation, error) {
		pattern, err := object.ParsePattern(r.URL.Query().Get("id"))
		if err != nil {
			return status.Explanation{}, badRequest{err}
		}
		return d.Explain(r.Context(), pattern)
	})
}

func listHolds(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (Holds, error) {
		only, err := object.ParsePatterns(r.URL.Query()["id"])
		if err != nil {
			return Holds{}, badRequest{err}
		}
		held, err := d.Holds(r.Context(), only)
		return Holds{status.DataFirst(held)}, err
	})
}

func prune(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.Sync, error) {
		body, err := readBody[Confirmations](r)
		if err != nil {
			return status.Sync{}, err
		}
		return d.Prune(r.Context(), body.Confirm)
	})
}

func control(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.ControlResult, error) {
		change, err := readBody[status.ControlChange](r)
		if err != nil {
			return status.ControlResult{}, err
		}
		if err := change.Check(); err != nil {
			return status.ControlResult{}, badRequest{err}
		}
		return d.Control(r.Context(), change)
	})
}
