package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

// changingLeader is a daemon whose first leader fails at its first request, after which a second one leads.
type changingLeader struct {
	first, second           string
	firstAsked, secondAsked atomic.Int32
	// gone, if set, is what Renew says in place of naming the second.
	gone error
}

func (l *changingLeader) Address() string { return l.first }

func (l *changingLeader) Renew(context.Context, string) (string, error) {
	if l.firstAsked.Load() == 0 {
		return l.first, nil
	}
	return l.second, l.gone
}

func (l *changingLeader) client(t *testing.T) *Client {
	t.Helper()
	serve := func(asked *atomic.Int32, code int) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			writeJSON(w, code, struct{}{})
		}))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	l.first, l.second = serve(&l.firstAsked, http.StatusServiceUnavailable), serve(&l.secondAsked, http.StatusOK)
	client, err := NewClient(l.first)
	if err != nil {
		t.Fatal(err)
	}
	client.Follow(l)
	return client
}

func TestAReadIsRepeatedWithTheNextLeader(t *testing.T) {
	var leader changingLeader
	_, err := leader.client(t).Status(t.Context())
	if err != nil || leader.secondAsked.Load() != 1 {
		t.Errorf("the next leader was asked %d times: %v", leader.secondAsked.Load(), err)
	}
}

func TestAChangeIsNeverSentTwice(t *testing.T) {
	var leader changingLeader
	_, err := leader.client(t).Control(t.Context(), status.ControlChange{Unfreeze: true})
	if err == nil || leader.secondAsked.Load() != 0 {
		t.Errorf("the next leader was asked %d times: %v", leader.secondAsked.Load(), err)
	}
}

// A command would take an UnreachableError as leave to make the change again, in the stored state.
func TestADaemonThatDiesDuringAChangeIsNotCalledUnreachable(t *testing.T) {
	leader := changingLeader{gone: &UnreachableError{URL: "its pod", Err: errors.New("it has crashed")}}
	_, err := leader.client(t).Control(t.Context(), status.ControlChange{Unfreeze: true})
	_, unreachable := errors.AsType[*UnreachableError](err)
	if err == nil || unreachable || !strings.Contains(err.Error(), "it has crashed") {
		t.Errorf("got %#v", err)
	}
}
