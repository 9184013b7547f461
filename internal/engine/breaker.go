package engine

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

// breaker ends a pass whose requests all fail for one reason that is not the
// objects': the rest would only take minutes to say the same.
type breaker struct {
	mu       sync.Mutex
	failures int
	err      error
	// cancel ends the pass's requests.
	cancel context.CancelCauseFunc
}

func (b *breaker) note(err error) {
	const limit = 8
	b.mu.Lock()
	defer b.mu.Unlock()
	if !kube.Unreachable(err) && !apierrors.IsUnauthorized(err) && !errors.Is(err, kube.ErrLeaseLost) {
		b.failures = 0
		return
	}
	b.failures++
	if b.failures == limit {
		b.err = err
		b.cancel(nil)
	}
}

func (b *breaker) tripped() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}
