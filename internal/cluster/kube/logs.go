package kube

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// FailureLog is the end of what a container that has failed has printed.
type FailureLog struct {
	Pod, Container string
	// Cause is how the container ended.
	Cause string
	Lines []string
	// Secrets are the values that the pod was given, which the lines may have.
	Secrets redact.Secrets
}

// podsOf lists the pods of a Job, the newest first, or gives a Pod itself.
func (c *Client) podsOf(ctx context.Context, ref Ref, live *Live) (pods []*Live, err error) {
	if ref.GroupKind == object.Pod {
		return []*Live{live}, nil
	}
	if query, selects := PodsOf(live); selects && ref.GroupKind == object.Job {
		_, err = c.List(ctx, query, func(pod *Live) bool {
			pods = append(pods, pod)
			return true
		})
	}
	slices.SortFunc(pods, func(a, b *Live) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, err
}

func containersOf(pod *Live) []object.Fields {
	status := pod.Fields().Map("status")
	return slices.Concat(status.Maps("initContainerStatuses"), status.Maps("containerStatuses"))
}

// HasRunningContainer reports whether a Job or a Pod has a container that runs. A custom resource counts as at work, since that
// cannot be told of it.
func (c *Client) HasRunningContainer(ctx context.Context, ref Ref, live *Live) (bool, error) {
	if ref.GroupKind != object.Job && ref.GroupKind != object.Pod {
		return ref.Runs(), nil
	}
	pods, err := c.podsOf(ctx, ref, live)
	runs := func(container object.Fields) bool { return container.Map("state", "running") != nil }
	return slices.ContainsFunc(pods, func(pod *Live) bool { return slices.ContainsFunc(containersOf(pod), runs) }), err
}

// LogOfFailure finds the container of a Job or a Pod that failed last. If there is none, it gives the zero value.
// It gives no lines unless the Secrets of the pod can be read too, since they could not be masked.
func (c *Client) LogOfFailure(ctx context.Context, ref Ref) (log FailureLog, err error) {
	live, err := c.Get(ctx, ref)
	if err != nil {
		return log, err
	}
	pods, err := c.podsOf(ctx, ref, live)
	for _, pod := range pods {
		for _, container := range containersOf(pod) {
			ended := container.Map("state", "terminated")
			if code, _ := ended["exitCode"].(int64); code != 0 {
				log = FailureLog{Pod: pod.Name, Container: container.Text("name"), Cause: fmt.Sprint("exit code ", code)}
				return c.withLines(ctx, pod, log)
			}
		}
	}
	return log, err
}

func (c *Client) withLines(ctx context.Context, pod *Live, log FailureLog) (FailureLog, error) {
	for _, use := range object.PodUses(pod.Fields().Map("spec")) {
		if use.GroupKind != object.Secret {
			continue
		}
		secret, err := c.Get(ctx, Secrets.At(pod.Namespace, use.Name))
		if err == nil {
			log.Secrets = append(log.Secrets, object.SecretValues(secret.Fields())...)
		} else if !use.Optional || !apierrors.IsNotFound(err) {
			return log, err
		}
	}

	const lines, lineLength = "10", 300
	reply, err := c.do(ctx, request{
		path: Pods.At(pod.Namespace, pod.Name).url() + "/log", accept: "*/*", once: true,
		query: url.Values{"container": {log.Container}, "tailLines": {lines}, "limitBytes": {"65536"}},
	})
	if err != nil {
		return log, err
	}
	// Secrets are masked before a line is cut, which could leave a part of one.
	for line := range strings.Lines(log.Secrets.Redact(strings.ToValidUTF8(string(reply.body), "?"))) {
		text := slices.DeleteFunc([]rune(strings.ReplaceAll(line, "\t", " ")), unicode.IsControl)
		if len(text) > lineLength {
			text = append(text[:lineLength], '…')
		}
		log.Lines = append(log.Lines, string(text))
	}
	return log, nil
}
