package kube

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// Event is what kubectl describe shows under an object.
type Event struct {
	Subject         object.ID
	Version, UID    string
	Warning         bool
	Reason, Message string
	// Component is who reports it, if that is not weir.
	Component   string
	Annotations map[string]string
}

// Record creates an Event.
func (w Writer) Record(ctx context.Context, e Event) error {
	const maxMessage = 1000
	now, kind := time.Now().UTC().Format(time.RFC3339), "Normal"
	if e.Warning {
		kind = "Warning"
	}
	// The server keeps the Events of cluster-scoped objects in "default".
	ref := Events.At(cmp.Or(e.Subject.Namespace, "default"), fmt.Sprintf("weir.%016x", rand.Uint64()))
	_, err := w.Create(ctx, ref, object.Fields{
		"apiVersion": "v1", "kind": "Event", "metadata": metav1.ObjectMeta{Name: ref.Name, Annotations: e.Annotations},
		"involvedObject": map[string]string{
			"apiVersion": e.Subject.APIVersion(e.Version), "kind": e.Subject.Kind,
			"namespace": e.Subject.Namespace, "name": e.Subject.Name, "uid": e.UID,
		},
		"type": kind, "reason": e.Reason, "message": strings.ToValidUTF8(e.Message[:min(len(e.Message), maxMessage)], ""),
		"source":         map[string]string{"component": cmp.Or(e.Component, "weir")},
		"firstTimestamp": now, "lastTimestamp": now, "count": 1,
	})
	return err
}
