package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/status"
)

// protocol begins each path. A change that another release would misread takes a new one. Replicas that differ in it cannot
// reach each other, so the leader keeps all clusters until an upgrade has ended.
const protocol = "/v1/"

// Method is a question of type Q that one replica asks another, with an answer of type A. Both travel as JSON.
type Method[Q, A any] struct{ Name string }

// frame is one line of a reply. The last has no event.
type frame[A any] struct {
	Event  *status.Event `json:",omitempty"`
	Answer *A            `json:",omitempty"`
	Error  string        `json:",omitempty"`
}

// ErrNoAnswer is in every error of Ask. The question may have been acted on all the same.
var ErrNoAnswer = errors.New("does not answer")

var (
	errNotServed  = errors.New("it is starting or stopping")
	errNotLeading = errors.New("it does not lead")
)

// Ask waits for the answer until ctx ends. A nil peer is a leader that is not known.
func (m Method[Q, A]) Ask(ctx context.Context, peer *Peer, question Q) (A, error) {
	return m.Stream(ctx, peer, question, func(status.Event) {})
}

// Stream is Ask for an answer that events come before.
func (m Method[Q, A]) Stream(ctx context.Context, peer *Peer, question Q, observer status.Observer) (answer A, err error) {
	if peer == nil {
		return answer, fmt.Errorf("the leader %w: none has been in touch with this replica", ErrNoAnswer)
	}
	err = m.exchange(ctx, peer, question, observer, &answer)
	if wrapped, is := errors.AsType[*url.Error](err); is {
		err = wrapped.Err
	}
	if err != nil {
		return answer, fmt.Errorf("replica %s %w: %w", peer.Name, ErrNoAnswer, err)
	}
	return answer, nil
}

func (m Method[Q, A]) exchange(ctx context.Context, peer *Peer, question Q, observer status.Observer, answer *A) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	address := "https://" + peer.address + protocol + m.Name
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := peer.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	lines := json.NewDecoder(response.Body)
	for {
		line := frame[A]{Answer: answer}
		err := lines.Decode(&line)
		switch {
		case err != nil:
			return err
		case line.Error != "":
			return errors.New(line.Error)
		case line.Event == nil:
			return nil
		}
		observer(*line.Event)
	}
}

// Serve answers the method until life ends.
func (m Method[Q, A]) Serve(life context.Context, g *Group, answer func(context.Context, Q) (A, error)) {
	m.ServeStream(life, g, func(ctx context.Context, question Q, _ status.Observer) (A, error) {
		return answer(ctx, question)
	})
}

// ServeAsLeader is Serve for what only the leader knows. A process that has been paused may no longer be that.
func (m Method[Q, A]) ServeAsLeader(life context.Context, g *Group, answer func(context.Context, Q) (A, error)) {
	m.Serve(life, g, func(ctx context.Context, question Q) (A, error) {
		value, err := answer(ctx, question)
		if l := g.leading.Load(); l == nil || !l.lease.Held() {
			err = errNotLeading
		}
		return value, err
	})
}

// handler answers the question in a request's body.
type handler func(ctx context.Context, body io.Reader, reply *replier)

// ServeStream is Serve for an answer that events come before.
func (m Method[Q, A]) ServeStream(
	life context.Context, g *Group, answer func(context.Context, Q, status.Observer) (A, error),
) {
	var serve handler = func(ctx context.Context, body io.Reader, reply *replier) {
		var question Q
		var value A
		err := json.NewDecoder(body).Decode(&question)
		if err == nil {
			value, err = answer(ctx, question, func(event status.Event) { send(reply, frame[A]{Event: &event}) })
		}
		if life.Err() != nil { // What is stopping may have given only a part.
			err = errNotServed
		}
		if err != nil {
			send(reply, frame[A]{Error: err.Error()})
			return
		}
		send(reply, frame[A]{Answer: &value})
	}
	g.handlers.Store(m.Name, &serve)
	context.AfterFunc(life, func() { g.handlers.CompareAndDelete(m.Name, &serve) })
}

// replier lets several goroutines send to one caller.
type replier struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func send[A any](r *replier, line frame[A]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Only a caller that has left can make these fail, and that ends the request's context.
	_ = json.NewEncoder(r.w).Encode(line)
	_ = http.NewResponseController(r.w).Flush()
}

// ServeHTTP answers the other replicas. It must be served on the listener that Secure gives.
func (g *Group) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := &replier{w: w}
	name, sameProtocol := strings.CutPrefix(r.URL.Path, protocol)
	switch serve, served := g.handlers.Load(name); {
	case !sameProtocol:
		send(reply, frame[struct{}]{Error: "it runs a release of weir that cannot work with this one"})
	case !served:
		send(reply, frame[struct{}]{Error: errNotServed.Error()})
	default:
		(*serve.(*handler))(r.Context(), r.Body, reply)
	}
}
