package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// history is a random life of a few objects, in which git, the ledger and the cluster all change between plans.
type history struct {
	*rand.Rand
	r       *Reconciler
	objects []*object.Object
	version int
}

const historySize = 12

func (h *history) manifest(i int) *object.Object {
	fields := object.Fields{"apiVersion": "v1", "kind": "ConfigMap"}
	fields.Set(fmt.Sprint("c", i), "metadata", "name")
	fields.Set(fmt.Sprint(h.IntN(3)), "data", "key")
	switch h.IntN(12) {
	case 0:
		fields.Set("true", "metadata", "annotations", object.IgnoreAnnotation)
	case 1:
		fields.Set("a typo", "metadata", "annotations", object.PruneAnnotation)
	case 2:
		fields.Set(fmt.Sprint("/ConfigMap/c", h.IntN(historySize)), "metadata", "annotations", object.DependsOnAnnotation)
	}
	o, _ := object.New(fields, object.Origin{})
	o.Unit = fmt.Sprint("unit", h.IntN(2))
	return o
}

// write puts a new version of an object in the cluster.
func (h *history) write(id object.ID, annotations map[string]string) kube.State {
	h.version++
	return h.r.store.Observe(kube.ConfigMaps.At(id.Namespace, id.Name), &kube.Live{ObjectMeta: metav1.ObjectMeta{
		UID: types.UID(fmt.Sprint(h.version)), ResourceVersion: fmt.Sprint(h.version), Annotations: annotations,
		Labels: map[string]string{object.OwnerLabel: h.r.config.Owner.Label()},
	}})
}

func (h *history) change() {
	i := h.IntN(historySize)
	id := object.ID{GroupKind: object.ConfigMap, Namespace: "shop", Name: fmt.Sprint("c", i)}
	h.objects = slices.Clone(h.objects)
	switch at := slices.IndexFunc(h.objects, func(o *object.Object) bool { return o.ID.Name == id.Name }); h.IntN(20) {
	case 0:
		if at >= 0 {
			h.objects = slices.Delete(h.objects, at, at+1)
		}
	case 1, 2:
		if at < 0 || h.IntN(10) == 0 { // Now and then it is defined twice.
			h.objects = append(h.objects, h.manifest(i))
		}
	case 3, 4:
		h.r.store.Forget(id)
	case 5, 6:
		h.write(id, nil)
	case 7:
		h.write(id, map[string]string{object.IgnoreAnnotation: "true"})
	case 8:
		h.r.newRun(Pass{}).edit(id, func(e *ledger.Entry) { e.Digest = "" })
	default:
		if at >= 0 {
			h.objects[at] = h.manifest(i)
		}
	}
}

// carryOut does most of a plan's work, as if the rest had failed.
func (h *history) carryOut(x *run, p plan) {
	x.updateLedger(p)
	for _, s := range p.steps {
		if h.IntN(4) > 0 {
			state := h.write(s.ID, nil)
			x.edit(s.ID, func(e *ledger.Entry) {
				*e = withManifestMarks(ledger.Entry{UID: state.UID, Digest: s.Digest, Fingerprint: state.Fingerprint}, s.Item)
			})
		}
	}
	for _, o := range p.orphans {
		if h.IntN(2) == 0 {
			(&deletion{run: x, orphan: o}).forget(unchanged)
		}
	}
}

// The full planner and the full resolver are the oracles.
func TestWorkOnDirtyObjectsGivesWhatAFullPassWould(t *testing.T) {
	partial, revised := 0, 0
	for seed := range uint64(30) {
		config := Config{Owner: object.Owner{Namespace: "weir", Name: "prod"}, DefaultNamespace: "shop"}
		h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), r: newReconciler(Clients{}, config)}
		h.r.store = kube.NewLiveCache(nil, config.Selection()).Open(config.Owner.Route(), nil)
		for i := range historySize {
			h.objects = append(h.objects, h.manifest(i))
		}
		for turn := range 100 {
			for range h.IntN(3) {
				h.change()
			}
			x := h.r.newRun(Pass{Render: &render.Result{Objects: h.objects}})
			previous := h.r.desired.Load()
			x.desired = h.r.resolve(t.Context(), x.pass)
			if !h.r.planAll {
				partial++
			}
			if !h.r.planAll && x.desired != previous {
				revised++
			}
			whole := h.r.resolveObjects(t.Context(), h.objects)
			if !reflect.DeepEqual(x.desired.Items, whole.Items) || len(x.desired.Problems()) != len(whole.Problems()) {
				t.Fatalf("seed %d, turn %d: the revised objects differ from those that are resolved anew", seed, turn)
			}
			got := x.plan()
			oracle := x.planner()
			oracle.desired = whole
			want := oracle.planAll()
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, turn %d: got the plan %+v, want %+v", seed, turn, got, want)
			}
			h.carryOut(x, got)
		}
	}
	if partial < 1000 || revised < 300 {
		t.Errorf("only %d plans were partial, and only %d followed an edit in git", partial, revised)
	}
}
