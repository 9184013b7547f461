apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: blog
spec:
  serviceAccountName: deployer
  sourceRef: {kind: GitRepository, name: apps}
  path: ./apps/blog
  interval: 10m
  prune: true
  wait: true
