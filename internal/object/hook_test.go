package object

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAnnotationsPlaceAnObjectInASync(t *testing.T) {
	type annotations = map[string]string
	for name, c := range map[string]struct {
		kind        GroupKind
		annotations annotations
		want        Directives
	}{
		"Argo CD's wave overrules Helm's": {
			Job, annotations{WaveAnnotation: "-2", helmWaveAnnotation: "5"}, Directives{Wave: -2},
		},
		"phases are put in order": {
			Job, annotations{HookAnnotation: "PostSync, PreSync"}, Directives{Hook: &Hook{Phases: []Phase{PreSync, PostSync}}},
		},
		"a hook of an install runs once": {
			Job, annotations{HelmHookAnnotation: "pre-install"}, Directives{Hook: &Hook{Phases: []Phase{PreSync}, Once: true}},
		},
		"a ConfigMap that stays is an ordinary object": {
			ConfigMap, annotations{HookAnnotation: "PreSync"}, Directives{Phase: PreSync},
		},
		"a ConfigMap that is deleted is a hook": {
			ConfigMap, annotations{HookAnnotation: "PreSync", hookPolicyAnnotation: "HookSucceeded"},
			Directives{Hook: &Hook{Phases: []Phase{PreSync}, DeleteIfSucceeded: true}},
		},
		"a test never runs": {
			Pod, annotations{HelmHookAnnotation: "test"}, Directives{Hook: &Hook{}},
		},
		"an invalid wave goes first": {
			Job, annotations{WaveAnnotation: "late"}, Directives{Phase: PreSync, Wave: math.MinInt32},
		},
		"an unknown phase goes first": {
			Job, annotations{HookAnnotation: "AfterSync"}, Directives{Phase: PreSync, Wave: math.MinInt32},
		},
	} {
		o := Object{ID: ID{GroupKind: c.kind}}
		o.readOrder(c.annotations, false)
		if diff := cmp.Diff(c.want, o.Directives); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
