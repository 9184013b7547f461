namespace: shop
resources:
  - ../base
configMapGenerator:
  - name: settings
    literals:
      - CURRENCY=EUR
replicas:
  - name: web
    count: 3
patches:
  # web is applied once cache is healthy.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations:
          config.kubernetes.io/depends-on: apps/namespaces/shop/Deployment/cache
