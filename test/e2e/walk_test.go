package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

// family is a kind whose spec has parts, each of which takes one of several forms. Any mix of forms is valid.
type family struct {
	apiVersion, kind string
	// spec has a %s for each part.
	spec  string
	parts [][]string
}

var families = []family{
	{"v1", "Service", "{%s %s %s %s}", [][]string{
		{"", "type: ClusterIP,", "type: NodePort,", "type: NodePort, externalTrafficPolicy: Local,", "type: LoadBalancer,"},
		{
			"ports: [{port: 80}],", "ports: [{name: http, port: 80}],", "ports: [{name: http, port: 8080, targetPort: web}],",
			"ports: [{name: dns, port: 53, protocol: UDP}, {name: http, port: 53}],",
		},
		{
			"", "sessionAffinity: None,", "sessionAffinity: ClientIP,",
			"sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 9}},",
		},
		{"", "selector: {app: a},", "selector: {app: a, tier: b},"},
	}},
	{
		"apps/v1", "Deployment",
		"{replicas: 0, selector: {matchLabels: {app: a}}, %s template: {metadata: {labels: {app: a}}, " +
			"spec: {%s %s containers: [{name: main, image: 'app:1', %s %s %s %s %s}}}",
		[][]string{
			{"", "strategy: {type: Recreate},", "strategy: {rollingUpdate: {maxSurge: 2}},"},
			{"", "serviceAccountName: a,", "serviceAccountName: b,", "serviceAccountName: null,"},
			{"", "nodeSelector: {pool: a},", "nodeSelector: {pool: null, zone: b},"},
			{
				"", "env: [{name: A, value: a}],",
				"env: [{name: B}, {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],",
				"env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}],",
			},
			{
				"", "ports: [{name: http, containerPort: 80}],", "ports: [{name: http, containerPort: 8080}],",
				"ports: [{name: old, containerPort: 80}, {name: http, containerPort: 81}],",
			},
			{
				"", "readinessProbe: {httpGet: {port: 80}},", "readinessProbe: {exec: {command: [ok]}},",
				"readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 3},",
			},
			{
				"", "resources: {},", "resources: {limits: {cpu: 1}},",
				"resources: {requests: {cpu: 2}, limits: {cpu: null, memory: 1Gi}},",
			},
			{
				"}]", "volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v}]",
				"volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, configMap: {name: c}}]",
				"volumeMounts: [{name: s, mountPath: /s}]}], volumes: [{name: s, secret: {secretName: s}}]",
			},
		},
	},
	{"$NS.example.com/v1", "Widget", "{size: 1, %s %s %s %s}", [][]string{
		{"", "limits: {},", "limits: {min: 1},", "limits: {min: null},", "limits: null,"},
		{"", "free: {},", "free: {a: {}},", "free: {a: {b: 1}},", "free: {a: [1]},"},
		{"", "source: {git: {url: a}},", "source: {oci: b},"},
		{"", "slots: [],", "slots: [{name: a}],", "slots: [{name: b, size: 1}, {name: a, size: 2}],"},
	}},
}

const walkedWidget = sized + ", " + bounded +
	", source: {type: object, oneOf: [{required: [git]}, {required: [oci]}], " +
	"properties: {oci: {type: string}, git: {type: object, properties: {url: {type: string}}}}}" +
	", slots: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], " +
	"items: {type: object, required: [name], properties: {name: {type: string}, size: {type: integer, default: 7}}}}"

// walker is one object, and the forms that git gives its parts.
type walker struct {
	family
	name  string
	forms []string
	// steps are what has happened to it, for the message of a failure.
	steps []string
}

// vary gives the walker's forms with one or two of them chosen anew.
func (k *walker) vary(random *rand.Rand) []string {
	forms := slices.Clone(k.forms)
	for range 1 + random.IntN(2) {
		part := random.IntN(len(forms))
		forms[part] = k.parts[part][random.IntN(len(k.parts[part]))]
	}
	return forms
}

func (k *walker) specOf(forms []string) string {
	spec := k.spec
	for _, form := range forms {
		spec = strings.Replace(spec, "%s", form, 1)
	}
	return spec
}

