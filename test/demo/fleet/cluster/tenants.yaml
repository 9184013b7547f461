apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tenants
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./tenants
  interval: 10m
  prune: true
  dependsOn:
    - name: infrastructure
  postBuild:
    substituteFrom:
      - {kind: ConfigMap, name: settings}
