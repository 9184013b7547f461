package safety

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	claim    = "PersistentVolumeClaim/data"
	crd      = "CustomResourceDefinition/databases {spec: {group: example.com, names: {kind: Database}}}"
	deleting = "metadata: {deletionTimestamp: '2999-01-01T00:00:00Z'}"
	killed   = "metadata: {deletionTimestamp: '2000-01-01T00:00:00Z'}"

	mounts     = "spec: {containers: [], volumes: [{configMap: {name: c}}]}"
	mayMount   = "spec: {containers: [], volumes: [{configMap: {name: c, optional: true}}]}"
	runsAs     = "Pod/p {spec: {containers: [], serviceAccountName: a}}"
	binds      = "RoleBinding/b {roleRef: {kind: Role, name: r}, subjects: [{kind: ServiceAccount, name: a}]}"
	withClaims = "spec: {volumeClaimTemplates: [{}]}"

	takesClaims = "StatefulSet/s {spec: {volumeClaimTemplates: [{}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}}"
	ownedSet    = "StatefulSet/s < Database/d {" + withClaims + "}"
	finalized   = "Database/d {metadata: {finalizers: [x]}}"
)

func TestCheck(t *testing.T) {
	type objects = []string
	for name, c := range map[string]struct {
		// The first object is the one to delete.
		objects, leaving, gone objects
		forbidden              string
		recreating             bool
		want                   Verdict
		why                    string
		unknown                bool
	}{
		"claim":                  {objects: objects{claim}, want: Data, why: "holds the data of a volume"},
		"claim already deleted":  {objects: objects{claim + " {" + deleting + "}"}},
		"snapshot":               {objects: objects{"VolumeSnapshot/s"}, want: Data},
		"set that keeps claims":  {objects: objects{"StatefulSet/s {" + withClaims + "}"}},
		"set that takes claims":  {objects: objects{takesClaims}, want: Data},
		"owner of a claim":       {objects: objects{"Database/d", claim + " < Database/d"}, want: Data, why: "owns shop:persistentvolumeclaim/data"},
		"owner through a chain":  {objects: objects{"Database/d", "StatefulSet/s < Database/d", claim + " < StatefulSet/s"}, want: Data},
		"owner, to be recreated": {objects: objects{"Database/d", claim + " < Database/d"}, recreating: true, want: Data},
		"another's claim":        {objects: objects{"Database/d", "Database/e", claim + " < Database/e"}},
		"cycle of owners":        {objects: objects{"Database/d", "Database/e < Database/f", "Database/f < Database/e", claim + " < Database/e"}},
		"a pod's scratch claim":  {objects: objects{"Database/d", "Pod/p < Database/d", claim + " < Pod/p"}},
		"owner of a Namespace":   {objects: objects{"Tenant/t", "Namespace/shop < Tenant/t"}, want: Data, why: "owns <cluster>:namespace/shop"},
		"claims unreadable":      {objects: objects{"Database/d"}, forbidden: "PersistentVolumeClaim", unknown: true},
		"chain unreadable":       {objects: objects{"Database/d", claim + " < StatefulSet/s"}, forbidden: "StatefulSet", unknown: true},
		"built-in kind":          {objects: objects{"Ingress/i"}, forbidden: "PersistentVolumeClaim"},
		"built-in owner":         {objects: objects{"Deployment/d", claim + " < Deployment/d"}, want: Data},
		"finalizer over a set":   {objects: objects{finalized, ownedSet}, want: Data},
		"no finalizer over it":   {objects: objects{"Database/d", ownedSet}},

		"empty CRD":               {objects: objects{crd}},
		"CRD, owned object":       {objects: objects{crd, "Tenant/t", "Database/d < Tenant/t"}, want: Data, why: "database/d"},
		"CRD, owner deleted":      {objects: objects{crd, "Database/d < Tenant/t"}},
		"CRD, owner goes too":     {objects: objects{crd, "Tenant/t", "Database/d < Tenant/t"}, gone: objects{"Tenant/t"}},
		"Namespace, usual things": {objects: objects{"Namespace/shop", "ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "Secret/s < Tenant/t"}},
		"Namespace, owned claim":  {objects: objects{"Namespace/shop", "Secret/s", claim + " < Tenant/t"}, want: Data, why: "persistentvolumeclaim/data and shop:secret/s"},
		"Namespace, running pod":  {objects: objects{"Namespace/shop", "Tenant/t", "Deployment/d < Tenant/t", "Pod/p < Deployment/d"}, want: Data},
		"Namespace, leftover pod": {objects: objects{"Namespace/shop", "Pod/p < Deployment/d"}},
		"weir's Namespace":        {objects: objects{"Namespace/weir"}, want: Data, why: "own install"},
		"weir's binding":          {objects: objects{"RoleBinding/b {subjects: [{kind: ServiceAccount, name: weir, namespace: weir}]}"}, recreating: true, want: Data},

		"unused config":         {objects: objects{"ConfigMap/other", "Pod/p {" + mounts + "}"}},
		"mounted":               {objects: objects{"ConfigMap/c", "Deployment/d", "Pod/p < Deployment/d {" + mounts + "}"}, want: InUse, why: "a pod of shop:deployment/d"},
		"mounted, recreated":    {objects: objects{"ConfigMap/c", "Pod/p {" + mounts + "}"}, recreating: true},
		"pod has finished":      {objects: objects{"ConfigMap/c", "Pod/p {status: {phase: Succeeded}, " + mounts + "}"}},
		"pod is shutting down":  {objects: objects{"ConfigMap/c", "Pod/p {" + deleting + ", " + mounts + "}"}, want: Draining},
		"pod has been killed":   {objects: objects{"ConfigMap/c", "Pod/p {" + killed + ", " + mounts + "}"}},
		"workload is deleted":   {objects: objects{"ConfigMap/c", "ReplicaSet/r < Deployment/d", "Pod/p < ReplicaSet/r {" + mounts + "}"}, want: Draining},
		"workload goes too":     {objects: objects{"ConfigMap/c", "Deployment/d", "Pod/p < Deployment/d {" + mounts + "}"}, gone: objects{"Deployment/d"}},
		"one of two pods stays": {objects: objects{"ConfigMap/c", "Pod/p {" + deleting + ", " + mounts + "}", "Pod/q {" + mounts + "}"}, want: InUse},
		"next run of a CronJob": {objects: objects{"ConfigMap/c", "CronJob/j {spec: {jobTemplate: {spec: {template: {" + mounts + "}}}}}"}, want: InUse},
		"old ReplicaSet":        {objects: objects{"ConfigMap/c", "ReplicaSet/r {spec: {replicas: 0, template: {" + mounts + "}}}"}},
		"finished Job":          {objects: objects{"ConfigMap/c", "Job/j {status: {conditions: [{type: Complete, status: 'True'}]}, spec: {template: {" + mounts + "}}}"}},
		"optional, still named": {objects: objects{"ConfigMap/c", "Deployment/d {spec: {template: {" + mayMount + "}}}", "Pod/p < Deployment/d {" + mayMount + "}"}},
		"optional, old pod":     {objects: objects{"ConfigMap/c", "Deployment/d", "Pod/p < Deployment/d {" + mayMount + "}"}, want: InUse},
		"pods unreadable":       {objects: objects{"ConfigMap/c", "Deployment/d {status: {replicas: 1, updatedReplicas: 1}}"}, forbidden: "Pod"},
		"the same, in rollout":  {objects: objects{"ConfigMap/c", "Deployment/d {status: {replicas: 2, updatedReplicas: 1}}"}, forbidden: "Pod", want: InUse},
		"a volume's Secret":     {objects: objects{"Secret/s", "Pod/p {spec: {containers: [], volumes: [{csi: {nodePublishSecretRef: {name: s}}}]}}"}, want: InUse},
		"class":                 {objects: objects{"PriorityClass/high", "Pod/p {spec: {containers: [], priorityClassName: high}}"}, want: InUse},
		"account":               {objects: objects{"ServiceAccount/a", runsAs}, want: InUse},
		"its binding":           {objects: objects{binds, runsAs}, leaving: objects{"ServiceAccount/a", "RoleBinding/b"}, want: InUse},
		"its role":              {objects: objects{"Role/r", binds, runsAs}, leaving: objects{"ServiceAccount/a", "RoleBinding/b"}, want: InUse},
		"a right is revoked":    {objects: objects{binds, runsAs}, leaving: objects{"RoleBinding/b"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := list(t, c.objects)
			cluster.forbidden = c.forbidden
			checker := &Checker{Cluster: cluster, Recreating: c.recreating}
			checker.Gone = func(id object.ID, _ *kube.Live) bool { return slices.Contains(c.gone, id.Kind+"/"+id.Name) }
			for _, name := range c.leaving {
				checker.Leaving = append(checker.Leaving, idOf(name))
			}
			id := cluster.ids[0]
			risk, err := checker.Check(t.Context(), id, cluster.objects[id])
			if (err != nil) != c.unknown || risk.Verdict != c.want || !strings.Contains(risk.Why, c.why) {
				t.Errorf("got %+v and error %v, want verdict %d with %q", risk, err, c.want, c.why)
			}
		})
	}
}

func TestMentionsNeedKindAndName(t *testing.T) {
	var m Mentions
	m.Scan([]byte("kind: Deployment\nmetadata: {name: 'web'}\n{{ broken"))
	m.Scan([]byte(`{"kind":"Secret", "metadata": {"name": "db.tls"`))
	for name, want := range map[string]bool{
		"Deployment/web": true, "Secret/db.tls": true, "ConfigMap/web": false, "Deployment/we": false,
	} {
		if m.Has(idOf(name)) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}

func TestFinalizerLeavesOutThoseOfKubernetes(t *testing.T) {
	for finalizers, want := range map[string]string{
		"": "",
		"foregroundDeletion orphan kubernetes.io/pvc-protection": "",
		"service.kubernetes.io/load-balancer-cleanup":            "",
		"kubernetes.io/pvc-protection example.com/cleanup":       "example.com/cleanup",
		"ingress.k8s.aws/resources":                              "ingress.k8s.aws/resources",
	} {
		live := &kube.Live{}
		live.Finalizers = strings.Fields(finalizers)
		if got := Finalizer(live); got != want {
			t.Errorf("%q: got %q, want %q", finalizers, got, want)
		}
	}
}
