package fluxv2

import (
	"cmp"
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// leaseDuration outlasts a restart of weir, during which a controller of Flux that has come back must not begin.
const leaseDuration = 2 * time.Minute

// leases are those of the controllers that weir replaces. While weir holds them, any such controller stands by.
type leases struct {
	controllers []string
	held        []*kube.Lease
}

// holderOf is the same for all replicas of a daemon, since only the one that has weir's own Lease asks for these.
func holderOf(daemon object.Owner) string { return holderPrefix + daemon.String() }

const holderPrefix = "weir "

func newLeases(ctx context.Context, config Config) (*leases, error) {
	l := &leases{controllers: config.Replaced()}
	for _, controller := range l.controllers {
		ref, err := installed{config.Client, config.Settings}.leaseOf(ctx, controller)
		if err != nil {
			return nil, err
		}
		lease, err := config.Client.ForeignLease(ref.Namespace, ref.Name, holderOf(config.Name), leaseDuration)
		if err != nil {
			return nil, err
		}
		l.held = append(l.held, lease)
	}
	return l, nil
}

// hold runs work once it has them all, and ends it if one is lost.
func (l *leases) hold(ctx context.Context, work func(context.Context) error) error {
	var from func(ctx context.Context, i int) error
	from = func(ctx context.Context, i int) (failure error) {
		if i == len(l.held) {
			return work(ctx)
		}
		_, err := l.held[i].Hold(ctx, func(ctx context.Context) { failure = from(ctx, i+1) })
		return cmp.Or(err, failure)
	}
	return from(ctx, 0)
}

// holdIfFree is hold, but gives up as soon as one of them is found to be another's, or cannot be read.
func (l *leases) holdIfFree(ctx context.Context, work func(context.Context)) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	campaign, won := context.WithCancel(ctx)
	defer won()
	go func() {
		for pace.Sleep(campaign, 50*time.Millisecond) {
			if len(l.problems()) > 0 {
				giveUp()
			}
		}
	}()
	// An error is a fault of a Lease's settings, which hold reports to the next caller too.
	_ = l.hold(ctx, func(ctx context.Context) error {
		won()
		work(ctx)
		return nil
	})
}

// problems say why any of the Leases is not held. The receiver may be nil.
func (l *leases) problems() (problems []object.Problem) {
	if l == nil {
		return nil
	}
	for i, lease := range l.held {
		switch view := lease.View(); {
		case view.Err != nil:
			problems = append(problems, app.Problem(lease.Explain(view.Err)))
		case view.Holder != "":
			problems = append(problems, object.Problem{
				Severity: object.Error,
				Message:  "nothing is applied while " + view.Holder + " holds the Lease of Flux's " + l.controllers[i],
				Hint:     "To take over from Flux, use: weir install --flux-v2",
			})
		}
	}
	return problems
}
