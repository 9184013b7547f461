# What each tenant gets: a namespace, an account that is an admin there and nowhere else, and a source.
apiVersion: v1
kind: Namespace
metadata:
  name: tenant
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: deployer}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: apps
spec:
  url: ${REPO}
  ref: {branch: main}
  interval: 2s
