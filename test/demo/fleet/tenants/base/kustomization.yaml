resources: [tenant.yaml]
