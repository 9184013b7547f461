# Made by make generate, from the template of weir install.
apiVersion: v1
kind: Namespace
metadata:
  name: "weir"
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
---
# git may hold any kind, RBAC included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir.weir.default
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: weir, namespace: "weir"}
---
# Bind this to whoever calls the API with a token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir.viewer
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
rules:
- apiGroups: [weir.dev]
  resources: [sources]
  resourceNames: ["default"]
  verbs: [get]
---
# Bind this to whoever calls the API with a token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir.operator
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
rules:
- apiGroups: [weir.dev]
  resources: [sources]
  resourceNames: ["default"]
  verbs: [get, update]
---
# Bind this to whoever calls the API with a token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir.approver
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
rules:
- apiGroups: [weir.dev]
  resources: [sources]
  resourceNames: ["default"]
  verbs: [get, approve]
---
apiVersion: v1
kind: Service
metadata:
  name: weir
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
spec:
  selector:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
  ports:
  - {name: http, port: 3030, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
  namespace: "weir"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "default"
    weir.dev/install: "weir.default"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/instance: "default"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
        app.kubernetes.io/instance: "default"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "3030"
    spec:
      serviceAccountName: weir
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: weir
        image: "registry.example.com/weir:1"
        args:
        - "run"
        - "--name=default"
        - "--cache-dir=/tmp/cache"
        - "--git-url=https://git.example.com/ops/fleet.git"
        env:
        - name: WEIR_POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - {name: HOME, value: /tmp}
        ports:
        - {name: http, containerPort: 3030}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 20
          timeoutSeconds: 10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scratch, mountPath: /tmp}
        - {name: files, mountPath: /etc/weir, readOnly: true}
      volumes:
      - {name: scratch, emptyDir: {}}
      - name: files
        secret: {secretName: weir, defaultMode: 288, optional: true}
