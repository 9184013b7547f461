package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// DefaultTail is how many lines of each log are given unless the caller says.
	DefaultTail = 200
	// mostLogRequests bounds those that are served at once, each of which may follow many containers.
	mostLogRequests = 64
)

func showTree(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.Tree, error) { return treeOf(r, d) })
}

func treeOf(r *http.Request, d controller.Target) (status.Tree, error) {
	if !r.URL.Query().Has("id") {
		return d.Tree(r.Context(), nil)
	}
	pattern, err := object.ParsePattern(r.URL.Query().Get("id"))
	if err != nil {
		return status.Tree{}, badRequest{err}
	}
	return d.Tree(r.Context(), &pattern)
}

// clustersOf reads as the caller. Their token is never sent to another cluster, whose address a tenant may have chosen.
func (routes Routes) clustersOf(r *http.Request) (inspect.Clusters, error) {
	token := access.KubernetesToken(r)
	if token == "" {
		return nil, &access.Refusal{Code: http.StatusUnauthorized, HintedError: object.HintedError{
			Err: errors.New("Events and logs are shown only to a caller who may read them in Kubernetes, " +
				"and that takes a token"),
			Hint: "Sign in with a Kubernetes token, or use weir events and weir logs, which read with your kubeconfig.",
		}}
	}
	client, err := routes.Cluster.WithToken(token)
	return func(cluster string) (*kube.Client, error) {
		if cluster != "" {
			return nil, fmt.Errorf("it is in another cluster, %s, which only weir events and weir logs can read", cluster)
		}
		return client, nil
	}, err
}

func (routes Routes) listEvents(d controller.Target) http.HandlerFunc {
	return answer(func(r *http.Request) (status.ClusterEvents, error) {
		clusters, err := routes.clustersOf(r)
		if err != nil {
			return status.ClusterEvents{}, err
		}
		tree, err := treeOf(r, d)
		if err != nil {
			return status.ClusterEvents{}, err
		}
		return inspect.Events(r.Context(), clusters, tree)
	})
}

// logStream answers with one status.LogLine to a line.
func (routes Routes) logStream(d controller.Target) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case routes.logSlots <- struct{}{}:
			defer func() { <-routes.logSlots }()
		default:
			writeJSON(w, http.StatusTooManyRequests, Failure{
				Message: "the daemon is serving too many logs", Hint: "Try again, or use kubectl logs.",
			})
			return
		}
		lines, err := routes.readLogs(r, d)
		if err != nil {
			writeError(w, err)
			return
		}
		writeLines(w, lines)
	}
}

// readLogs starts to read those that a request asks for. The caller must drain the channel.
func (routes Routes) readLogs(r *http.Request, d controller.Target) (<-chan status.LogLine, error) {
	query, err := parseLogQuery(r.URL.Query())
	if err != nil {
		return nil, err
	}
	clusters, err := routes.clustersOf(r)
	if err != nil {
		return nil, err
	}
	tree, err := treeOf(r, d)
	if err != nil {
		return nil, err
	}
	logs, err := inspect.LogsOf(tree, query.Container)
	if err != nil {
		return nil, err
	}
	lines := make(chan status.LogLine, 64)
	go func() {
		defer close(lines)
		inspect.ReadLogs(r.Context(), clusters, logs, query, func(line status.LogLine) { lines <- line })
	}()
	return lines, nil
}

// writeLines goes on to the last line even if the caller has left, which ends the request's context and so the lines.
func writeLines(w http.ResponseWriter, lines <-chan status.LogLine) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	control, encoder := http.NewResponseController(w), json.NewEncoder(w)
	for {
		line, more := status.LogLine{}, true
		select {
		case line, more = <-lines:
		case <-time.After(heartbeat):
		}
		if !more {
			return
		}
		_ = control.SetWriteDeadline(time.Now().Add(time.Minute))
		_ = encoder.Encode(line)
		if len(lines) == 0 {
			_ = control.Flush()
		}
	}
}

func parseLogQuery(query url.Values) (kube.LogQuery, error) {
	tail, errTail := strconv.Atoi(cmp.Or(query.Get("tail"), strconv.Itoa(DefaultTail)))
	since, errSince := pace.ParseDuration(cmp.Or(query.Get("since"), "0s"))
	if errTail != nil || errSince != nil {
		return kube.LogQuery{}, badRequest{errors.New("tail must be a whole number, and since a time such as 5m")}
	}
	return kube.LogQuery{
		Container: query.Get("container"), Tail: tail, Since: since,
		Previous: query.Get("previous") == "true", Follow: query.Get("follow") == "true",
	}, nil
}
