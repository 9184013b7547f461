package e2e

import (
	"fmt"
	"strings"
)

// Each manifest here ends with a separator, so that they can be added together.

// header takes "name" or "namespace:name", and annotations as "key: value".
func header(apiVersion, kind, name string, annotations []string) string {
	namespace, name, scoped := strings.Cut(name, ":")
	place := fmt.Sprintf("  name: %s\n  namespace: %s\n", name, namespace)
	if !scoped {
		place = fmt.Sprintf("  name: %s\n", namespace)
	}
	if len(annotations) > 0 {
		place += "  annotations:\n    " + strings.Join(annotations, "\n    ") + "\n"
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n%s", apiVersion, kind, place)
}

func manifest(apiVersion, kind, name, body string, annotations ...string) string {
	return header(apiVersion, kind, name, annotations) + body + "\n---\n"
}

// withMetadata adds a line to the metadata of one manifest.
func withMetadata(manifest, line string) string {
	return strings.Replace(manifest, "metadata:\n", "metadata:\n  "+line+"\n", 1)
}

func configMap(name, value string, annotations ...string) string {
	return manifest("v1", "ConfigMap", name, fmt.Sprintf("data: {key: %q}", value), annotations...)
}

func configMaps(prefix string, n int, value string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(configMap(fmt.Sprint(prefix, i), value))
	}
	return b.String()
}

func secret(name, value string) string {
	return manifest("v1", "Secret", name, fmt.Sprintf("stringData: {key: %q}", value))
}

func namespace(name string) string {
	return manifest("v1", "Namespace", name, "")
}

// workload is the spec of one whose pods are labelled by its name.
// Extra are more lines of it, and container more fields of its container.
func workload(name, tag, extra, container string) string {
	app := name[strings.Index(name, ":")+1:]
	return fmt.Sprintf("spec:\n  %s\n  selector: {matchLabels: {app: %s}}\n  template:\n    metadata: {labels: {app: %[2]s}}\n"+
		"    spec: {containers: [{name: main, image: 'app:%s', %s}]}", extra, app, tag, container)
}

func deployment(name, tag, extra string, annotations ...string) string {
	return manifest("apps/v1", "Deployment", name, workload(name, tag, extra, ""), annotations...)
}

// consumer is a Deployment that takes its environment from a ConfigMap.
func consumer(name, configMap string) string {
	return manifest("apps/v1", "Deployment", name, workload(name, "1", "", "envFrom: [{configMapRef: {name: "+configMap+"}}]"))
}

func job(name, tag, extra string, annotations ...string) string {
	return manifest("batch/v1", "Job", name,
		fmt.Sprintf(
			"spec:\n  %s\n  backoffLimit: 0\n  template: {spec: {restartPolicy: Never, containers: [{name: main, image: 'app:%s'}]}}",
			extra, tag), annotations...)
}

func service(name, extra string) string {
	return manifest("v1", "Service", name,
		fmt.Sprintf("spec: {selector: {app: %s}, ports: [{port: 443}], %s}", name[strings.Index(name, ":")+1:], extra))
}

func claim(name, extra string, annotations ...string) string {
	return manifest("v1", "PersistentVolumeClaim", name,
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, "+extra+"}", annotations...)
}

func autoscaler(target string) string {
	return manifest("autoscaling/v2", "HorizontalPodAutoscaler", target,
		"spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+target+"}}")
}

func binding(role string, annotations ...string) string {
	return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "b",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+
			"}\nsubjects: [{kind: ServiceAccount, name: default}]", annotations...)
}

const widgetCRD = "crd/widgets.$NS.example.com"

// widgets is a CRD whose spec has these properties.
func widgets(properties string) string {
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.$NS.example.com", `spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {`+properties+`}}}}}`)
}

const sized = "size: {type: integer}"

func widget(name, spec string) string {
	return manifest("$NS.example.com/v1", "Widget", name, "spec: {"+spec+"}")
}

// webhook guards an operation on the ConfigMaps of the world that are labelled "guarded". Nothing listens behind it.
func webhook(operation, caBundle string) string {
	return manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", `webhooks:
- name: guard.example.com
  clientConfig: {url: "https://127.0.0.1:1/", `+caBundle+`}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [`+operation+`]}]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  objectSelector: {matchExpressions: [{key: guarded, operator: Exists}]}
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]`)
}

func guarded(name, value string) string {
	return withMetadata(configMap(name, value), `labels: {guarded: "yes"}`)
}

// awaitWebhook waits until the server calls the world's webhook.
func (w *world) awaitWebhook(args ...string) {
	w.t.Helper()
	eventually(w.t, "the webhook is in force", func() bool {
		return strings.Contains(w.kubectlWith(guarded("trial", "1"), append(args, "--dry-run=server")...).stderr,
			"guard.example.com")
	})
}

func dependsOn(group, kind, name string) string {
	return fmt.Sprintf("config.kubernetes.io/depends-on: %s/namespaces/$NS/%s/%s", group, kind, name)
}

const (
	recreate   = `weir.dev/recreate: "true"`
	substitute = `weir.dev/substitute: "true"`
	adopt      = `weir.dev/adopt: "true"`
)
