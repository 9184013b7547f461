package ssa

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

func asJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func fields(t *testing.T, text string) object.Fields {
	t.Helper()
	decoded, err := object.Decode(asJSON(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestMerge(t *testing.T) {
	const (
		itemA = `'k:{"name":"a"}'`
		itemB = `'k:{"name":"b"}'`
	)
	for name, c := range map[string]struct {
		live, ours, theirs, manifest string
		// want has the extras, and bare is the result without them.
		want, extras, bare string
	}{
		"our field goes, and another's and a default stay": {
			live: "{m: {a: 1, b: 2, c: 3, d: 4}}", ours: "{f:m: {f:a: {}, f:b: {}}}", theirs: "{f:m: {f:c: {}}}",
			manifest: "{m: {a: 9}}", want: "{m: {a: 9, c: 3, d: 4}}", extras: ".m.c .m.d", bare: "{m: {a: 9}}",
		},
		"an atomic mapping is replaced": {
			live: "{m: {a: 1}}", ours: "{}", theirs: "{f:m: {}}", manifest: "{m: {b: 2}}",
			want: "{m: {b: 2}}", bare: "{m: {b: 2}}",
		},
		"a mapping becomes empty": {
			live: "{m: {a: 1}}", ours: "{f:m: {f:a: {}}}", theirs: "{}", manifest: "{m: {}}", want: "{m: {}}", bare: "{m: {}}",
		},
		"a mapping goes with its last extra": {
			live: "{m: {a: 1}}", ours: "{}", theirs: "{f:m: {f:a: {}}}", manifest: "{}",
			want: "{m: {a: 1}}", extras: ".m.a", bare: "{}",
		},
		"another's item keeps its place": {
			live: "{l: [{name: b}, {name: a, x: 1}]}", ours: "{f:l: {" + itemA + ": {.: {}, f:name: {}}}}",
			theirs: "{f:l: {" + itemB + ": {.: {}}, " + itemA + ": {f:x: {}}}}", manifest: "{l: [{name: a}, {name: c}]}",
			want: "{l: [{name: b}, {name: a, x: 1}, {name: c}]}", extras: `.l[name="b"] .l[name="a"].x`,
			bare: "{l: [{name: a}, {name: c}]}",
		},
		"our item goes though another has changed it": {
			live: "{l: [{name: a, x: 1}]}", ours: "{f:l: {" + itemA + ": {.: {}, f:name: {}}}}",
			theirs: "{f:l: {" + itemA + ": {f:x: {}}}}", manifest: "{l: []}", want: "{l: []}", bare: "{l: []}",
		},
		"an item is found though a key of it was defaulted": {
			live:     "{l: [{port: 53, protocol: TCP, x: 1}, {port: 53, protocol: UDP, x: 2}]}",
			ours:     `{f:l: {'k:{"port":53,"protocol":"TCP"}': {.: {}, f:port: {}}, 'k:{"port":53,"protocol":"UDP"}': {.: {}, f:port: {}}}}`,
			theirs:   "{}",
			manifest: "{l: [{port: 53, protocol: UDP}, {port: 53}]}",
			want:     "{l: [{port: 53, protocol: UDP, x: 2}, {port: 53, protocol: TCP, x: 1}]}",
			extras:   `.l[port=53,protocol="TCP"].protocol .l[port=53,protocol="TCP"].x .l[port=53,protocol="UDP"].x`,
			bare:     "{l: [{port: 53, protocol: UDP}, {port: 53}]}",
		},
		"a set keeps another's value": {
			live: "{l: [a, b]}", ours: `{f:l: {'v:"a"': {}}}`, theirs: `{f:l: {'v:"b"': {}}}`, manifest: "{l: [c]}",
			want: "{l: [b, c]}", extras: `.l[="b"]`, bare: "{l: [c]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			live := &kube.Live{}
			for manager, owned := range map[string]string{"us": c.ours, "them": c.theirs} {
				entry := kube.Entry{Manager: manager, FieldsV1: &metav1.FieldsV1{}}
				entry.FieldsV1.SetRawBytes(asJSON(t, owned))
				live.ManagedFields = append(live.ManagedFields, entry)
			}
			all := ownersOf(live, func(entry kube.Entry) bool { return entry.Manager == "us" })
			merged, extras := merge(fields(t, c.live), fields(t, c.manifest), all, nil)
			if diff := cmp.Diff(fields(t, c.want), merged); diff != "" {
				t.Errorf("merged (-want +got):\n%s", diff)
			}
			var paths []string
			for _, e := range extras {
				paths = append(paths, e.path.String())
			}
			if !slices.Equal(paths, strings.Fields(c.extras)) {
				t.Errorf("extras: got %q, want %q", paths, c.extras)
			}
			bare, _ := merge(fields(t, c.live), fields(t, c.manifest), all, extras)
			if diff := cmp.Diff(fields(t, c.bare), bare); diff != "" {
				t.Errorf("without the extras (-want +got):\n%s", diff)
			}
		})
	}
}
