package engine

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// replaceable leaves out the objects that can be seen to hold data with no request. Recreate checks the rest.
func (a *application) replaceable() bool {
	return tierOf(a.ID.GroupKind) != definitions && safety.Storage(a.ID.GroupKind, a.live) == ""
}

const replaceByHand = "Undo the change, or replace the object by hand."

func (a *application) immutableHint(fields []string) string {
	if !a.replaceable() {
		return enumerate(fields) + " cannot change, and weir never recreates an object that holds data. " + replaceByHand
	}
	return enumerate(fields) +
		" cannot change. To have the object deleted and created again, annotate it " + object.RecreateAnnotation + `: "true".`
}

// recreate deletes the object and makes it anew, once the server has found nothing else wrong with it.
func (a *application) recreate(ctx context.Context, live *kube.Live) (outcome, error) {
	trial := a.writer
	trial.DryRun = true
	_, err := trial.Create(ctx, a.ref, a.manifest())
	if err != nil && !apierrors.IsAlreadyExists(err) && !kube.AddressTaken(err) {
		return outcome{}, err
	}
	checker := a.run.newChecker()
	checker.Recreating = true
	risk, err := a.run.risk(ctx, checker, a.ID, live)
	if err != nil {
		return outcome{}, fmt.Errorf("is not recreated, since what would go with it cannot be checked: %w", err)
	}
	if risk.Verdict != safety.Safe {
		return refused("has a change that needs it to be recreated, which weir will not do: "+risk.Why, replaceByHand), nil
	}
	const detail = "deleted and created again"
	if a.writer.DryRun {
		return a.compare(outcome{action: status.Configured, detail: detail}, a.manifest()), nil
	}
	if err := a.expectCreation(ctx); err != nil {
		return outcome{}, err
	}
	if err := a.writer.Delete(ctx, a.ref, live); err != nil && !apierrors.IsNotFound(err) {
		return outcome{}, err
	}
	remaining, err := a.awaitDeletion(ctx)
	if err != nil {
		return outcome{}, err
	}
	if remaining != nil {
		return waiting(terminating(kube.Terminating(remaining))).retried(), nil
	}
	o, err := a.send(ctx, a.manifest(), kube.CreateOnly)
	o.action, o.detail = status.Configured, detail
	return o, err
}

// awaitDeletion returns the object if it is still there after a moment. A watch takes it from there.
func (a *application) awaitDeletion(ctx context.Context) (*kube.Live, error) {
	for delay := 25 * time.Millisecond; ; delay *= 2 {
		live, err := a.run.client.Get(ctx, a.ref)
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		a.observe(live)
		if delay > time.Second/2 || !pace.Sleep(ctx, delay) {
			return live, nil
		}
	}
}
