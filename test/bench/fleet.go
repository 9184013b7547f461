package main

import (
	"fmt"
	"maps"
	"strings"

	"github.com/weir-gitops/weir/test/testbed"
)

const namespaces = 50

// fleet is the repo: a directory for each namespace, and a file for each app.
type fleet struct {
	apps      int
	kustomize bool
	// apart gives each app a Secret, and a directory of its own with a kustomization.
	apart bool
	// filler is how many more ConfigMaps each of those has.
	filler int
}

func namespaceOf(app int) string { return fmt.Sprintf("team-%02d", app%namespaces) }

func nameOf(app int) string { return fmt.Sprintf("app-%05d", app) }

func fileOf(app int) string { return namespaceOf(app) + "/" + nameOf(app) + ".yaml" }

func namespaceManifest(i int) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + namespaceOf(i) + "\n"
}

func (f fleet) files() testbed.Files {
	files := testbed.Files{}
	if f.apart {
		files[sharedFile] = sharedComponent(0)
		for app := range f.apps {
			maps.Copy(files, f.ownFiles(app, 0))
		}
		return files
	}
	for i := range namespaces {
		// The name sorts first, since kubectl applies files in order.
		files[namespaceOf(i)+"/0-namespace.yaml"] = namespaceManifest(i)
		if f.kustomize {
			files[namespaceOf(i)+"/kustomization.yaml"] = "resources:\n- 0-namespace.yaml\n"
		}
	}
	for app := range f.apps {
		files[fileOf(app)] = appManifests(app, 0)
		if f.kustomize {
			files[namespaceOf(app)+"/kustomization.yaml"] += "- " + nameOf(app) + ".yaml\n"
		}
	}
	return files
}

// ownFiles are those of an app that is kept apart.
func (f fleet) ownFiles(app, version int) testbed.Files {
	return testbed.Files{
		nameOf(app) + "/app.yaml":           f.manifests(app, version),
		nameOf(app) + "/kustomization.yaml": "resources: [app.yaml]\ncomponents: [../shared]\n",
	}
}

func (f fleet) manifests(app, version int) string {
	if !f.apart {
		return appManifests(app, version)
	}
	const more = "---\napiVersion: v1\nkind: %s\nmetadata: {name: %s, namespace: %s}\n%s: {key: value}\n"
	manifests := []string{appManifests(app, version), fmt.Sprintf(more, "Secret", nameOf(app), namespaceOf(app), "stringData")}
	for i := range f.filler {
		manifests = append(manifests, fmt.Sprintf(more, "ConfigMap", fmt.Sprint(nameOf(app), "-", i), namespaceOf(app), "data"))
	}
	return strings.Join(manifests, "")
}

const sharedFile = "shared/kustomization.yaml"

// sharedComponent changes the Deployment of every app that is kept apart.
func sharedComponent(version int) string {
	return fmt.Sprintf(`apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment}
  patch: '[{"op": "add", "path": "/spec/minReadySeconds", "value": %d}]'
`, version+1)
}

// appKinds are the paths of an app's objects, in the order of its file.
var appKinds = []string{
	"/api/v1/%s/serviceaccounts", "/api/v1/%s/configmaps", "/api/v1/%s/services", "/apis/apps/v1/%s/deployments",
	"/api/v1/%s/secrets",
}

func appManifests(app, version int) string {
	return strings.NewReplacer("NAMESPACE", namespaceOf(app), "NAME", nameOf(app), "VERSION",
		fmt.Sprint(version)).Replace(`apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
  namespace: NAMESPACE
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
  namespace: NAMESPACE
data:
  LOG_LEVEL: info
  UPSTREAM: http://NAME.NAMESPACE.svc:8080
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
  namespace: NAMESPACE
spec:
  selector:
    app: NAME
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
  namespace: NAMESPACE
  labels:
    app: NAME
spec:
  replicas: 2
  selector:
    matchLabels:
      app: NAME
  template:
    metadata:
      labels:
        app: NAME
    spec:
      serviceAccountName: NAME
      containers:
        - name: app
          image: registry.example.com/NAME:vVERSION
          ports:
            - containerPort: 8080
          envFrom:
            - configMapRef:
                name: NAME
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
          readinessProbe:
            httpGet:
              path: /healthz
              port: 8080
`)
}
