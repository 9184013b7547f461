package helm

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/reconcile"
)

func (t *turn) gatherer() *gatherer {
	return &gatherer{
		Policy: t.config.Policy, hr: t.hr, charts: t.charts, allows: t.host.Allows, find: t.findSource,
		hidden: func(id object.ID) bool { return len(t.host.SecretPaths(id)) > 0 },
	}
}

// gather gets the turn's inputs, and watches the objects that they come from.
func (t *turn) gather(ctx context.Context) (err error) {
	t.doing(gathering)
	g := t.gatherer()
	t.idle(func() { err = g.gather(ctx, t.fresh) })
	t.doing("")
	t.inputs, t.chartDigest = g.inputs, ""
	t.knownSecrets.gather(slices.Concat(g.secrets, t.specSecrets(t.live)))
	t.secrets = append(t.secrets, g.secrets...)
	t.sources.follow(ctx, t.follower, g.sources)
	if err == nil {
		t.chartRef, t.chartDigest, t.chartRevision = g.ref, g.chart.Digest, g.chart.Revision
	}
	if g.chart.Digest != "" {
		t.status.set(fetched.condition(t.release.Name, ""))
		t.with(func() { t.view.chart = g.chart.Name + "-" + g.chart.Version })
	}
	return err
}

// findSource reads a ConfigMap or a Secret for one of its keys. If git has that key, the release waits while it is
// missing or about to be written: Helm would otherwise go ahead with the chart's defaults, or with an edit by hand.
func (t *turn) findSource(ctx context.Context, ref kube.Ref, key string) (object.Fields, error) {
	live, err := t.release.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	fields, wanted := fieldsOf(live), t.host.Wanted(ref.ID())
	outdated := t.host.Outdated(wanted, live)
	if wanted.Item != nil && !wanted.Item.Ignore {
		inGit, inCluster := valueOf(wanted.Item.Fields(""), key), valueOf(fields, key)
		// What is on its way to the object does not matter if this key is right already.
		outdated = inGit != nil && inCluster == nil || outdated && (inGit != inCluster || key == "")
	}
	if !outdated {
		return fields, nil
	}
	wait := t.awaitPass(ref.ID(), errors.New("it is not as git has it"))
	wait.doomed = wait.doomed || t.host.Drift == reconcile.Report && wanted.Applied()
	if t.host.Wanted(ref.ID()) != wanted {
		wait.called = false // The pass may have ended before the wait began.
	}
	return nil, wait
}

// awaitPass gives a pause that lasts until the source's next pass, which may write an object.
func (t *turn) awaitPass(id object.ID, why error) pause {
	t.with(func() { t.awaitsPass = true })
	_, doomed := t.host.Behind([]object.ID{id}, "")
	return pause{error: why, doomed: doomed, called: true}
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
