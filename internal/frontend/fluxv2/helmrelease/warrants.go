package helmrelease

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// warrants are the digests of the specs that have been lent weir's rights, by UID. They are kept in weir's namespace, where
// no tenant can write. A change is stored a moment later: if that is lost, the parent is asked again.
type warrants struct {
	env     *toolkit.Env
	changed pace.Trigger

	mu       sync.Mutex
	document *ledger.Document[map[string]string]
	// known is nil until they have been read.
	known map[string]string
}

func newWarrants(env *toolkit.Env, daemon object.Owner) *warrants {
	const maxLabel = 63
	name := "hr." + daemon.Name
	owner := object.Owner{Namespace: daemon.Namespace, Name: strings.TrimRight(name[:min(len(name), maxLabel)], "-")}
	return &warrants{env: env, changed: pace.NewTrigger(), document: ledger.Warrants(env.Client, owner)}
}

// of gives "" for a HelmRelease that has none.
func (w *warrants) of(ctx context.Context, uid string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil {
		stored, err := w.document.Read(ctx)
		if err != nil {
			return "", err
		}
		w.known = map[string]string{}
		maps.Copy(w.known, stored)
	}
	return w.known[uid], nil
}

// set gives a HelmRelease a warrant, or with "" takes it away. It does nothing before they have been read.
func (w *warrants) set(uid, warrant string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known != nil && w.known[uid] != warrant {
		w.known[uid] = warrant
		w.changed.Fire()
	}
}

// run stores them after each burst of changes, less those of the HelmReleases that have gone.
func (w *warrants) run(ctx context.Context, existing func() map[string]bool) {
	const rest = time.Second
	failures := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		}
		w.mu.Lock()
		exists := existing()
		maps.DeleteFunc(w.known, func(uid, warrant string) bool { return warrant == "" || !exists[uid] })
		all := maps.Clone(w.known)
		w.mu.Unlock()

		_, err := w.document.Update(ctx, func(map[string]string) map[string]string { return all })
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			failures++
			w.env.Log.Warn(err.Error())
			w.changed.Fire()
		}
		pace.Sleep(ctx, max(rest, pace.Backoff(failures)))
	}
}
