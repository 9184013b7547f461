namespace: blue
resources: [../base, apps.yaml]