func (k *walker) manifest(name string) string {
	return manifest(k.apiVersion, k.kind, name, "spec: "+k.specOf(k.forms))
}

func (k *walker) id() string { return strings.ToLower(k.kind) + "/" + k.name }

func (k *walker) note(what string, forms []string) {
	k.steps = append(k.steps, what+": "+strings.Join(forms, " "))
}

// editSpec does what kubectl edit would, to give an object another spec.
func (w *world) editSpec(id, spec string) {
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer("pool: null,", "", "cpu: null,", "").Replace(spec)))
	check(w.t, err)
	eventually(w.t, id+" is edited", func() bool {
		live := w.get(id)
		live["spec"] = json.RawMessage(data)
		body, err := json.Marshal(live)
		check(w.t, err)
		err = cluster.Client.RESTClient().Put().AbsPath(w.path(id)).Param("fieldManager", "kubectl-edit").Body(body).
			Do(w.t.Context()).Error()
		if !apierrors.IsConflict(err) {
			check(w.t, err)
		}
		return err == nil
	})
}

// specLessAllocations leaves out the addresses and ports that the server hands out.
func specLessAllocations(fields object.Fields) object.Fields {
	spec := fields.Map("spec")
	spec.EditLeaves(func(path object.Path, value any) any {
		if strings.HasPrefix(path[0], "clusterIP") || strings.HasSuffix(strings.ToLower(path[len(path)-1]), "nodeport") {
			return "allocated"
		}
		return value
	})
	return spec
}

// compareWithFresh has kubectl apply each manifest under another name, as a dry run.
func (w *world) compareWithFresh(walkers []*walker) {
	var manifests strings.Builder
	for _, k := range walkers {
		manifests.WriteString(k.manifest("fresh-" + k.name))
	}
	fresh := w.kubectlWith(manifests.String(), "apply", "--dry-run=server", "-o", "json", "-f", "-").exits(0)
	list, err := object.Decode([]byte(fresh.stdout))
	check(w.t, err)
	for i, k := range walkers {
		if diff := cmp.Diff(specLessAllocations(list.Maps("items")[i]), specLessAllocations(w.get(k.id()))); diff != "" {
			w.t.Errorf("%s is not as if it were new (-new +live):\n%s\n%s", k.id(), diff, strings.Join(k.steps, "\n"))
		}
	}
}

// Each round hands over one object of each kind from kubectl apply, edits some by hand, and commits a change to some.
func TestObjectEndsAsIfCreatedFreshWhateverItWentThrough(t *testing.T) {
	const seed, rounds = 1, 8
	w, random := newWorld(t), rand.New(rand.NewPCG(seed, seed))
	w.push(files{"crd.yaml": widgets(walkedWidget)})
	var walkers []*walker
	for round := 0; round < rounds && !t.Failed(); round++ {
		for _, k := range walkers {
			if random.IntN(2) == 0 {
				forms := k.vary(random)
				k.note("by hand", forms)
				w.editSpec(k.id(), k.specOf(forms))
			}
		}
		var handed, inGit strings.Builder
		for _, f := range families {
			k := &walker{family: f, name: fmt.Sprint("r", round)}
			for _, forms := range f.parts {
				k.forms = append(k.forms, forms[random.IntN(len(forms))])
			}
			k.note("kubectl apply", k.forms)
			handed.WriteString(k.manifest(k.name))
			walkers = append(walkers, k)
		}
		w.byHand(handed.String(), "apply")
		for _, k := range walkers {
			if random.IntN(4) > 0 {
				k.forms = k.vary(random)
			}
			k.note("git", k.forms)
			inGit.WriteString(k.manifest(k.name))
		}
		w.commit(files{"all.yaml": inGit.String()})
		// The default mode must never be blocked. It leaves what was added by hand, which the strict mode then removes.
		for _, mode := range []string{"repair", "strict"} {
			if sync := w.try("--drift", mode); sync.code != 0 {
				t.Errorf("round %d, %s:\n%s", round, mode, sync.text())
			}
		}
		w.compareWithFresh(walkers)
	}
	w.settled("--drift", "strict")
}
