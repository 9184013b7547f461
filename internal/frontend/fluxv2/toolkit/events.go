package toolkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
)

// Event is news of an object, as the controller that weir stands in for would give it.
type Event struct {
	Of              *Head
	Controller      string
	Failure         bool
	Reason, Message string
	// Metadata has keys such as "revision", which get the object's API group before them.
	Metadata map[string]string
	// Routine is for a success that changed nothing. Only the Alerts get it, for the status of a commit.
	Routine bool
}

// Recorder writes Events, and passes them on to the Alerts. Neither holds anything else up: when too many wait, the rest
// are only in the log and in status.
type Recorder struct {
	client         *kube.Client
	address        string
	log            *slog.Logger
	stored, posted chan *Event
	// These two are nil until they are asked for.
	alerted, diverted chan *Event
}

const backlog = 4096

// NewRecorder returns a Recorder that also posts each event to a notification-controller, unless the address is empty.
func NewRecorder(client *kube.Client, address string, log *slog.Logger) *Recorder {
	return &Recorder{
		client: client, address: address, log: log,
		stored: make(chan *Event, backlog), posted: make(chan *Event, backlog),
	}
}

// Subscribe gives each event to the Alerts of this process. It may be called once, before any is passed to them.
func (r *Recorder) Subscribe() <-chan *Event {
	r.alerted = make(chan *Event, backlog)
	return r.alerted
}

// Divert gives the caller each event that is meant for the Alerts, to pass on to whichever replica has those. It may be
// called once, before any is recorded.
func (r *Recorder) Divert() <-chan *Event {
	r.diverted = make(chan *Event, backlog)
	return r.diverted
}

// Record queues an event for the cluster, the Alerts and the notification-controller. It does not block.
func (r *Recorder) Record(e Event) {
	if r.diverted != nil {
		offer(r.diverted, &e)
	} else {
		offer(r.alerted, &e)
	}
	if !e.Routine {
		offer(r.stored, &e)
	}
	if r.address != "" {
		offer(r.posted, &e)
	}
}

// Alert gives the Alerts an event that was diverted, here or on another replica. It does not block.
func (r *Recorder) Alert(e Event) { offer(r.alerted, &e) }

// offer drops the event if the queue is full or nil.
func offer(queue chan<- *Event, e *Event) {
	select {
	case queue <- e:
	default:
	}
}

// Run stores and posts the queued events, in order, until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	serve := func(queue chan *Event, send func(context.Context, Event) error) {
		var last string
		for {
			select {
			case <-ctx.Done():
				return
			case e := <-queue:
				err := send(ctx, *e)
				if err != nil && ctx.Err() == nil && err.Error() != last {
					last = err.Error()
					r.log.Warn("cannot send an event", "object", Name(e.Of.ID()), "error", redact.URLs(last))
				}
			}
		}
	}
	var senders sync.WaitGroup
	senders.Go(func() { serve(r.stored, r.store) })
	senders.Go(func() { serve(r.posted, r.post) })
	senders.Wait()
}

func (e Event) metadata() map[string]string {
	all := map[string]string{}
	for key, value := range e.Of.Annotations {
		if strings.HasPrefix(key, "event.toolkit.fluxcd.io/") {
			all[key] = value
		}
	}
	for key, value := range e.Metadata {
		if value != "" {
			all[e.Of.Ref.Group+"/"+key] = value
		}
	}
	return all
}

func (r *Recorder) store(ctx context.Context, e Event) error {
	err := kube.Writer{Client: r.client, Manager: e.Controller}.Record(ctx, kube.Event{
		Subject: e.Of.ID(), Version: e.Of.Ref.Version, UID: string(e.Of.UID), Warning: e.Failure,
		Reason: e.Reason, Message: e.Message, Component: e.Controller, Annotations: e.metadata(),
	})
	if kube.NamespaceTerminating(err) || kube.MissingNamespace(err) {
		return nil
	}
	return err
}

// The severities of a Notification.
const (
	SeverityInfo  = "info"
	SeverityError = "error"
)

// Notification is an event as notification-controller takes it, and as a generic Provider gets it.
type Notification struct {
	InvolvedObject      core.ObjectReference `json:"involvedObject"`
	Severity            string               `json:"severity"`
	Timestamp           metav1.Time          `json:"timestamp"`
	Message             string               `json:"message"`
	Reason              string               `json:"reason"`
	Metadata            map[string]string    `json:"metadata,omitempty"`
	ReportingController string               `json:"reportingController"`
	ReportingInstance   string               `json:"reportingInstance,omitempty"`
}

// Notification gives the event in that form.
func (e Event) Notification() Notification {
	n := Notification{
		InvolvedObject: core.ObjectReference{
			APIVersion: e.Of.Ref.APIVersion(e.Of.Ref.Version), Kind: e.Of.Ref.Kind,
			Namespace: e.Of.Namespace, Name: e.Of.Name, UID: e.Of.UID, ResourceVersion: e.Of.ResourceVersion,
		},
		Severity: SeverityInfo, Timestamp: metav1.Now(), Message: e.Message, Reason: e.Reason, Metadata: e.metadata(),
		ReportingController: e.Controller,
	}
	if e.Failure {
		n.Severity = SeverityError
	}
	return n
}

func (r *Recorder) post(ctx context.Context, e Event) error {
	const tries = 3
	body, err := json.Marshal(e.Notification())
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		err = r.postOnce(ctx, body)
		if err == nil || try == tries || !pace.Sleep(ctx, pace.Backoff(try)) {
			return err
		}
	}
}

func (r *Recorder) postOnce(ctx context.Context, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// It answers 429 to a repeat, which it drops on purpose.
	if response.StatusCode >= http.StatusInternalServerError {
		return errors.New("notification-controller answered " + response.Status)
	}
	return nil
}

// WaitingReason is that of the Event for a commit that waits for approval or a window. Its status on a git host is pending.
const WaitingReason = "CommitWaiting"
