package helm

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

func (r *reconciliation) gatherer() *gatherer {
	return &gatherer{
		Policy: r.controller.config.Policy, hr: r.memory.hr, charts: r.controller.charts, allows: r.host.Allows,
		find:   r.findSource,
		hidden: func(id object.ID) bool { return len(r.host.SecretPaths(id)) > 0 },
	}
}

// gather gets the reconcile's inputs, and watches the objects that they come from.
func (r *reconciliation) gather(ctx context.Context) (err error) {
	r.doing(gathering)
	g := r.gatherer()
	r.controller.withoutSlot(func() { err = g.gather(ctx, r.fresh) })
	r.doing("")
	r.inputs = g.inputs
	r.memory.chartDigest = ""
	r.memory.knownSecrets.gather(slices.Concat(g.secrets, r.specSecrets(r.live)))
	r.secrets = append(r.secrets, g.secrets...)
	r.controller.sources.follow(ctx, r.worker, g.sources)
	if err == nil {
		r.memory.chartRef, r.memory.chartDigest, r.memory.chartRevision = g.ref, g.chart.Digest, g.chart.Revision
	}
	if g.chart.Digest != "" {
		r.status.set(fetched.condition(r.release.Name, ""))
		r.worker.locked(func() { r.worker.view.chart = g.chart.Name + "-" + g.chart.Version })
	}
	return err
}

// findSource reads a ConfigMap or a Secret for one of its keys. If git has that key, the release waits while it is
// missing or about to be written: Helm would otherwise go ahead with the chart's defaults, or with an edit by hand.
func (r *reconciliation) findSource(ctx context.Context, ref kube.Ref, key string) (object.Fields, error) {
	live, err := r.release.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	fields, wanted := fieldsOf(live), r.host.Wanted(ref.ID())
	outdated := r.host.Outdated(wanted, live)
	if wanted.Item != nil && !wanted.Item.Ignore {
		inGit, inCluster := valueOf(wanted.Item.Fields(""), key), valueOf(fields, key)
		// What is on its way to the object does not matter if this key is right already.
		outdated = inGit != nil && inCluster == nil || outdated && (inGit != inCluster || key == "")
	}
	if !outdated {
		return fields, nil
	}
	wait := r.awaitPass(ref.ID(), errors.New("it is not as git has it"))
	wait.doomed = wait.doomed || r.host.Drift == engine.Report && wanted.Applied()
	if r.host.Wanted(ref.ID()) != wanted {
		wait.noRequeue = false // The pass may have ended before the wait began.
	}
	return nil, wait
}

// awaitPass gives a pause that lasts until the source's next pass, which may write an object.
func (r *reconciliation) awaitPass(id object.ID, why error) pause {
	r.worker.locked(func() { r.worker.awaitsPass = true })
	_, doomed := r.host.Behind([]object.ID{id}, "")
	return pause{error: why, doomed: doomed, noRequeue: true}
}

// valueOf gives a key of a ConfigMap or a Secret as it is stored, or nil.
func valueOf(fields object.Fields, key string) any {
	for _, section := range []string{"data", "binaryData"} {
		if text, found := fields.Get(section, key).(string); found {
			return text
		}
	}
	return nil
}

// fieldsOf gives nil for an object that does not exist.
func fieldsOf(live *kube.Live) object.Fields {
	if live == nil {
		return nil
	}
	return live.Fields()
}
