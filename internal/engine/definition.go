package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/pace"
)

// awaitEstablished waits until the server serves the kind that a CRD defines.
func (a *application) awaitEstablished(ctx context.Context, crd *kube.Live) error {
	const patience = 30 * time.Second
	defer a.run.client.ForgetGroup(a.Defines.Group)
	for began, delay := time.Now(), 10*time.Millisecond; ; delay = min(2*delay, time.Second) {
		for _, condition := range crd.Fields().Maps("status", "conditions") {
			switch condition.Text("type") + "=" + condition.Text("status") {
			case "NamesAccepted=False":
				return errors.New("its names are not accepted: " + condition.Text("message"))
			case "Established=True":
				return nil
			}
		}
		if time.Since(began) > patience {
			return fmt.Errorf("the server has not established it after %s", patience)
		}
		if !pace.Sleep(ctx, delay) {
			return context.Cause(ctx)
		}
		var err error
		crd, err = a.run.client.Get(ctx, a.ref)
		if err != nil {
			return err
		}
		a.run.store.Observe(a.ref, crd)
	}
}

// awaitsDefinition waits a moment, and returns true, if an error may mean only
// that the server's handlers have not caught up with a CRD of this pass.
func (a *application) awaitsDefinition(ctx context.Context, err error, try int) bool {
	crd := a.run.desired.definitionOf(a.ID.GroupKind)
	if crd == nil || a.run.pass.DryRun || !a.run.outcomeOf(crd.ID).action.Changes() {
		return false
	}
	tries := 0
	_, unserved := errors.AsType[*kube.NotServedError](err)
	if unserved || apierrors.IsNotFound(err) && !kube.MissingNamespace(err) {
		tries = 6
	} else if kube.Invalid(err) {
		tries = 3
	}
	if try > tries || !pace.Sleep(ctx, 20*time.Millisecond<<try) {
		return false
	}
	a.run.client.ForgetGroup(a.ID.Group)
	return true
}
