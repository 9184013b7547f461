package ledger

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

var owner = object.Owner{Namespace: "weir", Name: "shop"}

func TestASmallLedgerIsListedAtAnySignOfMoreShards(t *testing.T) {
	shardOf := func(entries int) []byte {
		shard := storedShard{Format: format}
		for i := range entries {
			id := object.ID{GroupKind: object.ConfigMap, Namespace: "shop", Name: strconv.Itoa(i)}
			shard.Entries = append(shard.Entries, storedEntry{ID: id})
		}
		packed, err := encode(shard)
		check(t, err)
		return packed
	}
	head, err := encode(storedHead{Format: format})
	check(t, err)
	for name, c := range map[string]struct {
		head, shard, second []byte
		listed              bool
	}{
		"the shard has room":   {head, shardOf(shardSize - 1), nil, false},
		"there is a second":    {head, shardOf(1), shardOf(2), true},
		"the shard is full":    {head, shardOf(shardSize), nil, true},
		"the shard is damaged": {head, []byte("not gzip"), nil, true},
		"the shard is missing": {head, nil, nil, true},
		"the head is missing":  {nil, shardOf(1), nil, true},
	} {
		var listed atomic.Bool
		parts := map[string][]byte{
			owner.StateName(headPart): c.head, owner.StateName(shardPart(0)): c.shard, owner.StateName(shardPart(1)): c.second,
		}
		client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			switch name := path.Base(r.URL.Path); {
			case name == "secrets":
				listed.Store(true)
				_, _ = io.WriteString(w, `{"items": []}`)
			case parts[name] == nil:
				w.WriteHeader(http.StatusNotFound)
			default:
				_, _ = w.Write(asSecret(t, parts[name]).JSON)
			}
		})
		loaded, err := LoadSmall(t.Context(), client, owner)
		check(t, err)
		if listed.Load() != c.listed || !c.listed && loaded.Len() != shardSize-1 {
			t.Errorf("%s: listed is %t, and the ledger has %d entries", name, listed.Load(), loaded.Len())
		}
	}
}

func TestTheRequestsForAnAppsStateWaitForASlot(t *testing.T) {
	for name, send := range map[string]func(context.Context, *kube.Client){
		"load":    func(ctx context.Context, c *kube.Client) { _, _ = Load(ctx, c, owner) },
		"small":   func(ctx context.Context, c *kube.Client) { _, _ = LoadSmall(ctx, c, owner) },
		"restore": func(ctx context.Context, c *kube.Client) { _, _ = New(owner).Restore(ctx, c) },
		"read":    func(ctx context.Context, c *kube.Client) { _, _ = History(c, owner).Read(ctx) },
		"write":   func(ctx context.Context, c *kube.Client) { _, _ = record{part: headPart}.write(ctx, c, owner, nil) },
		"delete":  func(ctx context.Context, c *kube.Client) { _ = Delete(ctx, c, owner) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.WriteHeader(http.StatusForbidden)
			})
			briefly, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			var taken []func()
			for range kube.MaxStateRequests {
				taken = append(taken, client.StateSlots().Acquire(t.Context()))
			}
			send(briefly, client)
			if requests.Load() != 0 {
				t.Error("it was sent while others had every slot")
			}

			taken[0]()
			send(t.Context(), client)
			if requests.Load() != 1 {
				t.Errorf("%d requests were sent once a slot was free, want 1", requests.Load())
			}
		})
	}
}

// clientOf gives a client whose API server is a handler.
func clientOf(t *testing.T, handler http.HandlerFunc) *kube.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kube.Connect(kube.Config{Context: "test", Given: &clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"test": {Cluster: "test"}},
	}})
	check(t, err)
	return client
}
