namespace: green
resources: [../base, apps.yaml]
