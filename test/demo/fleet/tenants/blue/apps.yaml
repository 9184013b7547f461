apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: db
spec:
  serviceAccountName: deployer
  sourceRef: {kind: GitRepository, name: apps}
  path: ./apps/shop/db
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: web
spec:
  serviceAccountName: deployer
  sourceRef: {kind: GitRepository, name: apps}
  path: ./apps/shop/web
  interval: 10m
  prune: true
  wait: true
  dependsOn:
    - name: db
