package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// mostLogs bounds the containers of one request, each of which takes a connection to a kubelet.
const mostLogs = 50

// Log names the log of one container.
type Log struct {
	pod       *status.Node
	container string
}

// LogsOf finds the containers of a tree's pods, or those of them that have a name.
func LogsOf(tree status.Tree, container string) ([]Log, error) {
	var logs []Log
	var names []string
	for node := range status.Walk(tree.Nodes) {
		for _, name := range node.Containers {
			names = append(names, name)
			if container == "" || container == name {
				logs = append(logs, Log{node, name})
			}
		}
	}
	switch {
	case len(names) == 0 && len(tree.Problems) > 0:
		return nil, errors.New("no pod was found, but " + tree.Problems[0].Message)
	case len(names) == 0:
		return nil, &object.HintedError{
			Err:  errors.New("there is no pod"),
			Hint: "If there should be one, weir events may say why.",
		}
	case len(logs) == 0:
		slices.Sort(names)
		return nil, fmt.Errorf("no pod has a container %s; they have %s", container, object.FirstFew(slices.Compact(names)))
	case len(logs) > mostLogs:
		return nil, &object.HintedError{
			Err:  fmt.Errorf("there are %d containers, and at most %d are read at once", len(logs), mostLogs),
			Hint: "Name one workload, pod or container. weir tree lists them.",
		}
	}
	return logs, nil
}

// ReadLogs passes on the lines of each log in turn, or if it follows them, as they come. The calls do not overlap.
func ReadLogs(ctx context.Context, clusters Clusters, logs []Log, query kube.LogQuery, visit func(status.LogLine)) {
	var mu sync.Mutex
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, log := range logs {
		send := func(line status.LogLine) {
			mu.Lock()
			defer mu.Unlock()
			line.Pod, line.Container = log.pod.Object.Name, log.container
			visit(line)
		}
		readers.Go(func() {
			err := log.read(ctx, clusters, query, func(text string) { send(status.LogLine{Text: text}) })
			if err != nil && ctx.Err() == nil {
				send(status.LogLine{Error: kube.Explain(err, nil, false)})
			}
		})
		if !query.Follow {
			readers.Wait()
		}
	}
}

func (l Log) read(ctx context.Context, clusters Clusters, query kube.LogQuery, visit func(string)) error {
	client, err := clusters(l.pod.Cluster)
	if err != nil {
		return err
	}
	query.Container = l.container
	return client.ReadLog(ctx, kube.Pods.At(l.pod.Object.Namespace, l.pod.Object.Name), query, visit)
}
